package etcd

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/grantd/grantd/drivers"
)

// lookAfresh calls use with the whole auth store as it is now.
func (s *session) lookAfresh(ctx context.Context, use func(*authStore)) error {
	s.cache.startSweep()
	return s.cache.look(ctx, nil, use)
}

// Access implements drivers.Auditor. A permission that goes beyond the tenant's prefix is shown by
// its part within.
func (s *session) Access(ctx context.Context, target drivers.Target) ([]drivers.Reach, error) {
	prefix := target.Container.Prefix
	var reaches []drivers.Reach
	s.cache.startSweep()
	err := s.cache.look(ctx, []drivers.Target{target}, func(auth *authStore) {
		for _, p := range append(auth.reaching(prefix), permission{root, prefixSpan(prefix), readWrite}) {
			path := "member of " + p.role
			if p.role == root {
				path = "superuser"
			} else if !p.span.within(prefix) {
				path += fmt.Sprintf(", which has %s", p.span)
			}
			for _, login := range auth.holders.get(p.role) {
				for _, a := range p.access.each() {
					reaches = append(reaches, drivers.Reach{
						Login: login, Object: p.span.clip(prefix).object(), Privilege: a.String(), Path: path, Holder: p.role,
					})
				}
			}
		}
	})
	slices.SortStableFunc(reaches, func(a, b drivers.Reach) int { return cmp.Compare(a.Login, b.Login) })
	return reaches, err
}
