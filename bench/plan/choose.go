package plan

import (
	"fmt"
	"slices"
	"strings"
)

// Names lists the groups and then the rows.
func Names() []string {
	names := []string{core, ordinary, riding, topics, cluster, encryption}
	for _, row := range Rows {
		names = append(names, row.Name)
	}
	return names
}

// Named returns the rows that have one of names, or belong to a group that has.
func Named(names []string) ([]Row, error) {
	for _, name := range names {
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(Names(), ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(Rows), func(row Row) bool {
		return !slices.ContainsFunc(names, func(name string) bool {
			return name == row.Name || name == row.Group || name == core && (row.Group == ordinary || row.Group == riding)
		})
	}), nil
}

// On narrows rows to the wanted systems, and drops the rows that have none of them.
// The part of a system's name before its hyphen stands for all that share it.
func On(rows []Row, wanted []string) (narrowed []Row, err error) {
	unused := slices.Clone(wanted)
	for _, row := range rows {
		row.Systems = slices.DeleteFunc(slices.Clone(row.Systems), func(system string) bool {
			standsFor := func(name string) bool { return name == system || strings.HasPrefix(system, name+"-") }
			unused = slices.DeleteFunc(unused, standsFor)
			return !slices.ContainsFunc(wanted, standsFor)
		})
		if len(row.Systems) > 0 {
			narrowed = append(narrowed, row)
		}
	}
	if len(unused) > 0 {
		return nil, fmt.Errorf("none of these rows runs on %q", unused[0])
	}
	return narrowed, nil
}
