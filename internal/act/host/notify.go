package host

import (
	"context"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

// NotifyReady tells systemd that the daemon has started, or has finished a reload, successful or not.
// Like the other notifications it does nothing outside a Type=notify unit.
func NotifyReady() { notify(daemon.SdNotifyReady) }

// NotifyReloading tells systemd that a reload has begun. [NotifyReady] must follow.
func NotifyReloading() { notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec()) }

// NotifyStopping tells systemd that the daemon is shutting down.
func NotifyStopping() { notify(daemon.SdNotifyStopping) }

// FeedWatchdog keeps systemd's watchdog quiet for as long as alive returns nil, and otherwise shows its error in
// `systemctl status`. It returns when ctx ends, or at once if the unit has no WatchdogSec.
func FeedWatchdog(ctx context.Context, alive func() error) {
	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil || limit == 0 {
		return
	}
	feed(ctx, limit/4, alive, notify)
}

func feed(ctx context.Context, period time.Duration, alive func() error, send func(string)) {
	for {
		if err := alive(); err != nil {
			// A line break would start another assignment.
			send("STATUS=Stalled: " + strings.Join(strings.Fields(err.Error()), " "))
		} else {
			send(daemon.SdNotifyWatchdog + "\nSTATUS=Watching")
		}
		if !loop.Sleep(ctx, period) {
			return
		}
	}
}

// notify drops errors: systemd acts on a message that does not arrive, and says so in the journal.
func notify(state string) { _, _ = daemon.SdNotify(false, state) }
