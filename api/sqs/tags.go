package sqs

import (
	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/queue"
)

type tagRequest struct {
	queueAddress
	Tags map[string]string
}

func (r *tagRequest) read(f amazon.Form) { r.Tags = f.TextMap("Tag", "Key", "Value") }

func tagQueue[Q broker.Administrator](c *call, q Q, r *tagRequest) (*none, error) {
	if len(r.Tags) == 0 {
		return nil, amazon.Missing("Tags")
	}
	return nil, q.Configure(c.Context(), func(s *queue.Settings) error { return amazon.AddTags(s, r.Tags) })
}

type untagRequest struct {
	queueAddress
	TagKeys []string
}

func (r *untagRequest) read(f amazon.Form) { r.TagKeys = f.Texts("TagKey") }

func untagQueue[Q broker.Administrator](c *call, q Q, r *untagRequest) (*none, error) {
	if len(r.TagKeys) == 0 {
		return nil, amazon.Missing("TagKeys")
	}
	return nil, q.Configure(c.Context(), func(s *queue.Settings) error {
		amazon.RemoveTags(s, r.TagKeys)
		return nil
	})
}

// tagsResult holds the tags twice, because JSON wants an object and XML wants a list of Key and Value elements.
type tagsResult struct {
	Tags map[string]string `json:",omitempty" xml:"-"`
	List []amazon.Tag      `json:"-" xml:"Tag"`
}

func listQueueTags[Q broker.Describer](c *call, q Q, _ *queueAddress) (*tagsResult, error) {
	info, err := q.Info(c.Context())
	result := &tagsResult{Tags: map[string]string{}, List: amazon.ListTags(info.Settings.Tags)}
	for _, tag := range result.List {
		result.Tags[tag.Key] = tag.Value
	}
	return result, err
}
