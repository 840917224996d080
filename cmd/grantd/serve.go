package main

import (
	"context"
	"sync"

	"github.com/grantd/grantd/sync/loop"
)

// serve binds the config's listeners, and serves them as tasks until the context ends.
func (d *daemon) serve(_ context.Context, _ *sync.WaitGroup, _ *loop.Loop) error { return nil }
