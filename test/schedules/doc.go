// Package schedules tests recurring sends through the Go client, against a whole server.
package schedules
