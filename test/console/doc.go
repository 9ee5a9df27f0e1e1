// Package console drives the web console in headless Chromium, against a real server.
// Every test also fails if the page logs an error, breaks its content policy or asks another host for anything.
package console
