// Package definitions reads and writes the YAML form of wire.Definitions.
//
// Invariant: it knows no setting by name. A file becomes JSON, which the API's own types decode, so the two cannot differ.
// A value is never guessed at: it means what its field's type makes plain, or it is an error with a line.
package definitions

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"go.yaml.in/yaml/v3"

	"github.com/tierq/tierq/internal/textfile"
	"github.com/tierq/tierq/internal/wire"
)

// MaxBytes bounds a file, and also what its aliases expand to.
const MaxBytes = 8 << 20

// File is a definitions file that has been read.
type File struct {
	Name        string
	Definitions wire.Definitions

	root *yaml.Node // nil if the file is empty
}

// Read reads the file at a path.
func Read(path string) (*File, error) {
	data, err := textfile.Read(path, MaxBytes)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse reads a file's contents. An error starts with the name, and a line where there is one.
func Parse(name string, data []byte) (*File, error) {
	f := &File{Name: name}
	err := f.parse(data)
	if m, ok := errors.AsType[*mistake](err); ok {
		err = fmt.Errorf("%s:%d: %s", name, m.line, m.reason)
	} else if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	if err != nil {
		return nil, textfile.NoteNoBreakSpace(data, err)
	}
	return f, nil
}

type mistake struct {
	line   int
	reason string
}

func (m *mistake) Error() string { return m.reason }

func mistakeAt(n *yaml.Node, format string, args ...any) error {
	return &mistake{n.Line, fmt.Sprintf(format, args...)}
}

func (f *File) parse(data []byte) (err error) {
	if f.root, err = onlyDocument(data); err != nil || f.root == nil {
		return err
	}
	if f.root.Kind != yaml.MappingNode {
		return mistakeAt(f.root, `expected "queues:" or "topics:"`)
	}
	c := newConverter()
	if err := c.value(f.root); err != nil {
		return err
	}
	typed := json.WithUnmarshalers(json.UnmarshalFromFunc(c.readScalar))
	err = json.Unmarshal(c.text.Bytes(), &f.Definitions, json.RejectUnknownMembers(true), typed)
	at, reason := jsontext.Pointer(""), ""
	if err != nil {
		at, reason = wire.LocateError(err)
	} else if len(c.unclear) > 0 {
		at = slices.Min(slices.Collect(maps.Keys(c.unclear)))
	}
	if n := c.unclear[at]; n != nil && !strings.HasSuffix(reason, "unknown field") {
		return mistakeAt(n, "%.40s means different things to different YAML readers: write a plain decimal number, true or false, or put text in quotes", n.Value)
	} else if err != nil {
		return &mistake{f.line(slices.Collect(at.Tokens())), reason}
	}
	return nil
}

// onlyDocument returns nil for an empty file. The decoder itself copes with a byte order mark, UTF-16 and any line ending.
func onlyDocument(data []byte) (root *yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("%w (save it as UTF-8, indent with spaces, remove any ``` lines, "+
				"and quote a value that starts with * or @, or has a colon)", err)
		case len(document.Content) == 0 || document.Content[0].ShortTag() == nullTag:
		case root != nil:
			return nil, mistakeAt(document.Content[0], "a second document starts here: put all definitions in one")
		default:
			root = document.Content[0]
		}
	}
}

// line returns the line of a path of keys and indexes, or of as much of it as the file has. It is 0 if the file has none of it.
func (f *File) line(path []string) (line int) {
	n := f.root
	for _, token := range path {
		if n == nil {
			break
		}
		if i, err := strconv.Atoi(token); err == nil && n.Kind == yaml.SequenceNode && i >= 0 && i < len(n.Content) {
			line, n = n.Content[i].Line, resolve(n.Content[i])
			continue
		}
		members, _ := newConverter().members(n, 0) // the file has been converted, so this cannot fail
		i := slices.IndexFunc(members, func(m member) bool { return m.key.Value == token })
		if i < 0 {
			break
		}
		line, n = members[i].key.Line, resolve(members[i].value)
	}
	return line
}

// refusalLine matches a line of the server's refusal: a JSON pointer, perhaps a schedule, and a reason that may start with a setting.
var refusalLine = regexp.MustCompile(`^(/.*?): ((?:schedule "(.*?)": )?([a-z_.]*).*)$`)

// Locate puts the file's name and line before each mistake in the server's refusal of the file, and sorts those after its
// first line by their place.
func (f *File) Locate(refusal string) string {
	lines, numbers := strings.Split(refusal, "\n"), map[string]int{}
	for i, text := range lines {
		found := refusalLine.FindStringSubmatch(text)
		if found == nil {
			continue
		}
		subject := slices.Collect(jsontext.Pointer(found[1]).Tokens())
		path := slices.Clone(subject)
		if found[3] != "" {
			path = append(path, "schedules", found[3])
		}
		place, line := f.Name, f.line(append(path, strings.Split(found[4], ".")...))
		if line > 0 {
			place += ":" + strconv.Itoa(line)
		}
		lines[i] = place + ": " + strings.Join(subject, ".") + ": " + found[2]
		numbers[lines[i]] = line
	}
	slices.SortStableFunc(lines[1:], func(a, b string) int { return cmp.Or(numbers[a], math.MaxInt) - cmp.Or(numbers[b], math.MaxInt) })
	return strings.Join(lines, "\n")
}

func resolve(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }
