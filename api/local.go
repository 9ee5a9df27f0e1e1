package api

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/broker/fault"
)

// localOnly keeps a server without credentials to the programs of its own machine. Listening
// on loopback is not enough: a proxy or a browser on the machine can pass on a stranger's request.
func localOnly(gate *exchange.Gate, isForAmazon func(*http.Request) bool, amazonAPIs *amazon.Router) func(http.Handler) http.Handler {
	refuse := gate.Handler(func(x *exchange.Exchange) error {
		return fault.New(exchange.LocalOnly, "tierq has no credentials, so it serves only its own machine, and %s", whyNotLocal(x.Request))
	}, func(x *exchange.Exchange, f exchange.Failure) {
		if isForAmazon(x.Request) {
			amazonAPIs.Refuse(x, f)
		} else {
			exchange.WriteProblem(x, f)
		}
	})
	return divert(func(r *http.Request) bool { return gate.Open() && whyNotLocal(r) != "" }, refuse)
}

// whyNotLocal says why a request may not be from this machine. It returns "" for a local request.
func whyNotLocal(r *http.Request) string {
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil && !peer.Addr().IsLoopback() {
		return "this request came from " + peer.Addr().String()
	}
	if !isLocalHost(r.Host) {
		return fmt.Sprintf("the Host %.100q is not local: use localhost or 127.0.0.1, or give the server a key", r.Host)
	}
	for name := range r.Header {
		if name == "Forwarded" || name == "Via" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-") {
			return fmt.Sprintf("the header %.100s shows that this request came through a proxy", name)
		}
	}
	if isFromAnotherSite(r) {
		return "this request came from another site's page"
	}
	return ""
}

// isLocalHost checks the name and never resolves it, because a stranger's DNS name can point at 127.0.0.1.
func isLocalHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	if addr, err := netip.ParseAddr(name); err == nil {
		return addr.IsLoopback()
	}
	return strings.EqualFold(strings.TrimSuffix(name, "."), "localhost")
}

// isFromAnotherSite detects a browser's cross-site request. Unlike http.CrossOriginProtection, it also checks a GET.
func isFromAnotherSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		return true
	}
	origin := r.Header.Get("Origin")
	_, host, _ := strings.Cut(origin, "://")
	return origin != "" && !strings.EqualFold(host, r.Host)
}
