package sns

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/queue"
)

// view is the settings of a topic or of a forwarder, seen as SNS attributes by one caller.
type view struct {
	c    *call
	name string // the topic's, or the UUID of the subscription
	*queue.Settings
}

func (v view) extras() amazon.Extras { return amazon.Extras{Prefix: "sns.", Settings: v.Settings} }

// attribute is one that can be set.
type attribute struct {
	show     func(view) string // gives "" for one that is absent; if nil, the attribute is among the extras
	set      func(v view, name, value string) error
	implied  string // what an absent attribute stands for
	maxBytes int    // zero: amazon.MaxSettingBytes
	fifoOnly bool
}

// attributeTable is the attributes of topics, or of subscriptions, by name.
type attributeTable map[string]attribute

func (t attributeTable) show(v view, name string) string {
	switch a := t[name]; {
	case a.fifoOnly && !v.FIFO:
		return ""
	case a.show != nil:
		return a.show(v)
	}
	return v.extras().Get(name)
}

// apply sets attributes. After an error the settings are partly changed, and the caller must discard them.
func (t attributeTable) apply(v view, values map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		a, known := t[name]
		switch value := values[name]; {
		case !known:
			return invalid.Errorf("There is no attribute %.100q that can be set.", name)
		case a.fifoOnly && !v.FIFO && (value == "" || strings.EqualFold(value, a.implied)):
			continue
		case a.fifoOnly && !v.FIFO:
			return invalid.Errorf("The attribute %s is only for FIFO topics.", name)
		}
		if err := amazon.CheckSetting(name, values[name], cmp.Or(a.maxBytes, amazon.MaxSettingBytes)); err != nil {
			return err
		}
		if err := a.set(v, name, values[name]); err != nil {
			return err
		}
	}
	return nil
}

// checkUnchanged fails if the values would change what already exists. Clients look for "already exists" in the error.
func (t attributeTable) checkUnchanged(what string, before view, values map[string]string) error {
	after := view{before.c, before.name, new(before.Clone())}
	if err := t.apply(after, values); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if implied := t[name].implied; !sameValue(cmp.Or(t.show(before, name), implied), cmp.Or(t.show(after, name), implied)) {
			return invalid.Errorf("%s already exists with different attributes: %s differs.", what, name)
		}
	}
	return nil
}

// sameValue ignores the layout of JSON objects, and the order of their members.
func sameValue(a, b string) bool {
	x, y := jsontext.Value(a), jsontext.Value(b)
	return a == b || x.Kind() == '{' && x.Canonicalize() == nil && y.Canonicalize() == nil && bytes.Equal(x, y)
}

// isEmptyObject reports whether a value is one of those that remove a policy.
func isEmptyObject(value string) bool { return value == "" || sameValue(value, "{}") }

// readObject decodes an attribute that is a JSON object. members names its members, for the error.
func readObject[T any](name, value, members string) (object T, err error) {
	if jsontext.Value(value).Kind() != '{' || json.Unmarshal([]byte(value), &object, json.RejectUnknownMembers(true)) != nil {
		return object, amazon.BadValue(name, "it must be a JSON object with "+members)
	}
	return object, nil
}

// encode is for types that always encode.
func encode[T any](value T) string {
	text, _ := amazon.AppendJSON(nil, &value)
	return string(text)
}

// stored is an attribute that is kept only so that it can be read back. If there are choices, it must be one of them.
func stored(choices ...string) attribute {
	return attribute{set: func(v view, name, value string) error {
		if len(choices) > 0 && value != "" && !slices.Contains(choices, value) {
			return amazon.BadValue(name, "it must be "+strings.Join(choices, " or "))
		}
		v.extras().Set(name, value)
		return nil
	}}
}

func (a attribute) implying(value string) attribute {
	a.implied = value
	return a
}

// givenAttributes reads the attributes of CreateTopic and Subscribe.
func (c *call) givenAttributes() map[string]string {
	return c.Form.Under("Attributes").TextMap("entry", "key", "value")
}

// givenAttribute reads the one attribute of a Set call. A value that is left out is empty.
func (c *call) givenAttribute() map[string]string {
	return map[string]string{c.Form.Text("AttributeName"): c.Form.Text("AttributeValue")}
}

type attributeEntry struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

type attributesResult struct {
	Attributes []attributeEntry `xml:"Attributes>entry"`
}

// result lists the attributes that are present, together with those that cannot be set.
func (t attributeTable) result(v view, values map[string]string) *attributesResult {
	for name := range t {
		if value := t.show(v, name); value != "" {
			values[name] = value
		}
	}
	result := new(attributesResult)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		result.Attributes = append(result.Attributes, attributeEntry{name, values[name]})
	}
	return result
}
