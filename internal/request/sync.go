package request

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
)

// lookEvery is how often a command looks for its result in the journal.
const lookEvery = 50 * time.Millisecond

// ErrNoDaemon says that no daemon is there to answer.
var ErrNoDaemon = errors.New("no daemon is running on this state directory; start one with `grantd run`, or use `grantd apply`")

// Sync makes the daemon fetch the source and sweep every store, and waits until it has.
func Sync(ctx context.Context, journal *state.Journal, stateDir string) (err error) {
	if err := needDaemon(stateDir); err != nil {
		return err
	}
	asked, err := journal.Ask(ctx, tenant.Request{Kind: tenant.Sync})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, journal.Commit(ctx, state.Update{Done: []int64{asked[0].ID}}))
		}
	}()
	return await(ctx, func() (bool, error) {
		if waiting, err := isWaiting(ctx, journal, asked[0]); err != nil || !waiting {
			return true, err
		}
		return false, needDaemon(stateDir)
	})
}

func needDaemon(stateDir string) error {
	holder, err := state.Holder(stateDir)
	if err == nil && holder == "" {
		return ErrNoDaemon
	}
	return err
}

func isWaiting(ctx context.Context, journal *state.Journal, request tenant.Request) (bool, error) {
	waiting, err := journal.Requests(ctx, request.ID-1)
	return slices.ContainsFunc(waiting, func(r tenant.Request) bool { return r.ID == request.ID }), err
}

// await calls done until it reports true or fails.
func await(ctx context.Context, done func() (bool, error)) error {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for {
		if finished, err := done(); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if finished || err != nil {
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}
