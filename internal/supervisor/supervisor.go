// Package supervisor tells systemd how the daemon is doing. Outside systemd it does nothing.
package supervisor

import (
	"context"
	"log/slog"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// notify has no error to act on: systemd itself deals with a service that it does not hear from.
func notify(state string) { _, _ = daemon.SdNotify(false, state) }

// Ready says that the daemon has started, or has finished a reload.
func Ready() { notify(daemon.SdNotifyReady) }

// Reloading says that a reload has begun.
func Reloading() { notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec()) }

// Stopping says that the daemon is shutting down.
func Stopping() { notify(daemon.SdNotifyStopping) }

// Watchdog feeds systemd's watchdog for as long as healthy passes, until its context ends.
func Watchdog(ctx context.Context, healthy func() error, log *slog.Logger) {
	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		log.Warn("systemd's watchdog settings cannot be read", "error", err)
	}
	if limit <= 0 {
		return
	}
	ticker := time.NewTicker(limit / 3)
	defer ticker.Stop()
	for {
		if err := healthy(); err != nil {
			log.Error("the daemon is stuck, and no longer feeds the watchdog", "error", err)
		} else {
			notify(daemon.SdNotifyWatchdog)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
