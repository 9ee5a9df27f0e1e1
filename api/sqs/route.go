package sqs

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/tierq/tierq/api/amazon"
)

// queuePath matches the root, a bare name, and any path that ends in ACCOUNT/NAME or queue/NAME.
var queuePath = regexp.MustCompile(`^/*(?:(?:.*/)?(?:\d+|queue)/+)?[^/]*/*$`)

// isOwnPath reports whether path belongs to the server's other routes. A form sent to one of those is not for SQS.
func isOwnPath(path string) bool {
	switch path {
	case "/healthz", "/readyz", "/metrics", "/ui", "/ui/":
		return true
	}
	return strings.HasPrefix(path, "/v1/")
}

// Handles reports whether a request is meant for SQS or another of Amazon's APIs. SDKs post to whatever queue URL they were given,
// so the headers decide where possible. An unsigned form is judged by its path,
// because "curl -d" sends forms to the native API too.
func (a *API) Handles(r *http.Request) bool {
	switch {
	case amazon.HasJSONHeaders(r):
		return true
	case isOwnPath(r.URL.Path):
		return false
	case r.URL.Path == "/" || r.URL.RawQuery != "" && r.URL.Query().Has("Action"):
		return true
	case !amazon.IsQuery(r):
		return false
	}
	return strings.HasPrefix(r.Header.Get("Authorization"), "AWS4-") || queuePath.MatchString(strings.TrimPrefix(r.URL.Path, a.publicPath))
}
