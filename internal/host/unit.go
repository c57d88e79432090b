package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"

	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/restarter"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

const (
	// settleTime is how long a started unit is watched: systemd calls a simple service active before it has run.
	settleTime = 500 * time.Millisecond
	// startTimeout is how long a release watches a slow start. After it, only the scaler waits for the unit.
	startTimeout = 5 * time.Second
	// restartTimeout outlasts systemd's default limits for a stop and then a start.
	restartTimeout = 200 * time.Second
	unitPoll       = 100 * time.Millisecond
)

var errHeld = errors.New("it is held")

type unit struct {
	host *Host
	name string
}

// Unit returns a systemd unit, whose name includes its type.
func (h *Host) Unit(name string) Subject { return &unit{host: h, name: name} }

func (u *unit) String() string { return "unit " + u.name }

func (u *unit) key() key { return key{kindUnit, u.name} }

// unitState is a unit as it was when looked at.
type unitState struct {
	*unit
	record record
	marked bool
	status unitStatus
}

func (u *unit) look(ctx context.Context) (unitState, error) {
	r, err := u.host.read(u.key())
	// Only the record tells our stop from the owner's. Without it, starting the unit is for a person to decide.
	presumed := errors.Is(err, errDamaged) && u.host.byOperator
	if err != nil && !presumed {
		return unitState{}, err
	}
	status, err := u.host.bus.status(ctx, u.name)
	return unitState{unit: u, record: r, marked: r.Hold != nil || presumed, status: status}, err
}

func (u *unit) Look(ctx context.Context) ([]scaler.Object, error) {
	s, err := u.look(ctx)
	if err != nil || s.status.missing() && !s.marked {
		return nil, err
	}
	return []scaler.Object{s}, nil
}

func (u *unit) Check(ctx context.Context) error {
	if _, err := u.look(ctx); err != nil {
		return err
	}
	refuses, err := unitProperty[bool](ctx, &u.host.bus, u.name, "RefuseManualStop")
	if refuses {
		return fmt.Errorf("%s sets RefuseManualStop, so it can be neither held nor restarted", u.name)
	}
	return cmp.Or(err, u.host.CheckStateDir(ctx))
}

func (s unitState) Facts() scaler.Facts {
	f := scaler.Facts{
		Marked: s.marked,
		Down:   s.status.down(), Stopped: s.status.stopped(), Ready: s.status.ready(),
		Hold: s.record.Hold, Override: s.record.Override,
	}
	if f.Down && !f.Stopped {
		f.Running = "systemd says that it is " + s.status.String()
	}
	return f
}

// change runs do under the lock, unless the unit has been started or stopped, or its record changed, since s was read.
func (s unitState) change(ctx context.Context, do func() error) error {
	return s.host.locked(ctx, func() error {
		now, err := s.look(ctx)
		if err != nil {
			return err
		}
		if !now.record.equal(s.record) || now.status.down() != s.status.down() {
			return scaler.ErrChanged
		}
		return do()
	})
}

func (s unitState) Hold(ctx context.Context, hold scaler.Hold) error {
	return s.change(ctx, func() error {
		if err := s.host.write(s.key(), record{Hold: &hold}); err != nil || s.status.down() {
			return err
		}
		err := s.host.bus.queue(ctx, (*dbus.Conn).StopUnitContext, s.name)
		if _, refused := errors.AsType[godbus.Error](err); refused {
			// Had the answer been lost instead, the unit might be stopping and would need its record.
			err = errors.Join(err, s.host.write(s.key(), s.record))
		}
		if err != nil {
			return fmt.Errorf("stop %s: %w", s.name, err)
		}
		return nil
	})
}

// Release keeps the record of a unit that fails to start, so that it is reported and tried again.
func (s unitState) Release(ctx context.Context, override *scaler.Override) error {
	// Masking or removing a held unit is how its owner keeps it stopped.
	if !s.marked || !s.status.down() || s.status.load == "masked" || s.status.load == "not-found" {
		return s.change(ctx, func() error { return s.host.writeOrKeep(s.key(), record{Override: override}) })
	}
	err := s.change(ctx, func() error {
		if override != nil || s.record.Override != nil {
			if err := s.host.writeOrKeep(s.key(), record{Hold: s.record.Hold, Override: override}); err != nil {
				return err
			}
		}
		return s.host.bus.queueStart(ctx, (*dbus.Conn).StartUnitContext, s.name)
	})
	if err != nil {
		return fmt.Errorf("start %s: %w", s.name, err)
	}
	return cmp.Or(s.dropHoldOnceRunning(ctx), s.host.unsavedRelease(s.key()))
}

func (s unitState) dropHoldOnceRunning(ctx context.Context) error {
	if err := s.settle(ctx, startTimeout); err != nil {
		return err
	}
	return s.host.locked(ctx, func() error {
		now, err := s.look(ctx)
		switch {
		case err != nil:
			return err
		case now.record.Hold != nil && !reflect.DeepEqual(now.record.Hold, s.record.Hold):
			return nil // the daemon has held it anew, beside a `release` that left no override
		case now.status.down(), now.status.crashed():
			return s.notRunning(now.status)
		}
		return s.host.writeOrKeep(s.key(), record{Override: now.record.Override})
	})
}

// Forget is how a release ends if the unit was found running, so one that is only between two crashes keeps its record.
func (s unitState) Forget(ctx context.Context) error {
	if s.marked && !s.status.down() && s.record.Override == nil {
		return s.dropHoldOnceRunning(ctx)
	}
	return s.change(ctx, func() error { return s.host.writeOrKeep(s.key(), record{}) })
}

func (u *unit) notRunning(status unitStatus) error {
	return fmt.Errorf("%s was started but is %s: see journalctl -u %s", u.name, status, u.name)
}

func (u *unit) Candidates(ctx context.Context) ([]restarter.Candidate, error) {
	s, err := u.look(ctx)
	if err != nil {
		return nil, err
	}
	if s.status.missing() {
		return nil, restarter.ErrMissing
	}
	var outcome string
	c := restarter.Candidate{Name: u.String(), ID: u.name, Group: u.String(), Outcome: func() string { return outcome }}
	c.Restart = func(ctx context.Context) (err error) {
		outcome, err = u.restart(ctx)
		return err
	}
	if s.status.ready() {
		c.Started = u.host.bus.activeSince(ctx, u.name)
	}
	if err := s.restartable(); err != nil {
		c.Refusal = err.Error()
	}
	return []restarter.Candidate{c}, nil
}

// restartable allows a unit that runs or has crashed, and none that somebody stopped.
func (s unitState) restartable() error {
	switch {
	case s.marked:
		return errHeld
	case s.status.load == "masked":
		return errors.New("it is masked")
	case !s.status.down():
		return nil
	case s.status.failed() && s.status.result != "timeout": // a timeout is how stopping a wedged process ends
		return nil
	}
	return fmt.Errorf("it is %s, and what its owner stopped stays stopped", s.status)
}

// restart says what was seen if that is less than a restart.
func (u *unit) restart(ctx context.Context) (outcome string, err error) {
	err = u.host.locked(ctx, func() error {
		s, err := u.look(ctx)
		if err != nil {
			return err
		}
		if err := s.restartable(); err != nil {
			return err
		}
		if s.status.crashed() {
			return u.host.bus.queueStart(ctx, (*dbus.Conn).RestartUnitContext, u.name)
		}
		// Unlike a plain restart, this does not undo a stop that came after we looked.
		return u.host.bus.queueStart(ctx, (*dbus.Conn).TryRestartUnitContext, u.name)
	})
	if err != nil {
		return "", fmt.Errorf("restart %s: %w", u.name, err)
	}
	var now unitState
	if err = u.settle(ctx, restartTimeout); err == nil {
		now, err = u.look(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return fmt.Sprintf("told systemd to restart %s (we stopped before it had)", u), nil
	case err != nil:
		return "", err
	case now.status.ready():
		return "", nil
	case now.marked:
		return fmt.Sprintf("told systemd to restart %s (a hold took over)", u), nil
	}
	return "", u.notRunning(now.status)
}

// settle waits until the unit has stayed up for settleTime, or has stopped or crashed, or the limit has passed.
func (u *unit) settle(ctx context.Context, limit time.Duration) error {
	began := time.Now()
	for lastUnready := began; time.Since(began) < limit; {
		status, err := u.host.bus.status(ctx, u.name)
		switch {
		case err != nil:
			return err
		case status.stopped(), status.crashed() && status.job == "":
			return nil
		case !status.ready():
			lastUnready = time.Now()
		case time.Since(lastUnready) >= settleTime:
			return nil
		}
		if !loop.Sleep(ctx, unitPoll) {
			return ctx.Err()
		}
	}
	return nil
}
