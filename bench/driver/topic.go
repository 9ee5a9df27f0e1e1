package driver

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/tierq/tierq/client"
	"github.com/tierq/tierq/internal/wire"
)

const topicName = "bench"

// FanOut is a Driver whose server also has a topic.
type FanOut interface {
	// Subscribe returns a Driver, already started, whose producers publish to the topic.
	// Its consumers and its depth are those of a new subscription, which gets what is published from now on.
	Subscribe(ctx context.Context, name string) (Driver, error)
}

// Topics is the FanOut of tierq's Go client, for the workloads that need more than plain subscriptions.
type Topics interface {
	FanOut
	// SubscribeFiltered is Subscribe with a filter policy.
	SubscribeFiltered(ctx context.Context, name string, policy []byte) (Driver, error)
	// Label has later producers, and those of later subscriptions, pass each message to label before they send it.
	Label(label func(*client.Outgoing))
	// MoveTopic is Conn.Move for the topic.
	MoveTopic(ctx context.Context, tier string) error
	// DeleteTopic deletes the topic and its subscriptions.
	DeleteTopic(ctx context.Context) error
}

func (d *tierqGo) Label(label func(*client.Outgoing)) { d.label = label }

func (d *tierqGo) Subscribe(ctx context.Context, name string) (Driver, error) {
	return d.SubscribeFiltered(ctx, name, nil)
}

func (d *tierqGo) SubscribeFiltered(ctx context.Context, name string, policy []byte) (Driver, error) {
	err := d.onTopic(ctx, http.MethodPut, "", wire.Settings{})
	if err == nil {
		err = d.onTopic(ctx, http.MethodPut, "/subscriptions/"+name, wire.Settings{Filter: policy})
	}
	return &tierqGo{tierqServer: d.subscribed(name), label: d.label}, err
}

func (d *tierqGo) MoveTopic(ctx context.Context, tier string) error {
	return d.onTopic(ctx, http.MethodPost, "/moves", wire.MoveRequest{To: tier})
}

func (d *tierqGo) DeleteTopic(ctx context.Context) error {
	c, err := d.producers.open(d.tierqServer)
	if err != nil {
		return err
	}
	defer d.producers.Close()
	return c.Topic(topicName).Delete(ctx)
}

// onTopic has no time limit, since a move of a deep backlog takes minutes.
func (s *tierqServer) onTopic(ctx context.Context, method, path string, in any) error {
	conn := s.connect()
	defer conn.Close()
	conn.timeout = 0
	if err := conn.Call(ctx, method, "/v1/topics/"+topicName+path, in, &wire.Empty{}); err != nil {
		return fmt.Errorf("topic: %w", err)
	}
	return nil
}

// subscribed returns the same server, with a subscription in place of its queue.
func (s tierqServer) subscribed(name string) *tierqServer {
	s.subscription = name
	return &s
}

func (s *tierqServer) queue() string { return cmp.Or(s.subscription, queueName) }
