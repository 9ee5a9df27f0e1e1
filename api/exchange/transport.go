package exchange

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// ProxyHeaders are those by which a proxy shows that it forwarded a request, and what the client's protocol was.
var ProxyHeaders = []string{"Forwarded", "X-Forwarded-Proto", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip", "Via"}

// IsSecure reports whether the request was out of the network's sight all the way: in TLS, or on this machine,
// or between a trusted proxy and the server. Any client can forge a header, so a header alone never makes a request secure.
func (x *Exchange) IsSecure() bool {
	r := x.Request
	if r.TLS == nil && !x.gate.trusts(r.RemoteAddr) {
		return false
	}
	if protocols := forwardedProtocols(r.Header); len(protocols) > 0 {
		return !slices.ContainsFunc(protocols, func(p string) bool { return !strings.EqualFold(p, "https") && !strings.EqualFold(p, "wss") })
	}
	// An HTTP proxy that does not name the client's protocol may have been called without TLS.
	return r.TLS != nil || !slices.ContainsFunc(ProxyHeaders, func(name string) bool { return r.Header[name] != nil })
}

// trusts reports whether a peer is this machine or a trusted proxy. A call from within the process has no address.
func (g *Gate) trusts(peer string) bool {
	parsed, err := netip.ParseAddrPort(peer)
	if err != nil {
		return peer == ""
	}
	addr := parsed.Addr().Unmap().WithZone("")
	return addr.IsLoopback() || slices.ContainsFunc(g.config.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// forwardedProtocols lists the protocol of every hop that the headers name. All of them count, since a proxy may append its own
// to what the client claimed. For the same reason it ignores quoting, with which a client could hide what follows.
func forwardedProtocols(h http.Header) (protocols []string) {
	isSeparator := func(c rune) bool { return c == ',' || c == ';' }
	for _, value := range h["X-Forwarded-Proto"] {
		for protocol := range strings.SplitSeq(value, ",") {
			protocols = append(protocols, strings.TrimSpace(protocol))
		}
	}
	for _, value := range h["Forwarded"] {
		for pair := range strings.FieldsFuncSeq(value, isSeparator) {
			if name, protocol, _ := strings.Cut(strings.TrimSpace(pair), "="); strings.EqualFold(name, "proto") {
				protocols = append(protocols, strings.Trim(protocol, `"`))
			}
		}
	}
	return protocols
}
