// Package browse tests browsing, replay and export through the Go client, against real stores and the real DuckDB.
package browse
