package api

import (
	"net/http"
	"strings"

	"github.com/tierq/tierq/api/exchange"
)

// exposedHeaders are the reply's headers that clients read. AWS's SDKs correct their clocks by Date.
const exposedHeaders = "Date, ETag, Location, Retry-After, X-Amzn-Query-Error, X-Amzn-Requestid"

// crossOrigin lets any site's pages call the APIs of a server that needs credentials. Every call carries its own credential, which
// a browser never adds by itself, so a page can do only what its key allows. Access-Control-Allow-Credentials is never sent.
// An open server takes the caller's word, and so allows no other site.
func crossOrigin(gate *exchange.Gate) func(http.Handler) http.Handler {
	preflight := gate.Handler(func(x *exchange.Exchange) error {
		x.Header().Set("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE")
		x.Header()["Access-Control-Allow-Headers"] = x.Request.Header["Access-Control-Request-Headers"]
		x.Header().Set("Access-Control-Max-Age", "7200")
		return x.Write(http.StatusNoContent, "", nil)
	}, exchange.WriteProblem)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			serve := next
			if r.Header["Origin"] != nil && !gate.Open() && !needsNoCredential(r.URL.Path) {
				w.Header().Set("Access-Control-Allow-Origin", "*")
				w.Header().Set("Access-Control-Expose-Headers", exposedHeaders)
				if r.Method == http.MethodOptions && r.Header["Access-Control-Request-Method"] != nil {
					serve = preflight
				}
			}
			serve.ServeHTTP(w, r)
		})
	}
}

// needsNoCredential picks the paths that another site could read without a key.
func needsNoCredential(path string) bool {
	return path == "/healthz" || path == "/readyz" || path == "/ui" || strings.HasPrefix(path, "/ui/")
}
