// Package amazon is what tierq's versions of Amazon's APIs share: the Query and JSON protocols, errors, ARNs,
// message attributes, batches, access policies and tags.
//
// Invariant: a service is handed a call only after the caller has been authenticated.
package amazon

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/api/sigv4"
	"github.com/tierq/tierq/broker/fault"
)

const targetHeader = "X-Amz-Target"

// Config is the settings that all the services share. Each may be left out.
type Config struct {
	PublicURL        string // the start of the URLs that clients are given; if empty, each request's Host is used
	Region           string // the region in ARNs; us-east-1 if empty
	StorageEncrypted bool   // the operator says that the disks are encrypted, so a queue that tierq does not encrypt reports encryption too
	AlwaysEncrypt    bool   // every queue and topic stays encrypted
}

// WithDefaults returns the settings in the form that a Call needs.
func (c Config) WithDefaults() Config {
	c.PublicURL, c.Region = strings.TrimRight(c.PublicURL, "/"), cmp.Or(c.Region, "us-east-1")
	return c
}

// Service is one of Amazon's APIs.
type Service struct {
	Name         string // as in signatures, ARNs and metrics
	Version      string // the Query protocol's parameter Version
	Namespace    string // of XML replies
	TargetPrefix string // of X-Amz-Target; empty if the service has no JSON protocol
	ShapePrefix  string // makes the JSON name of a Kind that has no Shape
	Actions      []string

	Kinds      map[Kind]Kind       // the service's own names for this package's errors
	KindOfCode map[fault.Code]Kind // the broker's errors that have no common kind
	Terms      Terms

	Serve func(Call) error // it takes a copy, so that it can embed the Call without a second allocation
}

// Router serves several services at one address.
type Router struct {
	http.Handler
	config   Config
	services []*Service
}

// NewRouter returns the services behind gate. The first gets the requests that name none of them.
func NewRouter(gate *exchange.Gate, c Config, services ...*Service) *Router {
	r := &Router{config: c.WithDefaults(), services: services}
	r.Handler = gate.Handler(r.serve, r.Refuse)
	return r
}

func (r *Router) serve(x *exchange.Exchange) error {
	c := Call{Exchange: x, Config: &r.config}
	signedFor := r.named(sigv4.ServiceOf(x.Request))
	c.routeTo(cmp.Or(signedFor, r.services[0]))
	isJSON := isJSONProtocol(x.Request) && c.service.TargetPrefix != ""
	if !isJSON && !IsQuery(x.Request) {
		return x.Write(http.StatusNotFound, xmlType, []byte("<UnknownOperationException/>\n"))
	}
	err := c.open(isJSON)
	if err == nil {
		if signedFor == nil && !isJSON {
			c.routeTo(r.serviceOfForm(c.Form.Text("Version"), c.Action))
		}
		err = c.service.Serve(c)
	}
	if f, ok := errors.AsType[*apiError](err); ok {
		c.service.writeError(x, f)
		return nil
	}
	return err
}

// find returns nil if no service matches.
func (r *Router) find(matches func(*Service) bool) *Service {
	if i := slices.IndexFunc(r.services, matches); i >= 0 {
		return r.services[i]
	}
	return nil
}

func (r *Router) named(name string) *Service {
	return r.find(func(s *Service) bool { return s.Name == name })
}

// serviceOfForm asks the version first, because some actions' names are in several services.
func (r *Router) serviceOfForm(version, action string) *Service {
	if s := r.find(func(s *Service) bool { return s.Version == version }); s != nil {
		return s
	}
	return cmp.Or(r.find(func(s *Service) bool { return slices.Contains(s.Actions, action) }), r.services[0])
}

// Refuse replies with a failure, as the request's service would and in the protocol that the request speaks.
func (r *Router) Refuse(x *exchange.Exchange, f exchange.Failure) {
	s := cmp.Or(r.named(x.API()), r.named(sigv4.ServiceOf(x.Request)), r.services[0])
	s.writeError(x, &apiError{cmp.Or(s.KindOfCode[f.Code], kindOfCode[f.Code], InternalFailure), s.Terms.Explain(f.Code, f.Detail)})
}

func hasContentType(r *http.Request, want string) bool {
	given, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(given), want)
}

// HasJSONHeaders reports whether a request has either of the headers of the JSON protocol.
func HasJSONHeaders(r *http.Request) bool {
	return hasContentType(r, jsonType) || r.Header.Get(targetHeader) != ""
}

func isJSONProtocol(r *http.Request) bool {
	return r.Method == http.MethodPost && hasContentType(r, jsonType)
}

// IsQuery reports whether a request is in the Query protocol.
func IsQuery(r *http.Request) bool {
	return r.Method == http.MethodPost && hasContentType(r, formType) || r.URL.Query().Has("Action")
}
