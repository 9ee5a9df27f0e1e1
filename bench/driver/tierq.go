package driver

import (
	"bytes"
	"context"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/tierq/tierq/bench/process"
	"github.com/tierq/tierq/internal/wire"
)

// tierqServer is the daemon at its default settings. Each of tierq's APIs adds its clients to it.
type tierqServer struct {
	program string
	port    port
}

func newTierqServer(p Programs) (*tierqServer, error) {
	program, err := locate(p.Tierq, "run make build")
	return &tierqServer{program: program}, err
}

func (s *tierqServer) Start(ctx context.Context, group *process.Group, dir string) error {
	if err := pickPorts(&s.port); err != nil {
		return err
	}
	conn := s.connect()
	defer conn.Close()
	return group.Start(ctx, command(dir, s.program, "serve", "--data-dir", dir, "--listen", s.port.address()), func() error {
		return conn.call(ctx, http.MethodPut, "", wire.Settings{}, &wire.Empty{})
	})
}

func (s *tierqServer) Depth(ctx context.Context) (int64, error) {
	conn := s.connect()
	defer conn.Close()
	var stats wire.Stats
	err := conn.call(ctx, http.MethodGet, "/stats", nil, &stats)
	return stats.Ready + stats.InFlight + stats.Delayed, err
}

// jsonConn is one HTTP connection to the queue, with buffers that it reuses.
type jsonConn struct {
	client   http.Client
	queueURL string
	request  []byte
	reply    bytes.Buffer
}

func (s *tierqServer) connect() *jsonConn {
	return &jsonConn{
		client:   http.Client{Transport: &http.Transport{DisableCompression: true}, Timeout: callTimeout},
		queueURL: "http://" + s.port.address() + "/v1/queues/" + queueName,
	}
}

func (c *jsonConn) call(ctx context.Context, method, path string, in, out any) (err error) {
	c.request = c.request[:0]
	if in != nil {
		if c.request, err = (wire.JSON{}).Append(c.request, in); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.queueURL+path, bytes.NewReader(c.request))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", wire.JSON{}.ContentType())
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	c.reply.Reset()
	if _, err := c.reply.ReadFrom(response.Body); err != nil {
		return fmt.Errorf("%s %s: %w", method, request.URL, err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", method, request.URL, response.Status, c.reply.Bytes())
	}
	return json.Unmarshal(c.reply.Bytes(), out)
}

func (c *jsonConn) Close() error {
	c.client.CloseIdleConnections()
	return nil
}

// tierqJSON uses the native API as any language can: JSON over HTTP/1.1.
type tierqJSON struct{ *tierqServer }

func newTierqJSON(p Programs) (Driver, error) {
	server, err := newTierqServer(p)
	return tierqJSON{server}, err
}

func (d tierqJSON) Producer(context.Context) (Producer, error) {
	return &jsonProducer{jsonConn: d.connect()}, nil
}

func (d tierqJSON) Consumer(_ context.Context, batch int) (Consumer, error) {
	next := wire.ReceiveRequest{Max: &batch, Wait: new(wire.SecondsOf(pollWait))}
	return &jsonConsumer{jsonConn: d.connect(), next: next}, nil
}

type jsonProducer struct {
	*jsonConn
	batch wire.SendRequest
	sent  wire.SendReply
}

func (p *jsonProducer) Send(ctx context.Context, bodies [][]byte) error {
	texts := make([]string, len(bodies))
	p.batch.Messages = p.batch.Messages[:0]
	for i, body := range bodies {
		p.batch.Messages = append(p.batch.Messages, wire.Outgoing{Body: wire.JSON{}.Body(body, &texts[i])})
	}
	if err := p.call(ctx, http.MethodPost, "/messages", &p.batch, &p.sent); err != nil {
		return err
	}
	if len(p.sent.IDs) != len(bodies) {
		return fmt.Errorf("got %d ids for %d messages", len(p.sent.IDs), len(bodies))
	}
	return nil
}

// jsonConsumer lets each batch's receipts ride on the next receive.
type jsonConsumer struct {
	*jsonConn
	next wire.ReceiveRequest
}

// deliveries is what a consumer needs of wire.ReceiveReply.
type deliveries struct {
	Messages []struct {
		Receipt string `json:"receipt"`
		wire.Body
	} `json:"messages"`
	Failed []wire.Failure `json:"failed"`
}

func (c *jsonConsumer) Receive(ctx context.Context, visit func([]byte)) error {
	var got deliveries
	if err := c.call(ctx, http.MethodPost, "/receive", &c.next, &got); err != nil {
		return err
	}
	c.next.Ack = c.next.Ack[:0]
	for _, m := range got.Messages {
		body, err := m.Data()
		if err != nil {
			return err
		}
		visit(body)
		c.next.Ack = append(c.next.Ack, m.Receipt)
	}
	return refusedAcks(got.Failed)
}

func (c *jsonConsumer) Ack(ctx context.Context) error {
	if len(c.next.Ack) == 0 {
		return nil
	}
	var reply wire.ReceiptsReply
	if err := c.call(ctx, http.MethodPost, "/ack", wire.AckRequest{Receipts: c.next.Ack}, &reply); err != nil {
		return err
	}
	c.next.Ack = c.next.Ack[:0]
	return refusedAcks(reply.Failed)
}

func refusedAcks(failed []wire.Failure) error {
	if len(failed) > 0 {
		return fmt.Errorf("%d acknowledgements were refused, the first as %s", len(failed), failed[0].Code)
	}
	return nil
}
