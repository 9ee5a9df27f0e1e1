// Package manual runs the examples of the Markdown pages, and checks their links.
//
// Invariant: every code block has a mark, an HTML comment on the line above it, and only
// a block that is marked "run" is run. CONTRIBUTING.md lists the marks.
package manual
