package native

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tierq/tierq/api/exchange"
	"github.com/tierq/tierq/auth"
	"github.com/tierq/tierq/broker"
	"github.com/tierq/tierq/broker/fault"
	"github.com/tierq/tierq/internal/wire"
	"github.com/tierq/tierq/message"
	"github.com/tierq/tierq/metrics"
)

const (
	// figuresBytes is about the most that a row of figures takes in JSON.
	figuresBytes = 512
	// archiveDayBytes is about the most that one day of the archive takes in JSON.
	archiveDayBytes = 96
)

func (c *call) viewer() metrics.Viewer {
	return metrics.Viewer{Tenant: c.caller.Tenant, Prefix: c.caller.Prefix, Operator: c.caller.Operator}
}

// scraper is the viewer of /metrics. That is the only route that shows a key other tenants, since it has figures and names but no other text.
func (c *call) scraper() metrics.Viewer {
	v := c.viewer()
	v.Operator = v.Operator || c.caller.Has(auth.ServerMetrics)
	return v
}

func getOverview(c *call, _ *wire.Empty) error {
	page, err := c.overviewPage()
	if err != nil {
		return err
	}
	overview := c.Metrics.Overview(c.viewer(), page)
	rows := len(overview.Queues) + 2*len(overview.Topics) + len(overview.Forgotten) + len(overview.Tenants) // a topic has its holder
	return c.replyLarge(&overview, (figuresBytes+metrics.FilterBytes)*rows)
}

func (c *call) overviewPage() (page metrics.Page, err error) {
	switch list := c.query.Get("list"); {
	case list != "" && list != "queues" && list != "topics":
		return page, invalid(`list must be "queues" or "topics", not %.40q`, list)
	case list != "" && c.query.Get("topic") != "":
		return page, invalid("give list or topic, not both")
	case c.query.Get("sources_of") != "" && list+c.query.Get("topic") != "":
		return page, invalid("give sources_of without list and topic")
	default:
		page.Topics, page.Topic, page.SourcesOf = list == "topics", c.query.Get("topic"), c.query.Get("sources_of")
	}
	if page.Topic != "" {
		if _, err := c.subjectNamed(c.findTopic, page.Topic); err != nil {
			return page, err
		}
	}
	page.Search = strings.TrimSpace(c.query.Get("search"))
	if page.Sort = cmp.Or(c.query.Get("sort"), metrics.ByName); !slices.Contains(metrics.Sorts(), page.Sort) {
		return page, invalid("sort must be one of %s, not %.40q", strings.Join(metrics.Sorts(), ", "), page.Sort)
	}
	switch order := c.query.Get("order"); order {
	case "":
		page.Descending = page.Sort != metrics.ByName
	case "asc", "desc":
		page.Descending = order == "desc"
	default:
		return page, invalid(`order must be "asc" or "desc", not %.40q`, order)
	}
	if page.Offset, err = strconv.Atoi(cmp.Or(c.query.Get("offset"), "0")); err != nil || page.Offset < 0 {
		return page, invalid("offset must be a whole number, 0 or more")
	}
	page.Limit, err = c.limit(defaultPage)
	return page, err
}

// subject returns what the query asks about: one queue or topic, the whole server, or by default all that the caller may see.
func (c *call) subject() (s metrics.Subject, err error) {
	switch queue, topic, scope := c.query.Get("queue"), c.query.Get("topic"), c.query.Get("scope"); {
	case scope != "" && scope != "tenant" && scope != "server":
		return s, invalid(`scope must be "tenant" or "server", not %.40q`, scope)
	case len(c.query["queue"]) > 1:
		return s, invalid(`"queue" is a duplicate query parameter`)
	case queue != "" && topic != "":
		return s, invalid("give queue or topic, not both")
	case scope == "server" && queue+topic != "":
		return s, invalid("give a name or scope=server, not both")
	case scope == "server" && !c.caller.Operator:
		return s, fault.New(exchange.Forbidden, "only the operator may see the whole server")
	case scope == "server":
		return s, nil
	case queue != "":
		return c.subjectNamed(c.Broker.Queue, queue)
	case topic != "":
		return c.subjectNamed(c.findTopic, topic)
	}
	return metrics.Subject{Tenant: c.caller.Tenant, Prefix: c.caller.Prefix}, nil
}

func (c *call) subjectNamed(find func(tenant, name string) (broker.Handle, error), name string) (s metrics.Subject, err error) {
	if err := c.caller.Allow(auth.Metrics, name); err != nil {
		return s, err
	}
	q, err := find(c.caller.Tenant, name)
	if err != nil {
		return s, err
	}
	return metrics.QueueSubject(q.Ref()), nil
}

func getSeries(c *call, _ *wire.Empty) error {
	subject, err := c.subject()
	if err != nil {
		return err
	}
	series := c.Metrics.Series(subject)
	return c.replyLarge(&series, figuresBytes*len(series.Points))
}

func getArchive(c *call, _ *wire.Empty) error {
	subject, err := c.subject()
	if err != nil {
		return err
	}
	archive, err := c.Metrics.Archive(c.Context(), subject)
	if err != nil {
		return err
	}
	return c.replyLarge(&archive, archiveDayBytes*len(archive.Days))
}

// askedQueues reads the queues that a scrape names. They need not exist, so that deleting one does not fail the whole scrape.
func (c *call) askedQueues() (asked []message.QueueRef, err error) {
	if err := broker.CheckBatch("queues", len(c.query["queue"]), 0); err != nil {
		return nil, err
	}
	for _, name := range c.query["queue"] {
		tenant := c.caller.Tenant
		if other, rest, qualified := strings.Cut(name, "/"); qualified {
			tenant, name = other, rest
		}
		if tenant != c.caller.Tenant && !c.scraper().Operator {
			return nil, fault.New(exchange.Forbidden, "only the operator, or a key with the scope %s, may name a queue of another tenant", auth.ServerMetrics)
		}
		if err := cmp.Or(broker.CheckName("queue", name), c.caller.Allow(auth.Metrics, name)); err != nil {
			return nil, err
		}
		asked = append(asked, message.QueueRef{Tenant: tenant, Name: name})
	}
	return asked, nil
}

func getMetrics(c *call, _ *wire.Empty) error {
	asked, err := c.askedQueues()
	if err != nil {
		return err
	}
	text, err := c.Metrics.Prometheus(c.scraper(), asked...)
	if err != nil {
		return err
	}
	if err := c.Reserve(len(text)); err != nil {
		return err
	}
	return c.Write(http.StatusOK, metrics.PrometheusType, text)
}
