package sigv4

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
)

// maxSkew is how far the client's clock may be from the server's.
const maxSkew = 15 * time.Minute

// services are those that a signature may be for. The request is served by that one: see ServiceOf.
var services = []string{"sqs", "sns", "sts"}

// Verify checks the signature against the secret of its key. It accepts any region.
// The error says which host and time the server saw, since those are the usual causes.
func (s *Signature) Verify(r *http.Request, body []byte, secret string, now time.Time) error {
	problem := s.problem(r, body, secret, now)
	if problem == "" {
		return nil
	}
	return fmt.Errorf("%s; the server saw the host %.200q at %s, and the request is dated %s",
		problem, r.Host, now.UTC().Format(timeLayout), s.at.Format(timeLayout))
}

func (s *Signature) problem(r *http.Request, body []byte, secret string, now time.Time) string {
	// AWS SDKs look for "Signature not yet current" and "Signature expired" in the text, and then correct their clocks.
	switch age := now.Sub(s.at); {
	case !slices.Contains(services, s.service):
		return fmt.Sprintf("The signature is for the service %.40q, not %s", s.service, strings.Join(services, " or "))
	case s.day != s.at.Format(dayLayout):
		return "The date in the signature's Credential is not the request's"
	case age < -maxSkew:
		return "Signature not yet current: check the client's clock"
	case s.expiry == 0 && age > maxSkew:
		return "Signature expired: check the client's clock"
	case s.expiry > 0 && age > s.expiry:
		return "Signature expired: the presigned URL is past its X-Amz-Expires"
	}
	// Some signers do not sign the payload, which is safe only when the body is empty.
	if s.withSigningKey(secret, func(key []byte) bool {
		return s.matches(key, r, digest(body)) || (len(body) == 0 && s.matches(key, r, "UNSIGNED-PAYLOAD"))
	}) {
		return ""
	}
	return "The signature does not match: check the secret, and that no proxy changes the Host header or the path"
}

func (s *Signature) scope() []string { return []string{s.day, s.region, s.service, terminator} }

func (s *Signature) matches(key []byte, r *http.Request, payload string) bool {
	var room [1024]byte // enough for what SDKs sign, so that the texts stay on the stack
	text := appendLines(room[:0], r.Method, canonicalPath(r.URL), canonicalQuery(s.query))
	for _, name := range s.headers {
		text = appendLines(append(append(text, name...), ':'), canonicalHeader(r, name))
	}
	text = appendLines(text, "", strings.Join(s.headers, ";"))
	request := digest(append(text, payload...))
	text = appendLines(text[:0], algorithm, s.at.Format(timeLayout), strings.Join(s.scope(), "/"))
	return hmac.Equal(sign(key, string(append(text, request...))), s.value)
}

func appendLines(text []byte, lines ...string) []byte {
	for _, line := range lines {
		text = append(append(text, line...), '\n')
	}
	return text
}

// canonicalPath escapes the path a second time, as every service but S3 does.
func canonicalPath(u *url.URL) string {
	sent := u.EscapedPath()
	clean := path.Clean("/" + sent)
	if clean != "/" && strings.HasSuffix(sent, "/") {
		clean += "/"
	}
	return strings.ReplaceAll(escape(clean), "%2F", "/")
}

func canonicalQuery(query url.Values) string {
	if len(query) == 0 {
		return ""
	}
	escaped := map[string][]string{}
	for name, values := range query {
		for _, value := range values {
			escaped[escape(name)] = append(escaped[escape(name)], escape(value))
		}
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(escaped)) {
		for _, value := range slices.Sorted(slices.Values(escaped[name])) {
			pairs = append(pairs, name+"="+value)
		}
	}
	return strings.Join(pairs, "&")
}

func canonicalHeader(r *http.Request, name string) string {
	switch name { // net/http takes these two out of the header
	case "host":
		return r.Host
	case "transfer-encoding":
		return strings.Join(r.TransferEncoding, ",")
	}
	values := r.Header.Values(name)
	if len(values) == 1 {
		return collapseSpaces(values[0])
	}
	values = slices.Clone(values)
	for i := range values {
		values[i] = collapseSpaces(values[i])
	}
	return strings.Join(values, ",")
}

func collapseSpaces(value string) string {
	if value = strings.Trim(value, " "); !strings.Contains(value, "  ") {
		return value
	}
	return strings.Join(strings.FieldsFunc(value, func(c rune) bool { return c == ' ' }), " ")
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func sign(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}
