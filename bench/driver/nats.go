package driver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tierq/tierq/bench/process"
)

// natsSync is JetStream's setting for when it syncs.
type natsSync string

const (
	natsSyncAlways  natsSync = "sync_interval: always"
	natsSyncDefault natsSync = "" // every two minutes, so a power cut loses confirmed messages
)

// natsRetry is how long a call may take at start. A cluster that has no leader yet does not answer.
const natsRetry = 2 * time.Second

// natsJetStream is a work-queue stream in files, with one durable pull consumer. Both have a replica on every node.
type natsJetStream struct {
	balancer
	program string
	sync    natsSync
	nodes   int
}

func (d natsJetStream) newDriver(p Programs) (_ Driver, err error) {
	d.program, err = locate(p.NATS, "make bench builds it")
	return &d, err
}

func (d *natsJetStream) Start(ctx context.Context, group *process.Group, dir string) error {
	ports, err := freePorts(2 * d.nodes)
	if err != nil {
		return err
	}
	d.balancer = balancer{ports: ports[:d.nodes]}
	var routes string
	for _, route := range ports[d.nodes:] {
		routes += strconv.Quote("nats://"+route.address()) + "\n"
	}
	var servers []*exec.Cmd
	for i, clients := range d.ports {
		name := fmt.Sprint("node", i)
		text := fmt.Sprintf("server_name: %s\nlisten: %q\njetstream {\nstore_dir: %q\n%s\n}\n", name, clients.address(), filepath.Join(dir, name), d.sync)
		if d.nodes > 1 {
			text += fmt.Sprintf("cluster {\nname: bench\nlisten: %q\nroutes: [\n%s]\n}\n", ports[d.nodes+i].address(), routes)
		}
		settings := filepath.Join(dir, name+".conf")
		if err := os.WriteFile(settings, []byte(text), 0o600); err != nil {
			return err
		}
		servers = append(servers, command(dir, d.program, "--config", settings))
	}
	return group.StartNodes(ctx, servers, func() error { return d.createQueue(ctx) })
}

func (d *natsJetStream) createQueue(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, natsRetry)
	defer cancel()
	c, err := d.connect(0)
	if err != nil {
		return err
	}
	defer c.Close()
	stream, err := c.CreateStream(ctx, jetstream.StreamConfig{
		Name: queueName, Retention: jetstream.WorkQueuePolicy, Storage: jetstream.FileStorage, Replicas: d.nodes,
	})
	if err != nil {
		return err
	}
	// The default cap of 1,000 unacknowledged messages would starve the consumers' prefetch.
	_, err = stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: queueName, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: -1, MaxWaiting: 1 << 16,
	})
	return err
}

func (d *natsJetStream) Depth(ctx context.Context) (int64, error) {
	c, err := d.connect(0)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	stream, err := c.Stream(ctx, queueName)
	if err != nil {
		return 0, err
	}
	return int64(stream.CachedInfo().State.Msgs), nil
}

type natsConn struct{ jetstream.JetStream }

func (d *natsJetStream) connect(node int) (natsConn, error) {
	conn, err := nats.Connect("nats://"+d.ports[node].address(), nats.NoReconnect())
	if err != nil {
		return natsConn{}, err
	}
	stream, err := jetstream.New(conn, jetstream.WithDefaultTimeout(callTimeout))
	return natsConn{stream}, err
}

func (c natsConn) Close() error {
	c.Conn().Close()
	return nil
}

func (d *natsJetStream) Producer(context.Context) (Producer, error) {
	return d.connect(d.nextProducer())
}

func (d *natsJetStream) Consumer(ctx context.Context, batch int) (Consumer, error) {
	c, err := d.connect(d.nextConsumer())
	if err != nil {
		return nil, err
	}
	source, err := c.Consumer(ctx, queueName, queueName)
	return &natsConsumer{natsConn: c, source: source, batch: batch, closed: make(chan struct{})}, err
}

func (c natsConn) Send(ctx context.Context, bodies [][]byte) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	confirms := make([]jetstream.PubAckFuture, len(bodies))
	for i, body := range bodies {
		if confirms[i], err = c.PublishAsync(queueName, body); err != nil {
			return err
		}
	}
	for _, confirm := range confirms {
		select {
		case <-confirm.Ok():
		case err := <-confirm.Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// natsConsumer pulls continuously. A work queue wants an acknowledgement for each
// message; it waits for the reply to only the last of a batch.
type natsConsumer struct {
	natsConn
	source  jetstream.Consumer
	batch   int
	pulling jetstream.ConsumeContext
	pushed  chan jetstream.Msg
	closed  chan struct{}
	held    []jetstream.Msg
}

func (c *natsConsumer) Receive(ctx context.Context, visit func([]byte)) error {
	if c.pulling == nil { // not sooner, or messages would flow before the clock starts
		if err := c.pull(); err != nil {
			return err
		}
	}
	return receivePushed(ctx, c.pushed, c.batch-len(c.held), func(m jetstream.Msg) {
		visit(m.Data())
		c.held = append(c.held, m)
	}, c.Ack)
}

func (c *natsConsumer) pull() (err error) {
	c.pushed = make(chan jetstream.Msg, c.batch)
	c.pulling, err = c.source.Consume(func(m jetstream.Msg) {
		select {
		case c.pushed <- m:
		case <-c.closed:
		}
	}, jetstream.PullMaxMessages(prefetchBatches*c.batch))
	return err
}

func (c *natsConsumer) Ack(ctx context.Context) error {
	if len(c.held) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var err error
	last := len(c.held) - 1
	for _, m := range c.held[:last] {
		err = errors.Join(err, m.Ack())
	}
	err = errors.Join(err, c.held[last].DoubleAck(ctx))
	c.held = c.held[:0]
	return err
}

func (c *natsConsumer) Close() error {
	close(c.closed)
	if c.pulling != nil {
		c.pulling.Stop()
	}
	return c.natsConn.Close()
}
