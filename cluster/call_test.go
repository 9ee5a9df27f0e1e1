package cluster

import (
	"cmp"
	"encoding"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "add new operations and fields to testdata/operations.txt")

func (*nodeOp[A, R]) types() (args, result reflect.Type) {
	return reflect.TypeFor[A](), reflect.TypeFor[R]()
}

// wireFields lists each value that CBOR sends for a type, as the path of keys that leads to it and its kind.
func wireFields(path string, t reflect.Type) (fields []string) {
	switch kind := t.Kind(); {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.BinaryMarshaler]()),
		(kind == reflect.Slice || kind == reflect.Array) && t.Elem().Kind() == reflect.Uint8:
		return []string{path + " bytes"}
	case kind == reflect.Pointer:
		return wireFields(path, t.Elem())
	case kind == reflect.Slice || kind == reflect.Array:
		return wireFields(path+"[]", t.Elem())
	case kind == reflect.Map:
		return wireFields(path+"["+t.Key().Kind().String()+"]", t.Elem())
	case kind != reflect.Struct:
		return []string{path + " " + kind.String()}
	}
	marker, _ := t.FieldByName("_")
	for i := range t.NumField() {
		field := t.Field(i)
		key, _, _ := strings.Cut(cmp.Or(field.Tag.Get("cbor"), field.Tag.Get("json")), ",")
		switch {
		case key == "-" || !field.IsExported() && !field.Anonymous:
		case field.Anonymous && key == "" && field.Type.Kind() == reflect.Struct:
			fields = append(fields, wireFields(path, field.Type)...)
		case len(marker.Index) == 1 && marker.Tag.Get("cbor") == ",toarray":
			fields = append(fields, wireFields(path+".#"+strconv.Itoa(i), field.Type)...)
		default:
			fields = append(fields, wireFields(path+"."+cmp.Or(key, field.Name), field.Type)...)
		}
	}
	return fields
}

// During a rolling upgrade, a field that one side has renamed arrives as zero on the other, and nothing reports it.
func TestOperationsKeepTheirNamesAndFields(t *testing.T) {
	const golden = "testdata/operations.txt"
	current := map[string]bool{}
	for name, op := range operations {
		args, result := op.(interface{ types() (_, _ reflect.Type) }).types()
		for _, line := range slices.Concat([]string{name}, wireFields(name+" args", args), wireFields(name+" result", result)) {
			current[line] = true
		}
	}
	for _, line := range wireFields("hello", reflect.TypeFor[hello]()) {
		current[line] = true
	}
	data, err := os.ReadFile(golden)
	require.NoError(t, err)
	added := maps.Clone(current)
	for line := range strings.Lines(string(data)) {
		line = strings.TrimSpace(line)
		assert.True(t, current[line], "a node of an earlier release needs %q: keep the old name in a cbor tag", line)
		delete(added, line)
	}
	if *update && !t.Failed() {
		require.NoError(t, os.WriteFile(golden, fmt.Appendln(nil, strings.Join(slices.Sorted(maps.Keys(current)), "\n")), 0o644))
		return
	}
	require.Empty(t, slices.Sorted(maps.Keys(added)), "run this test with -update to record what is new")
}
