package amazon

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const formType = "application/x-www-form-urlencoded"

// These limits on a Query request are each above what a valid request needs.
const (
	maxParameters = 4000
	maxNameBytes  = 200
	maxNameParts  = 8
	maxIndex      = 1000
)

// A node is a Query parameter in a tree that follows the dots in names: A.1.B is under A.1, which is under A.
type node struct {
	value    string
	given    bool
	children map[string]*node
}

// A Form reads the parameters under one node. A nil node has no parameters.
// The form keeps the first error, so a caller reads the whole request and checks once at the end.
type Form struct {
	*node
	err *error
}

// ParseForm parses URL-encoded texts, such as a query string and a body, into one form.
func ParseForm(texts ...string) (Form, error) {
	root, count := new(node), 0
	for _, text := range texts {
		for pair := range strings.SplitSeq(text, "&") {
			if count++; count > maxParameters {
				return Form{}, InvalidParameter.Errorf("The request has more than %d parameters.", maxParameters)
			}
			if err := root.add(pair); err != nil {
				return Form{}, err
			}
		}
	}
	return Form{root, new(error)}, nil
}

func (n *node) add(pair string) error {
	if pair == "" {
		return nil
	}
	rawName, rawValue, _ := strings.Cut(pair, "=")
	name, nameErr := url.QueryUnescape(rawName)
	value, valueErr := url.QueryUnescape(rawValue)
	switch {
	case nameErr != nil || valueErr != nil:
		return Malformed.Errorf("The parameter %.100q is not URL-encoded.", rawName)
	case len(name) > maxNameBytes || strings.Count(name, ".") >= maxNameParts:
		return Malformed.Errorf("The name of the parameter %.100q is too long.", name)
	}
	for part := range strings.SplitSeq(name, ".") {
		if n.children == nil {
			n.children = map[string]*node{}
		}
		if n.children[part] == nil {
			n.children[part] = new(node)
		}
		n = n.children[part]
	}
	if n.given && n.value != value {
		return Malformed.Errorf("The parameter %.100q is given twice.", name)
	}
	if len(value) == len(rawValue) {
		value = strings.Clone(value) // otherwise keeping the value would keep the whole request in memory
	}
	n.value, n.given = value, true
	return nil
}

// Fail records an error, unless there is one already.
func (f Form) Fail(err error) { *f.err = cmp.Or(*f.err, err) }

// Err returns the first error that reading the form has met.
func (f Form) Err() error { return *f.err }

// Under returns the parameters whose names continue with name.
func (f Form) Under(name string) Form {
	if f.node != nil {
		f.node = f.children[name]
	}
	return f
}

// OptionalText returns a parameter's value, or nil if it was left out.
func (f Form) OptionalText(name string) *string {
	if f = f.Under(name); f.node == nil || !f.given {
		return nil
	}
	return &f.value
}

// Text returns a parameter's value, or "" if it was left out.
func (f Form) Text(name string) string { return OrEmpty(f.OptionalText(name)) }

func (f Form) binary(name string) []byte {
	data, err := base64.StdEncoding.DecodeString(f.Text(name))
	if err != nil {
		f.Fail(Malformed.Errorf("%s must be in base64.", name))
	}
	return data
}

// List returns name.1, name.2 and so on, passing over gaps. Old clients send a lone item without an index.
func (f Form) List(name string) (items []Form) {
	if f = f.Under(name); f.node == nil {
		return nil
	}
	byIndex := map[int]*node{}
	for part, child := range f.children {
		if strings.Trim(part, "+-0123456789") != "" {
			continue
		}
		index, err := strconv.Atoi(part)
		if err != nil || index < 1 || index > maxIndex || strconv.Itoa(index) != part {
			f.Fail(InvalidParameter.Errorf("The indexes of %s must be from 1 to %d.", name, maxIndex))
			return nil
		}
		byIndex[index] = child
	}
	switch {
	case len(byIndex) == 0 && (f.value != "" || len(f.children) > 0):
		return []Form{f}
	case len(byIndex) < len(f.children):
		f.Fail(Malformed.Errorf("%s has items both with and without an index.", name))
	}
	for _, index := range slices.Sorted(maps.Keys(byIndex)) {
		items = append(items, Form{byIndex[index], f.err})
	}
	return items
}

// Texts returns the values of a list.
func (f Form) Texts(name string) (texts []string) {
	for _, item := range f.List(name) {
		texts = append(texts, item.value)
	}
	return texts
}

// ReadMap reads a list whose items each have a key and a value.
func ReadMap[V any](f Form, name, key string, value func(item Form) V) map[string]V {
	entries := map[string]V{}
	for _, item := range f.List(name) {
		if _, repeated := entries[item.Text(key)]; repeated {
			f.Fail(InvalidParameter.Errorf("%s %.100q is given twice.", name, item.Text(key)))
		}
		entries[item.Text(key)] = value(item)
	}
	return entries
}

// TextMap reads a map of texts. key and value are the names of an item's two parts.
func (f Form) TextMap(name, key, value string) map[string]string {
	return ReadMap(f, name, key, func(item Form) string { return item.Text(value) })
}
