package definitions

import (
	"bytes"
	"encoding"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"go.yaml.in/yaml/v3"
)

const (
	nullTag, boolTag, stringTag, mergeTag = "!!null", "!!bool", "!!str", "!!merge"

	// maxDepth is deeper than any definition. It also ends an alias that contains itself.
	maxDepth = 40
	// maxValues bounds the work that aliases and merges can ask for.
	maxValues = 1 << 20
)

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)

// A converter writes YAML as JSON.
type converter struct {
	text   *bytes.Buffer
	out    *jsontext.Encoder
	values int
	// unclear has the scalars such as 010 or True, which were written as strings. A field of the right type takes one off the list.
	unclear map[jsontext.Pointer]*yaml.Node
}

func newConverter() *converter {
	text := new(bytes.Buffer)
	return &converter{text: text, out: jsontext.NewEncoder(text), unclear: map[jsontext.Pointer]*yaml.Node{}}
}

// spend counts a value against the limits.
func (c *converter) spend(n *yaml.Node, depth int) error {
	if c.values++; c.values > maxValues || c.out.OutputOffset() > MaxBytes {
		return mistakeAt(n, "the file is too large once its aliases are expanded")
	}
	if depth > maxDepth {
		return mistakeAt(n, "this is nested too deeply, or contains itself")
	}
	return nil
}

func (c *converter) value(n *yaml.Node) error {
	if err := c.spend(n, c.out.StackDepth()); err != nil {
		return err
	}
	if n = resolve(n); n.Style&yaml.TaggedStyle != 0 && n.ShortTag() != stringTag {
		return mistakeAt(n, "the tag %.40s is not supported: put quotes around a value that starts with !", n.Tag)
	}
	switch n.Kind {
	case yaml.MappingNode:
		return c.mapping(n)
	case yaml.SequenceNode:
		err := c.out.WriteToken(jsontext.BeginArray)
		for i := 0; i < len(n.Content) && err == nil; i++ {
			err = c.value(n.Content[i])
		}
		return c.finish(err, jsontext.EndArray)
	default:
		return c.scalar(n)
	}
}

func (c *converter) finish(err error, end jsontext.Token) error {
	if err != nil {
		return err
	}
	return c.out.WriteToken(end)
}

func (c *converter) mapping(n *yaml.Node) error {
	members, err := c.members(n, 0)
	if c.out.StackDepth() == 0 { // as in Compose, a top-level x-NAME is a place for anchors
		members = slices.DeleteFunc(members, func(m member) bool { return strings.HasPrefix(m.key.Value, "x-") })
	}
	err = c.finish(err, jsontext.BeginObject)
	for i := 0; i < len(members) && err == nil; i++ {
		if err = c.out.WriteToken(jsontext.String(members[i].key.Value)); err == nil {
			err = c.value(members[i].value)
		}
	}
	return c.finish(err, jsontext.EndObject)
}

func (c *converter) scalar(n *yaml.Node) error {
	isPlain := n.Style == 0
	switch tag := n.ShortTag(); {
	case tag == nullTag:
		return c.out.WriteToken(jsontext.Null)
	case isPlain && (jsonNumber.MatchString(n.Value) || n.Value == "true" || n.Value == "false"):
		return c.out.WriteValue(jsontext.Value(n.Value))
	case isPlain && strings.IndexAny(n.Value, "“”„‘’") == 0:
		return mistakeAt(n, `replace the curly quotes with plain ones (")`)
	default:
		err := c.out.WriteToken(jsontext.String(n.Value))
		if tag == boolTag || tag == "!!int" || tag == "!!float" {
			c.unclear[c.out.StackPointer()] = n
		}
		return err
	}
}

type member struct{ key, value *yaml.Node }

// members returns a mapping's own members, and then those that it merges in with << and lacks itself.
func (c *converter) members(n *yaml.Node, depth int) (all []member, err error) {
	if n.Kind != yaml.MappingNode {
		return nil, mistakeAt(n, "<< takes a mapping, or a list of them")
	}
	var sources []*yaml.Node
	lineOf := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := resolve(pair[0]), pair[1]
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, mistakeAt(key, "a key must be text: put quotes around a value that starts with {")
		case lineOf[key.Value] != 0:
			return nil, mistakeAt(pair[0], "%.100q is already set on line %d", key.Value, lineOf[key.Value])
		case key.ShortTag() != mergeTag:
			all = append(all, member{key, value})
		case resolve(value).Kind == yaml.SequenceNode:
			sources = resolve(value).Content
		default:
			sources = []*yaml.Node{value}
		}
		lineOf[key.Value] = pair[0].Line
	}
	for _, source := range sources {
		c.values += len(resolve(source).Content)
		if err := c.spend(source, depth); err != nil {
			return nil, err
		}
		merged, err := c.members(resolve(source), depth+1)
		if err != nil {
			return nil, err
		}
		c.values += len(merged)
		for _, m := range merged {
			if lineOf[m.key.Value] == 0 {
				all, lineOf[m.key.Value] = append(all, m), m.key.Line
			}
		}
	}
	return all, nil
}

// readScalar reads a scalar as the type of its field, which into points to. Text gets it as it was written, so that 010 and 1.10 stay
// as they are. A switch takes any of YAML's words for true and false, and a number may be in quotes, as templates write it.
func (c *converter) readScalar(in *jsontext.Decoder, into any) error {
	field, isQuoted := reflect.ValueOf(into).Elem(), in.PeekKind() == '"'
	_, hasOwnText := into.(encoding.TextUnmarshaler)
	isText := field.Kind() == reflect.String && strings.ContainsRune(`"0tf`, rune(in.PeekKind()))
	isOther := isQuoted && (field.Kind() == reflect.Bool || field.CanInt() || field.CanFloat())
	if hasOwnText || !isText && !isOther {
		return errors.ErrUnsupported // leaves it to the usual decoding
	}
	token, err := in.ReadToken()
	if err != nil {
		return err
	}
	switch text, word := token.String(), slices.Index(boolWords, strings.ToLower(token.String())); {
	case isText:
		field.SetString(text)
	case field.Kind() == reflect.Bool && word >= 0:
		field.SetBool(word%2 == 1)
	case !jsonNumber.MatchString(text) || json.Unmarshal([]byte(text), into) != nil:
		return &json.SemanticError{JSONPointer: in.StackPointer(), GoType: field.Type()}
	}
	if len(c.unclear) > 0 {
		delete(c.unclear, in.StackPointer())
	}
	return nil
}

// boolWords has each word for false before its opposite.
var boolWords = []string{"false", "true", "no", "yes", "off", "on", "n", "y"}
