// Package sigv4 checks AWS Signature Version 4, in the Authorization header or in a presigned URL.
//
// Invariant: a signature passes only if it covers all that decides what the request does:
// method, host, path, query, X-Amz-Target and body. No error holds a secret or a valid signature.
package sigv4

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	algorithm  = "AWS4-HMAC-SHA256"
	terminator = "aws4_request"
	timeLayout = "20060102T150405Z"
	dayLayout  = "20060102"

	signatureParameter = "X-Amz-Signature"
	maxExpiry          = 7 * 24 * time.Hour
	maxSignedHeaders   = 64
)

// ErrUnsigned is returned by Parse for a request that has no signature at all.
var ErrUnsigned = errors.New("the request is not signed")

// Signature is the signature that a request carries. It proves nothing until Verify has passed.
type Signature struct {
	KeyID string

	day, region, service string
	headers              []string
	value                []byte
	at                   time.Time
	expiry               time.Duration // zero unless presigned
	query                url.Values    // the query without the signature parameter
}

// fields are the parts of a signature as they were written, in the header or in the URL.
type fields struct{ credential, headers, signature, date string }

// Parse reads a request's signature. Any error but ErrUnsigned says how it is malformed.
func Parse(r *http.Request) (*Signature, error) {
	header := r.Header.Get("Authorization")
	query, err := url.ParseQuery(r.URL.RawQuery)
	presigned := query.Has("X-Amz-Algorithm") || query.Has(signatureParameter)
	switch {
	case header == "" && !presigned:
		return nil, ErrUnsigned
	case err != nil:
		return nil, errors.New("the query string is malformed")
	case header != "" && presigned:
		return nil, errors.New("the request has both an Authorization header and a signature in its URL")
	}
	s := &Signature{query: query}
	var f fields
	if presigned {
		f, err = s.readQuery()
	} else {
		f, err = readHeader(header, r.Header)
	}
	if err == nil {
		err = s.fill(f)
	}
	if err != nil {
		return nil, err
	}
	return s, s.checkCoverage(r)
}

// ServiceOf returns the service that a request claims to be signed for, or "". It checks nothing.
func ServiceOf(r *http.Request) string {
	credential := r.Header.Get("Authorization")
	if credential == "" && r.URL.RawQuery != "" {
		credential = r.URL.Query().Get("X-Amz-Credential")
	}
	scope, _, signed := strings.Cut(credential, "/"+terminator)
	if !signed {
		return ""
	}
	return scope[strings.LastIndexByte(scope, '/')+1:]
}

func readHeader(authorization string, all http.Header) (f fields, err error) {
	list, ok := strings.CutPrefix(authorization, algorithm+" ")
	if !ok {
		return f, errors.New("the Authorization header must start with Bearer or " + algorithm)
	}
	for part := range strings.SplitSeq(list, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(part), "="); name {
		case "Credential":
			f.credential = value
		case "SignedHeaders":
			f.headers = value
		case "Signature":
			f.signature = value
		}
	}
	if f.date = all.Get("X-Amz-Date"); f.date == "" {
		if at, err := http.ParseTime(all.Get("Date")); err == nil {
			f.date = at.UTC().Format(timeLayout)
		}
	}
	return f, nil
}

func (s *Signature) readQuery() (fields, error) {
	q := s.query
	if q.Get("X-Amz-Algorithm") != algorithm {
		return fields{}, errors.New("X-Amz-Algorithm must be " + algorithm)
	}
	seconds, err := strconv.ParseUint(q.Get("X-Amz-Expires"), 10, 32)
	if s.expiry = time.Duration(seconds) * time.Second; err != nil || s.expiry == 0 || s.expiry > maxExpiry {
		return fields{}, fmt.Errorf("X-Amz-Expires must be from 1 to %.0f seconds", maxExpiry.Seconds())
	}
	f := fields{q.Get("X-Amz-Credential"), q.Get("X-Amz-SignedHeaders"), q.Get(signatureParameter), q.Get("X-Amz-Date")}
	q.Del(signatureParameter)
	return f, nil
}

func (s *Signature) fill(f fields) (err error) {
	scope := strings.Split(f.credential, "/")
	if len(scope) != 5 || scope[0] == "" || scope[4] != terminator {
		return errors.New("the signature's Credential must be KEY/DATE/REGION/SERVICE/" + terminator)
	}
	s.KeyID, s.day, s.region, s.service = scope[0], scope[1], scope[2], scope[3]
	if s.value, err = hex.DecodeString(f.signature); err != nil || len(s.value) != 32 {
		return errors.New("the Signature must be 64 hexadecimal digits")
	}
	if s.at, err = time.Parse(timeLayout, f.date); err != nil {
		return errors.New("X-Amz-Date must be a time such as 20300101T120000Z")
	}
	// Repeated names are refused, so that the text to hash can be no larger than the request.
	s.headers = strings.Split(f.headers, ";")
	lower := strings.Split(strings.ToLower(f.headers), ";")
	slices.Sort(lower)
	if len(s.headers) > maxSignedHeaders || len(slices.Compact(lower)) != len(s.headers) {
		return fmt.Errorf("SignedHeaders must name at most %d headers, each once", maxSignedHeaders)
	}
	return nil
}

func (s *Signature) checkCoverage(r *http.Request) error {
	if !slices.Contains(s.headers, "host") {
		return errors.New("SignedHeaders must include host")
	}
	// Otherwise whoever holds a presigned URL could choose another operation.
	if len(r.Header.Values("X-Amz-Target")) > 0 && !slices.Contains(s.headers, "x-amz-target") {
		return errors.New("SignedHeaders must include x-amz-target")
	}
	return nil
}
