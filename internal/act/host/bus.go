package host

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
)

// busTimeout bounds a call to systemd, which queues a job and answers without waiting for it.
const busTimeout = 5 * time.Second

// bus is the connection to systemd, made when first needed and again after it breaks. It goes to the system bus,
// or to DBUS_SYSTEM_BUS_ADDRESS if that is set, and never anywhere else.
type bus struct {
	mu     sync.Mutex
	conn   *dbus.Conn
	hangUp context.CancelFunc
}

func (b *bus) connect() (*dbus.Conn, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.conn != nil && b.conn.Connected() {
		return b.conn, nil
	}
	b.closeLocked()
	// The connection lives as long as this context, so only the handshake is timed.
	ctx, hangUp := context.WithCancel(context.Background())
	defer time.AfterFunc(busTimeout, hangUp).Stop()
	conn, err := dbus.NewSystemConnectionContext(ctx)
	if err != nil {
		hangUp()
		return nil, fmt.Errorf("reach systemd over the system D-Bus (is dbus running?): %w", err)
	}
	b.conn, b.hangUp = conn, hangUp
	return conn, nil
}

func (b *bus) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closeLocked()
}

func (b *bus) closeLocked() {
	if b.conn != nil {
		b.conn.Close()
		b.hangUp()
		b.conn = nil
	}
}

func (b *bus) call(ctx context.Context, do func(context.Context, *dbus.Conn) error) error {
	conn, err := b.connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, busTimeout)
	defer cancel()
	return do(ctx, conn)
}

func (b *bus) status(ctx context.Context, name string) (policy.Unit, error) {
	var s policy.Unit
	err := b.call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		units, err := conn.ListUnitsByNamesContext(ctx, []string{name})
		if err != nil {
			return fmt.Errorf("ask systemd about %s: %w", name, err)
		}
		if len(units) != 1 {
			return fmt.Errorf("systemd does not take %q for the name of a unit", name)
		}
		s = policy.Unit{Load: units[0].LoadState, Active: units[0].ActiveState, Sub: units[0].SubState, Job: units[0].JobType}
		if !s.Crashed() || !strings.HasSuffix(name, ".service") {
			return nil
		}
		result, err := conn.GetServicePropertyContext(ctx, name, "Result")
		if err != nil {
			return fmt.Errorf("ask systemd why %s failed: %w", name, err)
		}
		s.Result, _ = result.Value.Value().(string)
		return nil
	})
	return s, err
}

// jobFunc is a method of [dbus.Conn] that queues a job.
type jobFunc func(conn *dbus.Conn, ctx context.Context, name, mode string, done chan<- string) (int, error)

// queue succeeds once systemd has accepted the job, which says nothing of how it will end.
func (b *bus) queue(ctx context.Context, job jobFunc, name string) error {
	return b.call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		_, err := job(conn, ctx, name, "replace", nil)
		return err
	})
}

// queueStart first clears the unit's start limit, which would otherwise turn a restart into a stop and keep a unit
// that crash-looped through the outage down after it.
func (b *bus) queueStart(ctx context.Context, job jobFunc, name string) error {
	// This fails for a stopped unit that systemd has unloaded, limit and all. Other faults fail the job as well.
	_ = b.call(ctx, func(ctx context.Context, conn *dbus.Conn) error { return conn.ResetFailedUnitContext(ctx, name) })
	return b.queue(ctx, job, name)
}

// activeSince returns when a unit last became active, or zero if systemd does not say.
func (b *bus) activeSince(ctx context.Context, name string) time.Time {
	micros, _ := unitProperty[uint64](ctx, b, name, "ActiveEnterTimestamp")
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(micros))
}

// unitProperty returns the zero value for a property that is no T.
func unitProperty[T bool | uint64](ctx context.Context, b *bus, unit, name string) (value T, err error) {
	err = b.call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		property, err := conn.GetUnitPropertyContext(ctx, unit, name)
		if err == nil {
			value, _ = property.Value.Value().(T)
		}
		return err
	})
	return value, err
}
