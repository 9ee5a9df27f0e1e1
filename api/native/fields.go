package native

import (
	"bytes"
	"maps"
	"reflect"
	"slices"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/tierq/tierq/internal/wire"
)

// These functions work on any of the wire types, so that definitions take in a new setting without being told of it.

// leaves returns a struct's values in order, including those of the structs inside it. One with its own encoding is a single value.
func leaves[T any](of *T) (found []reflect.Value) {
	var visit func(reflect.Value)
	visit = func(v reflect.Value) {
		if v.Kind() != reflect.Struct || v.Type().Implements(reflect.TypeFor[json.MarshalerTo]()) {
			found = append(found, v)
			return
		}
		for i := range v.NumField() {
			visit(v.Field(i))
		}
	}
	visit(reflect.ValueOf(of).Elem())
	return found
}

// fillIn sets each value that a request leaves out.
func fillIn[T any](request, defaults *T) {
	from := leaves(defaults)
	for i, value := range leaves(request) {
		if value.IsZero() {
			value.Set(from[i])
		}
	}
}

// leaveOut clears each value that is the same in all of the defaults, if there are any.
func leaveOut[T any](shown *T, defaults ...T) {
	others := convert(defaults, func(d T) []reflect.Value { return leaves(&d) })
	for i, value := range leaves(shown) {
		differs := func(other []reflect.Value) bool { return !reflect.DeepEqual(value.Interface(), other[i].Interface()) }
		if len(others) > 0 && !slices.ContainsFunc(others, differs) {
			value.SetZero()
		}
	}
}

// differences compares two objects as JSON, whatever the order of their members.
func differences(before, after any) []wire.SettingChange {
	from, _ := wire.JSON{}.Append(nil, before) // settings that are valid always encode
	to, _ := wire.JSON{}.Append(nil, after)
	return appendDifferences(nil, "", from, to)
}

// appendDifferences goes down into objects, so that a change names the value that differs. A nil value is one that is absent.
func appendDifferences(list []wire.SettingChange, name string, from, to jsontext.Value) []wire.SettingChange {
	if bytes.Equal(canonical(from), canonical(to)) {
		return list
	}
	var old, now map[string]jsontext.Value
	if name != "" && name != "schedules" && (from.Kind() != '{' || to.Kind() != '{') {
		return append(list, wire.SettingChange{Name: name, From: []byte(from), To: []byte(to)})
	}
	_, _ = json.Unmarshal(from, &old), json.Unmarshal(to, &now) // only an absent one fails, and it has no members
	if name != "" {
		name += "."
	}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(now))))) {
		list = appendDifferences(list, name+key, old[key], now[key])
	}
	return list
}

func canonical(v jsontext.Value) jsontext.Value {
	v = v.Clone()
	_ = v.Canonicalize(jsontext.CanonicalizeRawInts(false)) // only an absent one fails, and it stays empty
	return v
}
