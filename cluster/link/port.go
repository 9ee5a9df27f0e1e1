package link

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tierq/tierq/internal/await"
)

const (
	// maxSorting bounds the connections that are not yet known to be a client's or a node's, since no other limit counts them.
	maxSorting = 64
	// sortTimeout is how long a connection may stay silent before it is taken for a client's. A node speaks at once.
	sortTimeout = 500 * time.Millisecond
	// silenceTimeout ends a connection whose other end has vanished. The kernel would otherwise retry at ever longer intervals,
	// and stall it long after the network had mended.
	silenceTimeout = 5 * time.Second
)

// Port is a node's listener. It hands the other nodes' connections to their services, and accepts all the rest, untouched.
type Port struct {
	*inbox
	tcp net.Listener

	mu       sync.Mutex // guards the rest
	services map[Service]*inbox
	tls      *tls.Config
}

// Share starts to sort the connections of a TCP listener.
func Share(tcp net.Listener) *Port {
	p := &Port{inbox: newInbox(tcp.Addr(), make(chan net.Conn)), tcp: tcp, services: map[Service]*inbox{}}
	go p.acceptAll()
	return p
}

// Close stops listening. The connections that the services have stay open.
func (p *Port) Close() error { return errors.Join(p.inbox.Close(), p.tcp.Close()) }

// Borrow returns a listener of the clients' connections that can be closed without closing the Port.
func (p *Port) Borrow() net.Listener { return newInbox(p.addr, p.conns) }

// Listen returns the listener of a service, which replaces any earlier one.
func (p *Port) Listen(keys *Keys, service Service) net.Listener {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tls, p.services[service] = keys.serverConfig(), newInbox(p.addr, make(chan net.Conn))
	return p.services[service]
}

func (p *Port) acceptAll() {
	slots := make(chan struct{}, maxSorting)
	for {
		slots <- struct{}{}
		conn, err := p.tcp.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // such as too many open files
			await.Pause(context.Background(), 50*time.Millisecond, nil)
			<-slots
		default:
			go func() {
				defer func() { <-slots }()
				p.sort(conn)
			}()
		}
	}
}

func (p *Port) sort(raw net.Conn) {
	if !isFromNode(raw) {
		p.deliver(raw)
		return
	}
	tune(raw)
	p.mu.Lock()
	config := p.tls
	p.mu.Unlock()
	conn := tls.Server(raw, config)
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	if config == nil || conn.HandshakeContext(ctx) != nil {
		_ = raw.Close()
		return
	}
	p.mu.Lock()
	service := p.services[Service(strings.TrimSuffix(conn.ConnectionState().ServerName, domain))]
	p.mu.Unlock()
	if service == nil {
		_ = conn.Close()
		return
	}
	service.deliver(conn)
}

// isFromNode looks at a connection's first bytes, and leaves them unread. A node starts with a TLS handshake, and Go puts the
// server name near the start of that. A stranger who imitates it only fails the handshake.
func isFromNode(conn net.Conn) bool {
	const handshakeRecord = 0x16
	var start [512]byte
	n := 0
	_ = conn.SetReadDeadline(time.Now().Add(sortTimeout)) // a broken connection fails its next read too
	if raw := rawOf(conn); raw != nil {
		_ = raw.Read(func(fd uintptr) bool {
			var err error
			n, _, err = unix.Recvfrom(int(fd), start[:], unix.MSG_PEEK)
			return !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR)
		})
	}
	_ = conn.SetReadDeadline(time.Time{})
	return n > 0 && start[0] == handshakeRecord && bytes.Contains(start[:n], []byte(domain))
}

func rawOf(conn net.Conn) (raw syscall.RawConn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		raw, _ = tcp.SyscallConn() // it fails only on a connection that is closed
	}
	return raw
}

func tune(conn net.Conn) {
	if raw := rawOf(conn); raw != nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silenceTimeout.Milliseconds()))
		})
	}
}

// An inbox is a listener to which a Port delivers connections.
type inbox struct {
	addr   net.Addr
	conns  chan net.Conn
	closed context.Context
	close  context.CancelFunc
}

func newInbox(addr net.Addr, conns chan net.Conn) *inbox {
	i := &inbox{addr: addr, conns: conns}
	i.closed, i.close = context.WithCancel(context.Background())
	return i
}

func (i *inbox) deliver(conn net.Conn) {
	select {
	case i.conns <- conn:
	case <-i.closed.Done():
		_ = conn.Close()
	}
}

func (i *inbox) Accept() (net.Conn, error) {
	select {
	case conn := <-i.conns:
		return conn, nil
	case <-i.closed.Done():
		return nil, net.ErrClosed
	}
}

func (i *inbox) Addr() net.Addr { return i.addr }

func (i *inbox) Close() error {
	i.close()
	return nil
}
