package amazon

import (
	"maps"
	"slices"
	"strings"

	"github.com/tierq/tierq/queue"
)

// AddTags adds tags, or changes their values.
func AddTags(s *queue.Settings, tags map[string]string) error {
	for key, value := range tags {
		if !IsText(key) || !IsText(value) {
			return InvalidParameter.Errorf("The tag %.100q has a character that XML does not allow.", key)
		}
		if s.Tags == nil {
			s.Tags = map[string]string{}
		}
		s.Tags[key] = value
	}
	return nil
}

// RemoveTags removes the tags that have the keys, as ListTags shows them.
func RemoveTags(s *queue.Settings, keys []string) {
	maps.DeleteFunc(s.Tags, func(key, _ string) bool { return slices.Contains(keys, AsText(key)) })
}

// Tag is a tag in an XML reply.
type Tag struct{ Key, Value string }

// ListTags returns tags in the order of their keys, and in a form that XML can carry.
func ListTags(tags map[string]string) (list []Tag) {
	for key, value := range tags {
		list = append(list, Tag{AsText(key), AsText(value)})
	}
	slices.SortFunc(list, func(a, b Tag) int { return strings.Compare(a.Key, b.Key) })
	return list
}
