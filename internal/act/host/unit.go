package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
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
	// marked is set while the unit is ours to start, and damaged if its record cannot be read.
	marked, damaged bool
	status          policy.Unit
}

func (u *unit) look(ctx context.Context) (unitState, error) {
	r, readErr := u.host.read(u.key())
	s := unitState{unit: u, record: r, damaged: errors.Is(readErr, errDamaged)}
	if s.damaged {
		s.record.Hold = lostHold(u.host.unitProof(u.key()))
	} else if readErr != nil {
		return s, readErr
	}
	var err error
	if s.record.Hold == nil && !s.damaged {
		s.status, err = u.host.bus.status(ctx, u.name)
		return s, err
	}
	if s.status, err = u.host.bus.statusSinceStop(ctx, u.name); err != nil {
		return s, err
	}
	known := policy.UnitRecord{Stop: s.record.stopOf(u.name), Unproven: s.record.Hold == nil, ByOperator: u.host.byOperator}
	standing := known.Standing(s.status)
	if standing == policy.LeftToOperator {
		return s, fmt.Errorf("%w, so %s is left stopped: `blackwatch release --state-dir %s` starts it", readErr, u.name, u.host.dir)
	}
	s.marked = standing == policy.OursToStart
	return s, nil
}

func (u *unit) Look(ctx context.Context, _ scaler.Priority) ([]scaler.Object, error) {
	s, err := u.look(ctx)
	if err != nil || s.status.Missing() && s.record.Hold == nil {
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
	return cmp.Or(err, u.host.prepare(ctx, u.key()))
}

func (s unitState) Facts() scaler.Facts {
	f := scaler.Facts{
		Marked: s.marked,
		Down:   s.status.Down(), Stopped: s.status.Stopped(), Ready: s.status.Ready(),
		Hold: s.record.Hold, Override: s.record.Override, RecordLost: s.damaged && s.record.Hold != nil,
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
		if !now.record.equal(s.record) || now.status.Down() != s.status.Down() {
			return scaler.ErrChanged
		}
		return do()
	})
}

func (s unitState) Hold(ctx context.Context, hold model.Hold) error {
	return s.change(ctx, func() error {
		held := record{Hold: &hold, Stopped: s.record.Stopped}
		if s.status.Down() {
			return s.host.write(s.key(), held)
		}
		stopped := s.wouldStop(ctx)
		if err := s.host.write(s.key(), held.withStopped(stopped...)); err != nil {
			return err
		}
		err := s.host.bus.queue(ctx, (*dbus.Conn).StopUnitContext, s.name)
		if isRefusal(err) {
			// Had the answer been lost instead, the unit might be stopping and would need its record.
			err = errors.Join(err, s.host.write(s.key(), s.record))
		}
		if err != nil {
			return fmt.Errorf("stop %s: %w", s.name, err)
		}
		return s.host.writeOrKeep(s.key(), held.withStopped(s.withLastRuns(ctx, stopped)...))
	})
}

// Release keeps the record of a unit that fails to start, so that it is reported and tried again.
func (s unitState) Release(ctx context.Context, override *model.Override) error {
	if !s.marked || !s.status.Down() {
		return s.change(ctx, func() error { return s.dropHold(ctx, record{Override: override}) })
	}
	err := s.change(ctx, func() error {
		own := s.record.stopOf(s.name)
		own.LastRun = 0 // the next run is ours, and its end is not the owner's choice
		starting := s.record.withStopped(own)
		starting.Override = override
		if err := s.host.writeOrKeep(s.key(), starting); err != nil {
			return err
		}
		return s.host.bus.queueStart(ctx, (*dbus.Conn).StartUnitContext, s.name)
	})
	if err != nil {
		return fmt.Errorf("start %s: %w", s.name, err)
	}
	err = s.dropHoldOnceRunning(ctx)
	if unsaved, ok := s.host.unsavedByOperator(s.key()); ok && err == nil {
		return unsaved.releaseError()
	}
	return err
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
		case now.status.Down(), now.status.Crashed():
			return s.notRunning(now.status)
		}
		return now.dropHold(ctx, record{Override: now.record.Override})
	})
}

// Forget is how a release ends if the unit was found running, so one that is only between two crashes keeps its record.
func (s unitState) Forget(ctx context.Context) error {
	if s.marked && !s.status.Down() && s.record.Override == nil {
		return s.dropHoldOnceRunning(ctx)
	}
	return s.change(ctx, func() error { return s.dropHold(ctx, record{}) })
}

func (u *unit) notRunning(status policy.Unit) error {
	return fmt.Errorf("%s was started but is %s: see journalctl -u %s", u.name, status, u.name)
}

func (u *unit) Candidates(ctx context.Context) ([]restarter.Candidate, error) {
	s, err := u.look(ctx)
	if err != nil {
		return nil, err
	}
	if s.status.Missing() {
		return nil, restarter.ErrMissing
	}
	var outcome string
	c := restarter.Candidate{Name: u.String(), Facts: restarter.Facts{ID: u.name, Group: u.String()}, Outcome: func() string { return outcome }}
	c.Restart = func(ctx context.Context) (err error) {
		outcome, err = u.restart(ctx)
		return err
	}
	if s.status.Ready() {
		c.Started = u.host.bus.activeSince(ctx, u.name)
		c.Processes = onThisHost(c.Started)
	}
	c.Refusal = s.status.RestartRefusal(s.isHeld())
	return []restarter.Candidate{c}, nil
}

func (s unitState) isHeld() bool { return s.marked && s.record.Hold != nil }

// restart says what was seen if that is less than a restart.
func (u *unit) restart(ctx context.Context) (outcome string, err error) {
	err = u.host.locked(ctx, func() error {
		s, err := u.look(ctx)
		if err != nil {
			return err
		}
		if refusal := s.status.RestartRefusal(s.isHeld()); refusal != "" {
			return errors.New(refusal)
		}
		if s.status.Crashed() {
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
	case now.status.Ready():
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
		case status.Stopped(), status.Crashed() && status.Job == "":
			return nil
		case !status.Ready():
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
