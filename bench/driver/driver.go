// Package driver starts each queue server on loopback and talks to it as its own manual advises.
//
// Invariant: Send returns only once the server has confirmed every message, and no
// setting makes a server less durable than the driver's name says.
package driver

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/tierq/tierq/bench/process"
)

const (
	queueName = "bench"
	// pollWait is how long Receive waits for a first message.
	pollWait = 250 * time.Millisecond
	// callTimeout bounds any one call, so that a stuck server fails its run.
	callTimeout = 2 * time.Minute
)

// Replicas is how many copies of a message every cluster keeps.
const Replicas = 3

// Driver is one server with one queue, and one way to use it.
type Driver interface {
	// Start runs the server in group with its data in dir, and returns once the queue
	// exists. After the group is killed, Start on the same dir brings the queue back.
	Start(ctx context.Context, group *process.Group, dir string) error
	Producer(ctx context.Context) (Producer, error)
	// Consumer returns one that takes up to batch messages at a time.
	Consumer(ctx context.Context, batch int) (Consumer, error)
	// Depth counts unacknowledged messages. It is exact while no consumer is open.
	Depth(ctx context.Context) (int64, error)
}

// Producer sends from one goroutine.
type Producer interface {
	// Send returns once all of bodies are confirmed, and keeps no reference to them.
	Send(ctx context.Context, bodies [][]byte) error
	Close() error
}

// Consumer receives on one goroutine.
type Consumer interface {
	// Receive lends the next bodies to visit, or none after a short wait. It acknowledges
	// earlier ones as it suits the protocol, and all of them if it finds nothing.
	Receive(ctx context.Context, visit func(body []byte)) error
	// Ack acknowledges whatever Receive has not.
	Ack(ctx context.Context) error
	Close() error
}

// AckingSeparately has c acknowledge what each Receive brings in a call of its own. A server that
// pushes its messages has no receive that could carry acknowledgements, so its consumer is returned as it is.
func AckingSeparately(c Consumer) Consumer {
	switch c.(type) {
	case *rabbitConsumer, *natsConsumer:
		return c
	}
	return separateAcks{c}
}

type separateAcks struct{ Consumer }

func (c separateAcks) Receive(ctx context.Context, visit func([]byte)) error {
	if err := c.Consumer.Receive(ctx, visit); err != nil {
		return err
	}
	return c.Ack(ctx)
}

// Programs says where the servers are: each is a path, or a name to look up in PATH.
type Programs struct {
	Tierq, NATS   string
	Redis         string // the peer, and tierq's own; if it is empty, tierq finds one
	ClusterScript string // scripts/cluster, which runs an S3 server
	RabbitMQ      string // the folder of a conda-forge installation
}

// System is a named way to make a Driver. New fails if the server is not installed.
type System struct {
	Name string
	New  func(Programs) (Driver, error)
}

// Systems lists every driver, tierq's first.
var Systems = []System{
	{"tierq-go", onTierq(func(s *tierqServer) Driver { return &tierqGo{tierqServer: s} })},
	{"tierq-json", onTierq(func(s *tierqServer) Driver { return s })},
	{"tierq-sqs", onTierq(func(s *tierqServer) Driver { return tierqSQS{s} })},
	{"tierq-sdk", onTierq(func(s *tierqServer) Driver { return &tierqSDK{tierqServer: s} })},
	{"tierq-encrypted", onTierq(func(s *tierqServer) Driver {
		s.flags = []string{"--encrypt=true"}
		return &tierqGo{tierqServer: s}
	})},
	{"tierq-cluster", tierqCluster{}.newDriver},
	{"tierq-partitioned", tierqCluster{isPartitioned: true}.newDriver},
	{"redis", newRedisStreams},
	{"rabbitmq", rabbitQuorum{nodes: 1}.newDriver},
	{"rabbitmq-cluster", rabbitQuorum{nodes: Replicas}.newDriver},
	{"nats-synced", natsJetStream{nodes: 1, sync: natsSyncAlways}.newDriver},
	{"nats-cluster", natsJetStream{nodes: Replicas, sync: natsSyncAlways}.newDriver},
	{"nats-unsynced", natsJetStream{nodes: 1, sync: natsSyncDefault}.newDriver},
}

// locate returns the absolute path of program, or an error that ends with the remedy.
func locate(program, remedy string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, remedy)
	}
	return filepath.Abs(path)
}

// command runs program in dir, with none of the caller's variables that could change its settings.
func command(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH"), "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}
	return cmd
}

// port is a TCP port on loopback.
type port int

func (p port) String() string  { return strconv.Itoa(int(p)) }
func (p port) address() string { return "127.0.0.1:" + p.String() }

// listening fails if nothing accepts connections on p.
func (p port) listening() error {
	conn, err := net.Dial("tcp", p.address())
	if err != nil {
		return err
	}
	return conn.Close()
}

// pickPorts sets each of ports to a different free one.
func pickPorts(ports ...*port) error {
	for _, p := range ports {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return fmt.Errorf("find a free port: %w", err)
		}
		defer listener.Close()
		*p = port(listener.Addr().(*net.TCPAddr).Port)
	}
	return nil
}

// freePorts returns count different free ports.
func freePorts(count int) ([]port, error) {
	ports, each := make([]port, count), make([]*port, count)
	for i := range ports {
		each[i] = &ports[i]
	}
	return ports, pickPorts(each...)
}

// balancer spreads producers over a server's nodes in turn, and consumers likewise, as a load balancer would.
type balancer struct {
	ports                []port // where each node takes clients
	producers, consumers int
}

func (b *balancer) nextProducer() int {
	b.producers++
	return (b.producers - 1) % len(b.ports)
}

func (b *balancer) nextConsumer() int {
	b.consumers++
	return (b.consumers - 1) % len(b.ports)
}
