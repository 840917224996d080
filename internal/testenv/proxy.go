package testenv

import (
	"bufio"
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
)

// Proxy is a TCP link that a test can watch, slow and break. In front of a Server it sees each
// request: an SQL statement (a string of several is one), or an etcd call. Through TLS, or in front
// of anything else, a request is whatever arrives at once. Its methods may run at once.
type Proxy struct {
	Address string

	kind     tenant.Kind
	listener net.Listener

	mu         sync.Mutex
	healed     *sync.Cond
	target     string
	links      map[*link]bool
	requests   []string
	roundTrips int
	waiting    int
	latency    time.Duration
	hung, down bool
	cut, begun *cut
}

// Moment says on which side of a request a cut falls.
type Moment string

// The moments.
const (
	Before Moment = "before" // the server never gets the request
	After  Moment = "after"  // the server has carried it out, and the reply is lost
)

type cut struct {
	moment Moment
	match  func(request string) bool
	done   chan struct{}
}

// NewProxy starts a proxy to any loopback address, which closes when the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	return testProxy(t, target, "")
}

// Proxy starts a proxy to the server's first member, which closes when the test ends.
func (s *Server) Proxy(t testing.TB) *Proxy {
	t.Helper()
	if s.options.TLS {
		return NewProxy(t, s.Address())
	}
	return testProxy(t, s.Address(), s.Version.Kind())
}

func testProxy(t testing.TB, target string, kind tenant.Kind) *Proxy {
	t.Helper()
	p, err := StartProxy(t.Context(), target, kind)
	must(t, err)
	t.Cleanup(p.Close)
	return p
}

// StartProxy is for a program that is not a test. With no kind it reads no protocol.
func StartProxy(ctx context.Context, target string, kind tenant.Kind) (*Proxy, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback(0))
	if err != nil {
		return nil, err
	}
	p := &Proxy{Address: listener.Addr().String(), kind: kind, listener: listener, target: target, links: map[*link]bool{}}
	p.healed = sync.NewCond(&p.mu)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p, nil
}

// Route returns the store with the admin's connections led through the proxy, and readable by it
// unless the store has TLS settings. Tenants are still given the server's own address.
func (p *Proxy) Route(store config.Store) config.Store {
	store.Addresses = []string{p.Address}
	if store.TLS == (config.TLS{}) {
		store.TLS.Mode = config.TLSDisable
	}
	return store
}

func (p *Proxy) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.healed.Broadcast()
}

// Requests returns the SQL text, or the etcd method's name, of each request since Reset.
func (p *Proxy) Requests() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// RoundTrips returns how often a client has waited for an answer since Reset, handshakes aside.
func (p *Proxy) RoundTrips() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.roundTrips
}

// Connections returns how many connections are open.
func (p *Proxy) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

// Waiting returns how many messages a Hang is holding back.
func (p *Proxy) Waiting() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiting
}

// Broken reports whether there has been a Break or a cut since Heal.
func (p *Proxy) Broken() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.down
}

// Reset forgets the requests and round trips so far.
func (p *Proxy) Reset() { p.change(func() { p.requests, p.roundTrips = nil, 0 }) }

// SetLatency adds a delay to every round trip.
func (p *Proxy) SetLatency(d time.Duration) { p.change(func() { p.latency = d }) }

// SetTarget sends new connections elsewhere, as after a failover. Open ones stay where they are.
func (p *Proxy) SetTarget(address string) { p.change(func() { p.target = address }) }

// Hang keeps connections open, and accepts new ones, but passes nothing on until Heal.
func (p *Proxy) Hang() { p.change(func() { p.hung = true }) }

// Break closes every connection, and each new one until Heal.
func (p *Proxy) Break() {
	p.change(func() {
		p.down, p.hung = true, false
		for l := range p.links {
			l.close()
		}
	})
}

// CutAt arranges a Break at the next request that matches, and returns a channel that is closed
// once that has happened. No other request gets through meanwhile. Calls of match never overlap,
// and must not use the proxy.
func (p *Proxy) CutAt(moment Moment, match func(request string) bool) <-chan struct{} {
	c := &cut{moment: moment, match: match, done: make(chan struct{})}
	p.change(func() { p.cut = c })
	return c.done
}

// Nth matches the nth request that it is asked about, counting from 1.
func Nth(n int) func(request string) bool {
	return func(string) bool {
		n--
		return n == 0
	}
}

// Heal ends a Hang or Break, and calls off a cut that has not begun. It waits for one that has,
// whose Break would otherwise come after it.
func (p *Proxy) Heal() {
	var begun *cut
	p.change(func() { begun, p.cut, p.begun = p.begun, nil, nil })
	if begun != nil {
		<-begun.done
	}
	p.change(func() { p.hung, p.down = false, false })
}

// Close ends the proxy.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Break()
}

// link is one client's connection, and the proxy's own to the server.
type link struct {
	client, server net.Conn
	wire           wire
	last           atomic.Pointer[message] // the request whose reply is to be lost
	answered       chan struct{}           // closed when the server has no more to say to it
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	server, err := new(net.Dialer).DialContext(context.Background(), "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	l := &link{client: client, server: server, wire: newWire(p.kind), answered: make(chan struct{})}
	var down bool
	p.change(func() { p.links[l], down = true, p.down })
	defer p.change(func() { delete(p.links, l) })
	if !down {
		go p.passReplies(l)
		p.passRequests(l)
	}
}

func (p *Proxy) passRequests(l *link) {
	in, out := bufio.NewReaderSize(l.client, 64<<10), bufio.NewWriterSize(l.server, 64<<10)
	for {
		m, err := l.wire.request(in)
		if err != nil {
			return
		}
		latency, c, ok := p.admit(m)
		if c != nil {
			p.cutAround(l, out, m, c)
		}
		if c != nil || !ok {
			return
		}
		_, _ = out.Write(m.bytes) // Flush reports the error
		if in.Buffered() == 0 {
			time.Sleep(latency)
			if out.Flush() != nil {
				return
			}
		}
	}
}

// admit waits out a hang and counts a message. It returns the cut that falls on it, if any.
func (p *Proxy) admit(m message) (latency time.Duration, c *cut, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.hung {
		p.waiting++
		p.healed.Wait()
		p.waiting--
	}
	if p.down {
		return 0, nil, false
	}
	if m.awaited {
		p.roundTrips++
	}
	if m.request != "" {
		p.requests = append(p.requests, m.request)
		if p.cut != nil && p.cut.match(m.request) {
			c, p.begun, p.cut, p.down = p.cut, p.cut, nil, true
		}
	}
	return p.latency, c, true
}

// cutAround lets the server finish all that it was sent, so that a test sees a settled state.
func (p *Proxy) cutAround(l *link, out *bufio.Writer, m message, c *cut) {
	defer close(c.done)
	defer p.Break()
	l.last.Store(&m)
	// The request may wait for a lock that another of the client's connections holds.
	p.change(func() {
		for other := range p.links {
			if other != l {
				other.close()
			}
		}
	})
	if c.moment == After {
		_, _ = out.Write(m.bytes)
	}
	_ = out.Flush()
	// An SQL server works through what it has before it sees the end of its input, and then hangs
	// up. A gRPC server would cancel the call instead, so there the proxy waits for the answer.
	if server, ok := l.server.(*net.TCPConn); ok && (m.stream == 0 || c.moment == Before) {
		_ = server.CloseWrite()
	}
	select {
	case <-l.answered:
	case <-time.After(patience):
	}
}

func (p *Proxy) passReplies(l *link) {
	defer close(l.answered)
	in := bufio.NewReaderSize(l.server, 64<<10)
	for {
		data, stream, err := l.wire.reply(in)
		if last := l.last.Load(); last != nil {
			if err != nil || stream != 0 && stream == last.stream {
				return
			}
			continue
		}
		p.admit(message{})
		if err == nil {
			_, err = l.client.Write(data)
		}
		if err != nil {
			l.close()
			return
		}
	}
}
