package definitions

import (
	"bytes"
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/tierq/tierq/internal/wire"
)

// plainText matches the text that every YAML reader takes for text, apart from a few words.
var plainText = regexp.MustCompile(`^[A-Za-z_][\w./-]*$`)

// Write writes a file that reads back as the same definitions. What they omit goes into a comment at its top.
func Write(to io.Writer, d wire.Definitions) error {
	omitted := d.Omitted
	d.Omitted = nil
	text, err := wire.JSON{}.Append(nil, &d)
	if err != nil {
		return err
	}
	root, err := readNode(jsontext.NewDecoder(bytes.NewReader(text)))
	if err != nil {
		return err
	}
	for _, sentence := range omitted {
		root.HeadComment += "# Left out: " + strings.Join(strings.Fields(sentence), " ") + "\n"
	}
	out := yaml.NewEncoder(to)
	out.SetIndent(2)
	return cmp.Or(out.Encode(root), out.Close())
}

// readNode turns the next JSON value into YAML, keeping the order of members and the spelling of numbers.
func readNode(in *jsontext.Decoder) (*yaml.Node, error) {
	token, err := in.ReadToken()
	if err != nil {
		return nil, err
	}
	n := &yaml.Node{Kind: yaml.ScalarNode}
	switch token.Kind() {
	case '{':
		n.Kind = yaml.MappingNode
	case '[':
		n.Kind, n.Style = yaml.SequenceNode, yaml.FlowStyle
	default:
		n.Value = token.String()
		word := strings.ToLower(n.Value)
		if token.Kind() == '"' && (!plainText.MatchString(n.Value) || word == "null" || slices.Contains(boolWords, word)) {
			n.Style = yaml.DoubleQuotedStyle
		}
		return n, nil
	}
	for in.PeekKind() != '}' && in.PeekKind() != ']' {
		item, err := readNode(in)
		if err != nil {
			return nil, err
		}
		n.Content = append(n.Content, item)
	}
	_, err = in.ReadToken()
	return n, err
}
