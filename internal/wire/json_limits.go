package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/goccy/go-json/jsontext"
)

const (
	// uncheckedItems is how many items may be decoded without counting them first. They take about a megabyte.
	uncheckedItems = 16 << 10
	// maxTokens bounds all of a request's lists and objects together.
	maxTokens = 250_000
	// maxDepth is deeper than any valid request is nested.
	maxDepth = 8
)

// shape bounds one kind of request.
type shape struct{ items, depth int }

// shapeOf gives definitions room for every queue of a server, and for filters deep inside them.
func shapeOf(request any) shape {
	if _, ok := request.(*Definitions); ok {
		return shape{items: 50_000, depth: 5 * maxDepth}
	}
	return shape{MaxItems, maxDepth}
}

// checkCounts refuses JSON that would take far more memory decoded than it does as text.
func checkCounts(data []byte, limit shape) error {
	in := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	for range maxTokens {
		if _, err := in.ReadToken(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return asDecodeError(err)
		}
		depth := in.StackDepth()
		if depth > limit.depth {
			return &DecodeError{Field: fieldName(in.StackPointer()), Reason: "is nested too deeply"}
		}
		kind, items := in.StackIndex(depth)
		if kind == '{' {
			items /= 2 // names count too
		}
		if items > int64(limit.items) {
			reason := fmt.Sprintf("has more than %d items", limit.items)
			return &DecodeError{Field: fieldName(in.StackPointer().Parent()), Reason: reason, TooLarge: true}
		}
	}
	return &DecodeError{Reason: fmt.Sprintf("has more than %d names and values in all", maxTokens), TooLarge: true}
}
