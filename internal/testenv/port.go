package testenv

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"testing"
)

var reservations sync.Map // port to net.PacketConn

// FreePort returns a loopback TCP port that stays free for this program until it ends.
func FreePort(t testing.TB) int {
	t.Helper()
	port, err := ReservePort()
	must(t, err)
	return port
}

// FreeAddress is FreePort as host:port.
func FreeAddress(t testing.TB) string {
	t.Helper()
	return loopback(FreePort(t))
}

// ReservePort is FreePort for a program that is not a test. The port lies below those that the
// kernel hands out, and holding the UDP port of the same number keeps other callers away from it,
// so that a stopped server finds it free again.
func ReservePort() (port int, err error) {
	var config net.ListenConfig
	for range 100 {
		port = 15000 + rand.IntN(15000)
		var reservation net.PacketConn
		if reservation, err = config.ListenPacket(context.Background(), "udp", loopback(port)); err != nil {
			continue
		}
		reservations.Store(port, reservation)
		var listener net.Listener
		if listener, err = config.Listen(context.Background(), "tcp", loopback(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// Listening returns nil if something accepts TCP connections at the address.
func Listening(ctx context.Context, address string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}
