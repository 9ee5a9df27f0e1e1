package driver

import (
	"context"

	"github.com/tierq/tierq/client"
)

// tierqGo uses the Go client's ordinary calls. Its producers share one Client and its consumers another, as two programs would.
type tierqGo struct {
	*tierqServer
	producers, consumers sharedClient
	label                func(*client.Outgoing)
}

func (d *tierqGo) Producer(context.Context) (Producer, error) {
	c, err := d.producers.open(d.tierqServer)
	if err != nil {
		return nil, err
	}
	p := &goProducer{sharedClient: &d.producers, send: c.Queue(queueName).Send, label: d.label}
	if d.subscription != "" {
		p.send = c.Topic(topicName).Publish
	}
	return p, nil
}

func (d *tierqGo) Consumer(_ context.Context, batch int) (Consumer, error) {
	c, err := d.consumers.open(d.tierqServer)
	if err != nil {
		return nil, err
	}
	return &goConsumer{sharedClient: &d.consumers, queue: c.Queue(d.queue()), next: client.ReceiveOptions{Max: batch, Wait: new(pollWait)}}, nil
}

// sharedClient lasts from its first user's open to its last user's Close. One goroutine makes those calls.
type sharedClient struct {
	client *client.Client
	users  int
}

func (s *sharedClient) open(server *tierqServer) (_ *client.Client, err error) {
	if s.users == 0 {
		if s.client, err = client.New(server.URL(), client.Options{Token: server.setup.RootToken}); err != nil {
			return nil, err
		}
	}
	s.users++
	return s.client, nil
}

func (s *sharedClient) Close() error {
	if s.users--; s.users == 0 {
		s.client.Close()
	}
	return nil
}

type goProducer struct {
	*sharedClient
	send  func(context.Context, ...client.Outgoing) ([]string, error)
	label func(*client.Outgoing)
	batch []client.Outgoing
}

func (p *goProducer) Send(ctx context.Context, bodies [][]byte) error {
	p.batch = p.batch[:0]
	for _, body := range bodies {
		p.batch = append(p.batch, client.Outgoing{Body: body})
		if p.label != nil {
			p.label(&p.batch[len(p.batch)-1])
		}
	}
	_, err := p.send(ctx, p.batch...)
	return err
}

type goConsumer struct {
	*sharedClient
	queue *client.Queue
	next  client.ReceiveOptions
}

func (c *goConsumer) Receive(ctx context.Context, visit func([]byte)) error {
	messages, failed, err := c.queue.Receive(ctx, c.next)
	if err != nil {
		return err
	}
	c.next.Ack = c.next.Ack[:0]
	for i := range messages {
		visit(messages[i].Body)
		c.next.Ack = append(c.next.Ack, messages[i].Receipt)
	}
	return AllAccepted(failed, nil)
}

func (c *goConsumer) Ack(ctx context.Context) error {
	if len(c.next.Ack) == 0 {
		return nil
	}
	err := AllAccepted(c.queue.Ack(ctx, c.next.Ack...))
	c.next.Ack = c.next.Ack[:0]
	return err
}
