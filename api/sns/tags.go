package sns

import (
	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/queue"
)

func (c *call) givenTags() map[string]string {
	return c.Form.Under("Tags").TextMap("member", "Key", "Value")
}

func addTags(s *queue.Settings, tags map[string]string) error {
	const maxTags = 50
	if err := amazon.AddTags(s, tags); err != nil || len(s.Tags) <= maxTags {
		return err
	}
	return tooManyTags.Errorf("A topic has at most %d tags, not %d.", maxTags, len(s.Tags))
}

func tagResource(c *call, topic broker.Handle) (*none, error) {
	tags := c.givenTags()
	if err := c.Form.Err(); err != nil {
		return nil, err
	}
	return &none{}, c.configure(topic, func(v view) error { return addTags(v.Settings, tags) })
}

func untagResource(c *call, topic broker.Handle) (*none, error) {
	keys := c.members("TagKeys")
	if err := c.Form.Err(); err != nil {
		return nil, err
	}
	return &none{}, c.configure(topic, func(v view) error {
		amazon.RemoveTags(v.Settings, keys)
		return nil
	})
}

type tagsResult struct {
	Tags []amazon.Tag `xml:"Tags>member"`
}

func listTags(c *call, topic broker.Handle) (*tagsResult, error) {
	info, err := topic.Info(c.Context())
	return &tagsResult{amazon.ListTags(info.Settings.Tags)}, err
}
