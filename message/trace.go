package message

import (
	"errors"
	"fmt"
	"strings"
)

// The names of W3C Trace Context's two headers. SQS and SNS carry them as attributes of the same names.
const (
	Traceparent = "traceparent"
	Tracestate  = "tracestate"
)

// maxTraceText is the length of tracestate that the W3C asks every system to pass on.
const maxTraceText = 512

// TraceContext is a traceparent, and then a space and the tracestate if there is one. It is empty for a message without a trace.
type TraceContext string

// NewTraceContext checks the two values. If only state is wrong, it returns the context without it as well as the error.
func NewTraceContext(parent, state string) (TraceContext, error) {
	switch {
	case parent == "" && state == "":
		return "", nil
	case parent == "":
		return "", errors.New("tracestate needs a traceparent")
	case !isTraceparent(parent):
		return "", fmt.Errorf("traceparent must be 00-TRACE-SPAN-FLAGS, with 32, 16 and 2 lower-case hex digits and no id of only zeros, not %.100q", parent)
	case state == "":
		return TraceContext(parent), nil
	case len(state) > maxTraceText || strings.ContainsFunc(state, func(r rune) bool { return r < ' ' && r != '\t' || r > '~' }):
		return TraceContext(parent), fmt.Errorf("tracestate must be at most %d characters of printable ASCII", maxTraceText)
	}
	return TraceContext(parent + " " + state), nil
}

// TraceContextOf reads the headers of a request. It ignores those that are not valid, as the W3C requires.
func TraceContextOf(header map[string][]string) TraceContext {
	parents := header["Traceparent"]
	if len(parents) != 1 {
		return ""
	}
	trace, _ := NewTraceContext(parents[0], strings.Join(header["Tracestate"], ","))
	return trace
}

// Split returns the traceparent and the tracestate.
func (t TraceContext) Split() (parent, state string) {
	parent, state, _ = strings.Cut(string(t), " ")
	return parent, state
}

// isTraceparent accepts version 00, and any later version that starts with the same fields.
func isTraceparent(text string) bool {
	const layout = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx"
	if len(text) < len(layout) || len(text) > maxTraceText {
		return false
	}
	for i := range len(layout) {
		if c := text[i]; layout[i] == '-' && c != '-' || layout[i] == 'x' && (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			return false
		}
	}
	version, trace, span, rest := text[:2], text[3:35], text[36:52], text[len(layout):]
	if rest != "" && (version == "00" || rest[0] != '-' || strings.ContainsFunc(rest, func(r rune) bool { return r <= ' ' || r > '~' })) {
		return false
	}
	return version != "ff" && strings.Trim(trace, "0") != "" && strings.Trim(span, "0") != ""
}
