package driver

import (
	"cmp"
	"context"
	"net/http"
	"os/exec"

	"github.com/tierq/tierq/bench/process"
	"github.com/tierq/tierq/internal/wire"
)

// Tierq is a Driver of tierq, for the workloads that need more than a plain queue.
type Tierq interface {
	Driver
	// Configure applies to every later Start.
	Configure(Setup)
	// Connect returns a connection to a queue. An empty name is the driver's own queue, and
	// an empty token the operator's, if there is one.
	Connect(queue, token string) *Conn
	// URL is that of the latest Start.
	URL() string
}

// Setup holds the settings that differ from tierq's defaults.
type Setup struct {
	Memory    string // as for --memory
	RootToken string
	Nodes     int // those of a cluster; zero: Replicas
}

// tierqServer is the daemon, with clients that use the native API as any language can: JSON over HTTP/1.1.
// The drivers for tierq's other APIs embed it, and replace its clients.
type tierqServer struct {
	program string
	redis   string
	flags   []string
	port    port
	setup   Setup
	// subscription, if set, is consumed in place of the queue.
	subscription string
}

// onTierq returns the New function of a System whose driver is built around a tierqServer.
func onTierq(build func(*tierqServer) Driver) func(Programs) (Driver, error) {
	return func(p Programs) (Driver, error) {
		s, err := newTierqServer(p)
		return build(s), err
	}
}

func newTierqServer(p Programs) (*tierqServer, error) {
	program, err := locate(p.Tierq, "run make build")
	s := &tierqServer{program: program}
	if err == nil && p.Redis != "" {
		s.redis, err = locate(p.Redis, redisRemedy)
	}
	return s, err
}

func (s *tierqServer) Configure(setup Setup) { s.setup = setup }

func (s *tierqServer) Start(ctx context.Context, group *process.Group, dir string) error {
	if err := pickPorts(&s.port); err != nil {
		return err
	}
	conn := s.connect()
	defer conn.Close()
	return group.Start(ctx, s.command(dir), func() error { return conn.Create(ctx, wire.Settings{}) })
}

func (s *tierqServer) command(dir string) *exec.Cmd {
	server := command(dir, s.program, "serve", "--data-dir", dir, "--listen", s.port.address())
	server.Args = append(server.Args, s.flags...)
	if s.redis != "" {
		server.Args = append(server.Args, "--redis-program", s.redis)
	}
	if s.setup.Memory != "" {
		server.Args = append(server.Args, "--memory", s.setup.Memory)
	}
	if s.setup.RootToken != "" {
		server.Env = append(server.Env, "TIERQ_ROOT_TOKEN="+s.setup.RootToken)
	}
	return server
}

func (s *tierqServer) Depth(ctx context.Context) (int64, error) {
	conn := s.connect()
	defer conn.Close()
	return conn.Depth(ctx)
}

func (s *tierqServer) URL() string { return "http://" + s.port.address() }

func (s *tierqServer) connect() *Conn { return s.Connect("", "") }

func (s *tierqServer) Connect(queue, token string) *Conn {
	queue, token = cmp.Or(queue, s.queue()), cmp.Or(token, s.setup.RootToken)
	header := http.Header{"Content-Type": {wire.JSON{}.ContentType()}}
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	return &Conn{httpConn: newHTTPConn(s.port, header), Queue: queue}
}

func (s *tierqServer) Producer(context.Context) (Producer, error) { return s.connect(), nil }

func (s *tierqServer) Consumer(_ context.Context, batch int) (Consumer, error) {
	return s.connect().Taking(batch), nil
}
