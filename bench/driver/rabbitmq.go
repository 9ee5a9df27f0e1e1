package driver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tierq/tierq/bench/process"
)

const rabbitRemedy = "install micromamba (https://mamba.readthedocs.io), with which make bench fetches RabbitMQ 4 from conda-forge"

// rabbitQuorum is a quorum queue with a replica on every node. A confirm follows an fsync on most of them.
type rabbitQuorum struct {
	balancer
	program, epmd string
	nodes         int
}

func (d rabbitQuorum) newDriver(p Programs) (_ Driver, err error) {
	// The script in bin/ is a wrapper that would run it inside the installation.
	if d.program, err = locate(filepath.Join(p.RabbitMQ, "lib/rabbitmq/sbin/rabbitmq-server"), rabbitRemedy); err != nil {
		return nil, err
	}
	d.epmd, err = locate(filepath.Join(p.RabbitMQ, "bin/epmd"), rabbitRemedy)
	return &d, err
}

// Start runs Erlang's port mapper itself: the one Erlang would start listens everywhere and never exits.
func (d *rabbitQuorum) Start(ctx context.Context, group *process.Group, dir string) error {
	ports, err := freePorts(2*d.nodes + 1)
	if err != nil {
		return err
	}
	d.balancer = balancer{ports: ports[:d.nodes]}
	distribution, mapper := ports[d.nodes:], ports[2*d.nodes]
	err = errors.Join(
		os.WriteFile(filepath.Join(dir, ".erlang.cookie"), []byte(rand.Text()), 0o600), // or each node would race to make its own
		group.Start(ctx, command(dir, d.epmd, "-address", "127.0.0.1", "-port", mapper.String()), mapper.listening),
	)
	servers := make([]*exec.Cmd, d.nodes)
	for i := 0; i < d.nodes && err == nil; i++ {
		servers[i], err = d.command(dir, i, mapper, distribution[i])
	}
	if err != nil {
		return err
	}
	return group.StartNodes(ctx, servers, func() error { return d.createQueue(ctx) })
}

func rabbitName(node int) string { return fmt.Sprintf("bench%d@localhost", node) }

func (d *rabbitQuorum) command(dir string, node int, mapper, distribution port) (*exec.Cmd, error) {
	own := filepath.Join(dir, fmt.Sprint("node", node))
	text := fmt.Sprintf("listeners.tcp.1 = %s\ndistribution.listener.interface = 127.0.0.1\n", d.ports[node].address())
	if d.nodes > 1 {
		text += "cluster_formation.peer_discovery_backend = classic_config\n"
		for i := range d.nodes {
			text += fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s\n", i+1, rabbitName(i))
		}
	}
	server := command(dir, d.program)
	server.Env = append(server.Env,
		"PATH="+filepath.Dir(d.epmd)+":"+os.Getenv("PATH"),
		"LANG=C.UTF-8",
		"ERL_EPMD_ADDRESS=127.0.0.1",
		"ERL_EPMD_PORT="+mapper.String(),
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_NODENAME="+rabbitName(node),
		"RABBITMQ_DIST_PORT="+distribution.String(),
		"RABBITMQ_CONFIG_FILE="+own+".conf",
		"RABBITMQ_CONF_ENV_FILE="+filepath.Join(dir, "rabbitmq-env.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE="+own+".plugins",
		"RABBITMQ_MNESIA_BASE="+dir,
		"RABBITMQ_LOG_BASE="+dir,
		"RABBITMQ_LOGS=-",
	)
	if d.nodes > 1 { // by default every node would bind its schedulers to cores as if it had the machine to itself
		server.Env = append(server.Env, "RABBITMQ_SCHEDULER_BIND_TYPE=u")
	}
	return server, os.WriteFile(own+".conf", []byte(text), 0o600)
}

// createQueue waits for every node, since a new queue gets replicas only on those that have joined. A node listens once it has.
// Each other node must then know the queue, which shows that they form one cluster.
func (d *rabbitQuorum) createQueue(ctx context.Context) error {
	for _, p := range d.ports {
		if err := p.listening(); err != nil {
			return err
		}
	}
	_, err := d.Depth(ctx)
	for node := 1; node < d.nodes && err == nil; node++ {
		var c rabbitConn
		if c, err = d.connect(node); err == nil {
			_, err = c.channel.QueueDeclarePassive(queueName, true, false, false, false, nil)
			err = errors.Join(err, c.Close())
		}
	}
	return err
}

// Depth also creates the queue.
func (d *rabbitQuorum) Depth(context.Context) (int64, error) {
	c, err := d.connect(0)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	queue, err := c.channel.QueueDeclare(queueName, true, false, false, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum, "x-quorum-initial-group-size": d.nodes})
	return int64(queue.Messages), err
}

// rabbitConn is a connection with one channel.
type rabbitConn struct {
	*amqp.Connection
	channel *amqp.Channel
}

func (d *rabbitQuorum) connect(node int) (rabbitConn, error) {
	conn, err := amqp.Dial("amqp://" + d.ports[node].address())
	if err != nil {
		return rabbitConn{}, err
	}
	channel, err := conn.Channel()
	if err != nil {
		return rabbitConn{}, errors.Join(err, conn.Close())
	}
	return rabbitConn{conn, channel}, nil
}

// Close ends the channel first, which waits for the server to take its last acknowledgement.
func (c rabbitConn) Close() error {
	return errors.Join(c.channel.Close(), c.Connection.Close())
}

func (d *rabbitQuorum) Producer(context.Context) (Producer, error) {
	c, err := d.connect(d.nextProducer())
	if err != nil {
		return nil, err
	}
	return c, c.channel.Confirm(false)
}

func (d *rabbitQuorum) Consumer(_ context.Context, batch int) (Consumer, error) {
	c, err := d.connect(d.nextConsumer())
	if err != nil {
		return nil, err
	}
	return &rabbitConsumer{rabbitConn: c, batch: batch}, c.channel.Qos(prefetchBatches*batch, 0, false)
}

func (c rabbitConn) Send(ctx context.Context, bodies [][]byte) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	confirms := make([]*amqp.DeferredConfirmation, len(bodies))
	for i, body := range bodies {
		confirms[i], err = c.channel.PublishWithDeferredConfirm("", queueName, false, false,
			amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
		if err != nil {
			return err
		}
	}
	for _, confirm := range confirms {
		if taken, err := confirm.WaitContext(ctx); !taken {
			return errors.Join(errors.New("a message was not confirmed"), err)
		}
	}
	return nil
}

// rabbitConsumer acknowledges a batch with one frame.
type rabbitConsumer struct {
	rabbitConn
	batch   int
	pushed  <-chan amqp.Delivery
	held    int
	lastTag uint64
}

func (c *rabbitConsumer) Receive(ctx context.Context, visit func([]byte)) (err error) {
	if c.pushed == nil { // not sooner, or messages would flow before the clock starts
		if c.pushed, err = c.channel.Consume(queueName, "", false, false, false, false, nil); err != nil {
			return err
		}
	}
	return receivePushed(ctx, c.pushed, c.batch-c.held, func(m amqp.Delivery) {
		visit(m.Body)
		c.held, c.lastTag = c.held+1, m.DeliveryTag
	}, c.Ack)
}

func (c *rabbitConsumer) Ack(context.Context) error {
	if c.held == 0 {
		return nil
	}
	c.held = 0
	return c.channel.Ack(c.lastTag, true)
}
