// Package native serves tierq's own HTTP API, which api/openapi.yaml describes.
//
// Invariant: a request is decoded and its syntax checked in full before the broker
// sees any of it, so one that is refused has changed nothing.
package native

import (
	"net/http"
	"path"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/tierq/tierq/api/amazon"
	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/internal/health"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/metrics"
)

type route struct {
	method, path string
	scope        auth.Scope
	serve        func(*call) error
	query        []string // the query parameters that the route accepts
}

// A route may require one of these in place of a scope that keys can have.
const (
	anyKey       auth.Scope = "any"
	operatorOnly auth.Scope = "operator"
)

var (
	pageQuery   = []string{"prefix", "cursor", "limit"}
	browseQuery = []string{"order", "limit", "cursor", "from", "to", "group", "state", "contains", "attribute", "id"}
	exportQuery = []string{"from", "to", "group", "state", "contains", "attribute", "id", "through"}
)

var routes = []route{
	{http.MethodGet, "/v1/queues", auth.Metrics, decoded(listQueues), pageQuery},
	{http.MethodPut, "/v1/queues/{queue}", auth.Admin, withSettings("queue", putQueue), nil},
	{http.MethodGet, "/v1/queues/{queue}", auth.Metrics, onQueue(getQueue), nil},
	{http.MethodDelete, "/v1/queues/{queue}", auth.Admin, onQueue(deleteQueue), nil},
	{http.MethodGet, "/v1/queues/{queue}/stats", auth.Metrics, onQueue(getStats), nil},
	{http.MethodPost, "/v1/queues/{queue}/purge", auth.Admin, onQueue(purge), nil},
	{http.MethodPost, "/v1/queues/{queue}/pause", auth.Admin, onQueue(pause), nil},
	{http.MethodPost, "/v1/queues/{queue}/resume", auth.Admin, onQueue(resume), nil},
	{http.MethodPost, "/v1/queues/{queue}/moves", auth.Admin, onQueue(moveQueue), nil},
	{http.MethodPost, "/v1/queues/{queue}/redrives", auth.Admin, onQueue(redrive), nil},
	{http.MethodPost, "/v1/queues/{queue}/erasures", auth.Admin, onQueue(erase), nil},
	{http.MethodPost, "/v1/queues/{queue}/deletions", auth.Admin, onQueue(deleteSelected), nil},
	{http.MethodPost, "/v1/resume", auth.Admin, decoded(resumeAll), nil},

	{http.MethodGet, "/v1/queues/{queue}/groups", auth.Read, onQueue(listGroups), []string{"limit"}},
	{http.MethodPost, "/v1/queues/{queue}/groups/pause", auth.Admin, onQueue(pauseGroup), nil},
	{http.MethodPost, "/v1/queues/{queue}/groups/resume", auth.Admin, onQueue(resumeGroup), nil},
	{http.MethodPost, "/v1/queues/{queue}/groups/purge", auth.Admin, onQueue(purgeGroup), nil},

	{http.MethodPost, "/v1/queues/{queue}/messages", auth.Send, onQueue(send), nil},
	{http.MethodPost, "/v1/queues/{queue}/receive", auth.Consume, onQueue(receive), nil},
	{http.MethodPost, "/v1/queues/{queue}/ack", auth.Consume, onQueue(ack), nil},
	{http.MethodPost, "/v1/queues/{queue}/nack", auth.Consume, onQueue(nack), nil},
	{http.MethodPost, "/v1/queues/{queue}/release", auth.Consume, onQueue(release), nil},
	{http.MethodPost, "/v1/queues/{queue}/extend", auth.Consume, onQueue(extend), nil},
	{http.MethodGet, "/v1/queues/{queue}/messages/{id}", auth.Read, onQueue(getMessage), nil},
	{http.MethodDelete, "/v1/queues/{queue}/messages/{id}", auth.Admin, onQueue(deleteMessage), nil},

	{http.MethodGet, "/v1/queues/{queue}/messages", auth.Read, onQueue(browse), browseQuery},
	{http.MethodGet, "/v1/queues/{queue}/export", auth.Read, onQueue(export), exportQuery},
	{http.MethodPost, "/v1/queues/{queue}/counts", auth.Read, onQueue(count), nil},
	{http.MethodPost, "/v1/queues/{queue}/replays", auth.Admin, onQueue(replay), nil},

	{http.MethodGet, "/v1/topics", auth.Metrics, decoded(listTopics), pageQuery},
	{http.MethodPut, "/v1/topics/{topic}", auth.Admin, withSettings("topic", putTopic), nil},
	{http.MethodGet, "/v1/topics/{topic}", auth.Metrics, onTopic(getTopic), nil},
	{http.MethodDelete, "/v1/topics/{topic}", auth.Admin, onTopic(deleteTopic), nil},
	{http.MethodGet, "/v1/topics/{topic}/stats", auth.Metrics, onTopic(getTopicStats), nil},
	{http.MethodPost, "/v1/topics/{topic}/messages", auth.Send, onTopic(send), nil},
	{http.MethodGet, "/v1/topics/{topic}/messages", auth.Read, onTopic(browse), browseQuery},
	{http.MethodGet, "/v1/topics/{topic}/messages/{id}", auth.Read, onTopic(getMessage), nil},
	{http.MethodGet, "/v1/topics/{topic}/export", auth.Read, onTopic(export), exportQuery},
	{http.MethodPost, "/v1/topics/{topic}/counts", auth.Read, onTopic(count), nil},
	{http.MethodPost, "/v1/topics/{topic}/moves", auth.Admin, onTopic(moveTopic), nil},
	{http.MethodPost, "/v1/topics/{topic}/replays", auth.Admin, onTopic(replay), nil},
	{http.MethodPost, "/v1/topics/{topic}/erasures", auth.Admin, onTopic(erase), nil},

	{http.MethodGet, "/v1/topics/{topic}/subscriptions", auth.Metrics, onTopic(listSubscriptions), pageQuery},
	{http.MethodPut, "/v1/topics/{topic}/subscriptions/{queue}", auth.Admin, withSettings("queue", putSubscription), nil},
	{http.MethodGet, "/v1/topics/{topic}/subscriptions/{queue}", auth.Metrics, onSubscription(getQueue), nil},
	{http.MethodDelete, "/v1/topics/{topic}/subscriptions/{queue}", auth.Admin, onSubscription(deleteQueue), nil},

	{http.MethodGet, "/v1/queues/{queue}/schedules", auth.Read, onQueue(listSchedules), nil},
	{http.MethodPut, "/v1/queues/{queue}/schedules/{schedule}", auth.Admin, onQueue(putSchedule), nil},
	{http.MethodGet, "/v1/queues/{queue}/schedules/{schedule}", auth.Read, onQueue(getSchedule), nil},
	{http.MethodDelete, "/v1/queues/{queue}/schedules/{schedule}", auth.Admin, onQueue(deleteSchedule), nil},
	{http.MethodGet, "/v1/topics/{topic}/schedules", auth.Read, onTopic(listSchedules), nil},
	{http.MethodPut, "/v1/topics/{topic}/schedules/{schedule}", auth.Admin, onTopic(putSchedule), nil},
	{http.MethodGet, "/v1/topics/{topic}/schedules/{schedule}", auth.Read, onTopic(getSchedule), nil},
	{http.MethodDelete, "/v1/topics/{topic}/schedules/{schedule}", auth.Admin, onTopic(deleteSchedule), nil},

	{http.MethodGet, "/v1/definitions", auth.Read, decoded(getDefinitions), nil},
	{http.MethodPut, "/v1/definitions", auth.Admin, decoded(putDefinitions), applyQuery},

	{http.MethodGet, "/v1/jobs", auth.Read, decoded(listJobs), nil},
	{http.MethodGet, "/v1/jobs/{id}", auth.Read, decoded(getJob), nil},
	{http.MethodDelete, "/v1/jobs/{id}", auth.Admin, decoded(cancelJob), nil},

	{http.MethodGet, "/v1/overview", auth.Metrics, decoded(getOverview), []string{"list", "topic", "sources_of", "search", "sort", "order", "offset", "limit"}},
	{http.MethodGet, "/v1/series", auth.Metrics, decoded(getSeries), []string{"queue", "topic", "scope"}},
	{http.MethodGet, "/v1/archive", auth.Metrics, decoded(getArchive), []string{"queue", "topic", "scope"}},
	{http.MethodGet, "/metrics", auth.Metrics, decoded(getMetrics), []string{"queue"}},

	{http.MethodGet, wire.HealthPath, anyKey, decoded(getHealth), nil},
	{http.MethodGet, "/v1/whoami", anyKey, decoded(whoami), nil},
	{http.MethodPost, "/v1/keys", auth.Admin, decoded(createKey), nil},
	{http.MethodGet, "/v1/keys", auth.Admin, decoded(listKeys), []string{"tenant"}},
	{http.MethodPost, "/v1/keys/resume", operatorOnly, decoded(resumeKeys), nil},
	{http.MethodDelete, "/v1/keys/{id}", auth.Admin, decoded(revokeKey), nil},
	{http.MethodGet, "/v1/tenants", auth.Admin, decoded(listTenants), nil},
	{http.MethodGet, "/v1/tenants/{tenant}", auth.Admin, decoded(getTenant), nil},
	{http.MethodPut, "/v1/tenants/{tenant}", operatorOnly, decoded(putTenant), nil},
	{http.MethodDelete, "/v1/tenants/{tenant}", operatorOnly, decoded(deleteTenant), nil},

	{http.MethodPost, "/v1/backups", operatorOnly, decoded(takeBackup), nil},
	{http.MethodGet, "/v1/backups/last", operatorOnly, decoded(getLastBackup), nil},
	{http.MethodPut, "/v1/backups/last", operatorOnly, decoded(putLastBackup), nil},

	{http.MethodGet, "/v1/encryption", operatorOnly, decoded(getEncryption), nil},
	{http.MethodPost, "/v1/encryption/rotations", operatorOnly, decoded(rotateEncryption), nil},

	{http.MethodGet, "/v1/cluster", operatorOnly, inCluster(getCluster), nil},
	{http.MethodPut, "/v1/cluster/drains/{node}", operatorOnly, inCluster(drainNode), nil},
	{http.MethodDelete, "/v1/cluster/drains/{node}", operatorOnly, inCluster(drainNode), nil},
	{http.MethodDelete, "/v1/cluster/nodes/{node}", operatorOnly, inCluster(removeNode), nil},
	{http.MethodPost, "/v1/cluster/shards/{shard}/check", operatorOnly, inCluster(checkShard), nil},
	{http.MethodPost, "/v1/cluster/pins", operatorOnly, inCluster(setPin), nil},
}

// Server holds everything that the handlers call.
type Server struct {
	Broker     broker.Service
	Auth       *auth.Registry
	Backups    Backups
	Encryption Encryption
	Metrics    *metrics.Sampler
	Health     *health.Monitor
	Cluster    Cluster       // nil on a single node
	Amazon     amazon.Config // for the SNS subscriptions of definitions
}

// Mount adds the native API to router.
func Mount(router chi.Router, gate *exchange.Gate, server Server) {
	for _, r := range routes {
		operation := r.method + " " + r.path
		router.Method(r.method, r.path, gate.Handler(func(x *exchange.Exchange) error {
			x.Label("native", operation)
			c := &call{Exchange: x, Server: &server, Broker: x.Reachable(server.Broker), codec: wire.JSON{}}
			if err := c.authorize(r.scope); err != nil {
				return err
			}
			if err := c.parseQuery(r.query); err != nil {
				return err
			}
			return r.serve(c)
		}, exchange.WriteProblem))
	}
}

// StreamOperations returns the last part of the path of each route that sends to a queue or consumes it.
func StreamOperations() (names []string) {
	for _, r := range routes {
		if strings.HasPrefix(r.path, "/v1/queues/") && (r.scope == auth.Send || r.scope == auth.Consume) {
			names = append(names, path.Base(r.path))
		}
	}
	return names
}

// authorize authenticates the caller, who must have the scope. The caller's prefix must allow each name in the path.
func (c *call) authorize(scope auth.Scope) (err error) {
	switch c.caller, err = c.AuthenticateBearer(); {
	case err != nil || scope == anyKey || c.caller.Operator:
		return err
	case scope == operatorOnly:
		return exchange.ErrOperatorOnly
	}
	if topic := c.param("topic"); topic != "" && !c.caller.CanSee(topic) {
		return c.caller.Allow(scope, topic)
	}
	return c.caller.Allow(scope, c.param("queue"))
}

// decoded wraps a handler so that it is called with the decoded request body.
func decoded[R any](serve func(*call, *R) error) func(*call) error {
	return func(c *call) error {
		request := new(R)
		if err := c.decode(request); err != nil {
			return err
		}
		return serve(c, request)
	}
}

// withSettings is decoded for the PUT of the queue or topic that the path parameter names.
func withSettings(param string, serve func(*call, *wire.Settings) error) func(*call) error {
	return decoded(func(c *call, request *wire.SettingsRequest) error {
		if request.Name != "" && request.Name != c.param(param) {
			return invalid("name is %.100q, but the path names the %s %.300q", request.Name, param, c.param(param))
		}
		return serve(c, &request.Settings)
	})
}

// onQueue decodes a request, finds the queue that its path names, and passes both to a handler. The handler's type parameter
// says which methods it calls, and the compiler checks that broker.Handle has them.
func onQueue[R any](serve func(*call, broker.Handle, *R) error) func(*call) error {
	return decoded(func(c *call, request *R) error {
		q, err := c.Broker.Queue(c.caller.Tenant, c.param("queue"))
		if err != nil {
			return err
		}
		return serve(c, q, request)
	})
}
