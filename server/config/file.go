package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"
	"go.yaml.in/yaml/v3"

	"github.com/tierq/tierq/internal/textfile"
)

const maxFileBytes = 1 << 20

// shellVariable matches ${NAME} anywhere, but $NAME only as a value or the start of a path, since secrets may have a $.
var shellVariable = regexp.MustCompile(`\$\{[A-Za-z_].*\}|^\$[A-Z_][A-Z0-9_]*(/|$)`)

func readFile(path string) ([]rawValue, error) {
	data, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return nil, fmt.Errorf("read the settings file: %w", err)
	}
	return parseFile(path, data)
}

// parseFile returns the values that it could read, together with an error that lists the others.
func parseFile(path string, data []byte) (values []rawValue, errs error) {
	entries, err := entriesOf(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, textfile.NoteNoBreakSpace(data, err))
	}
	lineOf := map[*setting]int{}
	for entry := range slices.Chunk(entries, 2) {
		key, value, text := entry[0], cmp.Or(entry[1].Alias, entry[1]), ""
		s, err := settingFor(key.Value)
		switch {
		case err != nil:
		case lineOf[s] != 0:
			err = fmt.Errorf("%s is already set on line %d", s.name, lineOf[s])
		default:
			text, err = textOf(s, key, value)
		}
		if err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s:%d: %w", path, key.Line, err))
			continue
		}
		lineOf[s] = key.Line
		if value.ShortTag() != "!!null" { // a key with no value keeps the default
			values = append(values, rawValue{s, text, fmt.Sprintf("%s:%d: %s", path, key.Line, key.Value)})
		}
	}
	return values, errs
}

// textOf returns a value as a flag would give it. The items of a list go one to a line.
func textOf(s *setting, key, value *yaml.Node) (string, error) {
	items := []*yaml.Node{value}
	if s.isList && value.Kind == yaml.SequenceNode {
		items = value.Content
	}
	var lines []string
	for _, item := range items {
		switch item = cmp.Or(item.Alias, item); {
		case item.Kind == yaml.ScalarNode:
		case s.isList:
			return "", fmt.Errorf("%s takes a value or a list of values, with no keys or lists inside", s.name)
		default:
			return "", fmt.Errorf("%s takes one value, not a list or more keys", s.name)
		}
		if err := checkPitfalls(s, key, item); err != nil {
			return "", err
		}
		lines = append(lines, strings.TrimSpace(item.Value))
	}
	return strings.Join(lines, "\n"), nil
}

// checkPitfalls refuses a value that is valid YAML but cannot be what its writer meant. Otherwise a root-token could silently be
// empty, or be the name of a variable. The error never quotes the value.
func checkPitfalls(s *setting, key, value *yaml.Node) error {
	comment := cmp.Or(key.LineComment, value.LineComment)
	looksLikeValue := len(comment) > 1 && comment[1] != ' '
	switch {
	case value.Value == "" && value.Style&^yaml.TaggedStyle == 0 && (value.Style != 0 || value.Anchor != "" || looksLikeValue):
		return fmt.Errorf("%s: put quotes around a value that starts with !, & or #", s.name)
	case strings.IndexAny(value.Value, "“”„‘’") == 0:
		return fmt.Errorf(`%s: replace the curly quotes with plain ones (")`, s.name)
	case shellVariable.MatchString(value.Value):
		return fmt.Errorf("%s: variables are not expanded in this file: write the value itself, or set %s instead", s.name, s.variable())
	}
	return nil
}

// entriesOf returns keys and values in turn. The decoder itself copes with a byte
// order mark, UTF-16 and any line ending.
func entriesOf(data []byte) (entries []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, fmt.Errorf(`%w (write "key: value" on each line, in UTF-8, with no indent, `+
				"and quote a value that starts with *, @ or [)", err)
		}
		for _, root := range document.Content {
			if root.Kind != yaml.MappingNode && root.ShortTag() != "!!null" {
				return nil, fmt.Errorf(`line %d: expected "key: value", with a space after the colon`, root.Line)
			}
			entries = append(entries, root.Content...)
		}
	}
}

// settingFor finds the setting for a key in any spelling: data-dir, data_dir, dataDir or TIERQ_DATA_DIR.
func settingFor(key string) (*setting, error) {
	wanted := strings.TrimPrefix(normalizeKey(key), "tierq")
	if wanted == fileSetting.name {
		return nil, errors.New("one settings file cannot name another")
	}
	for _, s := range settings {
		if normalizeKey(s.name) == wanted {
			return s, nil
		}
	}
	if nearest := strings.TrimLeft(cli.SuggestFlag(Flags(), strings.ToLower(fmt.Sprintf("%.80s", key)), true), "-"); nearest != "" {
		return nil, fmt.Errorf("unknown setting %.80q; the nearest is %s, and \"tierq serve --help\" lists them all", key, nearest)
	}
	return nil, fmt.Errorf("unknown setting %.80q; \"tierq serve --help\" lists them all", key)
}

func normalizeKey(key string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(strings.Join(strings.Fields(key), "")))
}
