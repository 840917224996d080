package etcd_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// BenchmarkNeighbour reports the longest that a neighbour takes to log in and read, on a server
// with default settings, while three batches at a time make new tenants.
func BenchmarkNeighbour(b *testing.B) {
	for _, v := range testenv.Versions(tenant.Etcd) {
		for auth, tenants := range map[tenant.Auth]int{tenant.Certificate: 1000, tenant.Password: 120} {
			b.Run(string(v)+"/"+string(auth), func(b *testing.B) {
				var longest time.Duration
				for b.Loop() {
					longest = max(longest, longestWait(b, v, auth, tenants))
				}
				b.ReportMetric(float64(longest.Milliseconds()), "ms-longest-wait")
			})
		}
	}
}

func longestWait(b *testing.B, v testenv.Version, auth tenant.Auth, tenants int) (longest time.Duration) {
	store := testenv.Private(b, v, testenv.Options{Durable: true}).Store("kv")
	store.ClientCA.CertFile = "unused" // making a certificate's user takes no certificate
	r := newRig(b, store)
	neighbour := r.tenant(user("app", tenant.ReadOnly))
	r.converge(neighbour)
	targets := make([]drivers.Target, tenants)
	for i := range targets {
		targets[i] = r.tenant(tenant.User{Name: "app", Access: tenant.ReadWrite, Auth: auth})
	}

	delivered := r.credential(neighbour.Logins[0].Name, keyOf(neighbour.Logins[0]))
	meanwhile(b, func(ctx context.Context) error {
		start := time.Now()
		c, err := dial(ctx, delivered)
		if err != nil {
			return err
		}
		defer c.Close()
		_, err = c.Read(ctx, neighbour.Container, "a")
		longest = max(longest, time.Since(start))
		return err
	}, func() {
		var batches errgroup.Group
		batches.SetLimit(3)
		for batch := range slices.Chunk(targets, 40) {
			batches.Go(func() error {
				_, err := r.apply(batch...)
				return err
			})
		}
		must(b, batches.Wait())
	})
	return longest
}
