package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"github.com/tierq/tierq/auth"
)

var regionPattern = regexp.MustCompile(`^[A-Za-z0-9-]{1,40}$`)

// accessSettings say who may connect, and how the server presents itself.
var accessSettings = []*setting{{
	name:     "root-token",
	summary:  "take this `TOKEN` as the operator's credential",
	details:  "Every request then needs a credential. Give it in the variable or the file, since other users can see flags.",
	set:      optional(auth.CheckSecret, func(c *Config) *string { return &c.RootToken }),
	isSecret: true,
}, {
	name:    "keys",
	summary: "accept these `KEYS` beside the stored ones",
	details: `Each is "TENANT:ID:SECRET:SCOPE,SCOPE", with an optional ":PREFIX"; put spaces or line breaks between them. ` +
		"Give them in the variable or the file.",
	set:      parsed(auth.ParseSeeds, func(c *Config) *[]auth.SecretKey { return &c.Seeds }),
	isList:   true,
	isSecret: true,
}, {
	name:    "tls-cert",
	summary: "serve HTTPS with the certificate chain in this PEM `FILE`",
	details: "It is read again when it changes.",
	set:     path(func(c *Config) *string { return &c.TLSCert }),
}, {
	name:    "tls-key",
	summary: "read the certificate's private key from this PEM `FILE`",
	details: "By default it is in the tls-cert file.",
	set:     path(func(c *Config) *string { return &c.TLSKey }),
}, {
	name:    "trusted-proxies",
	summary: "believe the proxies at these `ADDRESSES` about whether a client used TLS",
	details: "Each is an IP address or a range such as 10.0.0.0/24; put commas or spaces between them. Loopback is always trusted. " +
		"It matters only to queues and topics that require TLS.",
	set:    parsed(parseRanges, func(c *Config) *[]netip.Prefix { return &c.TrustedProxies }),
	isList: true,
}, {
	name:    "public-url",
	summary: "start SQS's queue URLs and SNS's unsubscribe URLs with this `URL`",
	details: "By default they have the host that the caller used.",
	set: func(c *Config, text string) error {
		if c.PublicURL = strings.TrimRight(text, "/"); text == "" {
			return nil
		}
		u, err := url.Parse(text)
		if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || strings.ContainsAny(text, "@?#") {
			return errors.New("write a URL such as https://queues.example.com, without a user or a query")
		}
		return nil
	},
}, {
	name:     "region",
	summary:  "name this `REGION` in the ARNs of SQS and SNS",
	details:  "Requests may be signed for any region.",
	fallback: "us-east-1",
	set: func(c *Config, text string) error {
		if c.Region = text; !regionPattern.MatchString(text) {
			return fmt.Errorf("%.80q is not a region, such as us-east-1", text)
		}
		return nil
	},
}}

// parseRanges reads IP addresses and CIDR ranges. An IPv4 address in IPv6's form is stored as IPv4, which is how peers are compared.
func parseRanges(text string) (ranges []netip.Prefix, err error) {
	for item := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		r, err := netip.ParsePrefix(item)
		if addr, addrErr := netip.ParseAddr(item); addrErr == nil {
			r, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%.80q is not an IP address or a range such as 10.0.0.0/24", item)
		}
		if r = r.Masked(); r.Addr().Is4In6() {
			const mappingBits = 96
			r = netip.PrefixFrom(r.Addr().Unmap(), r.Bits()-mappingBits)
		}
		ranges = append(ranges, r)
	}
	return ranges, nil
}

// Exposed reports whether the server listens on an address that is not loopback.
func (c Config) Exposed() bool {
	host, _, _ := net.SplitHostPort(c.Listen)
	return !net.ParseIP(host).IsLoopback()
}
