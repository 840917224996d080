// Command grantd-demo shows grantd at work, and needs nothing but Go. It runs the real loop between
// a scratch Git repository and an embedded etcd, and removes both when it ends.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/grantd/grantd/internal/report"
)

func main() {
	keep := flag.Bool("keep", false, "keep running afterwards, so that you can commit tenants of your own")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	// With SIGPIPE caught, `grantd-demo | head` cleans up too.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, os.Stdout, *keep)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "grantd-demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, keep bool) (err error) {
	dir, err := os.MkdirTemp("", "grantd-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	store, err := startStore(ctx, dir)
	if err != nil {
		return fmt.Errorf("start etcd: %w", err)
	}
	defer store.close()

	repo, err := newRepository(dir)
	if err != nil {
		return fmt.Errorf("make a Git repository: %w", err)
	}

	daemon, err := startDaemon(ctx, dir, store, repo)
	if err != nil {
		return fmt.Errorf("start grantd: %w", err)
	}
	defer func() { err = errors.Join(err, daemon.stop()) }()

	t := &tour{Printer: report.NewPrinter(out), dir: dir, store: store, repo: repo, daemon: daemon}
	return t.give(ctx, keep)
}
