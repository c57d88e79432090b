package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
)

// stopPropagation names the properties of a unit that list those which systemd stops along with it.
var stopPropagation = []string{"RequiredBy", "RequisiteOf", "BoundBy", "ConsistsOf", "PropagatesStopTo"}

// A stoppedUnit is one that a hold stopped: the held unit, or one that systemd stopped along with it.
type stoppedUnit struct {
	Name    string `json:"name"`
	Enabled bool   `json:"enabled,omitempty"`
	// LastRun is the ActiveEnterTimestamp of the run that we ended, or zero if a later run may be ours too.
	LastRun uint64 `json:"lastRun,omitempty"`
}

// unitDetails is what systemd says of a unit beyond its status.
type unitDetails struct {
	fileState   string
	lastRun     uint64
	stopsWithIt []string
}

func (b *bus) details(ctx context.Context, name string) (d unitDetails, err error) {
	err = b.call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		properties, err := conn.GetUnitPropertiesContext(ctx, name)
		if err != nil {
			return fmt.Errorf("ask systemd about %s: %w", name, err)
		}
		d.fileState, _ = properties["UnitFileState"].(string)
		d.lastRun, _ = properties["ActiveEnterTimestamp"].(uint64)
		for _, property := range stopPropagation {
			names, _ := properties[property].([]string)
			d.stopsWithIt = append(d.stopsWithIt, names...)
		}
		return nil
	})
	return d, err
}

// wouldStop returns the unit, and the running ones that systemd would stop with it. What cannot be read is left out,
// since the hold matters more.
func (u *unit) wouldStop(ctx context.Context) (stopped []stoppedUnit) {
	names := []string{u.name}
	for i := 0; i < len(names); i++ {
		status, statusErr := u.host.bus.status(ctx, names[i])
		details, detailsErr := u.host.bus.details(ctx, names[i])
		if statusErr != nil || detailsErr != nil {
			break
		}
		if !status.down() {
			stopped = append(stopped, stoppedUnit{Name: names[i], Enabled: details.fileState == "enabled"})
		}
		for _, next := range details.stopsWithIt {
			if !slices.Contains(names, next) {
				names = append(names, next)
			}
		}
	}
	return stopped
}

// withLastRuns must be called once the stop is queued: until then, a unit that keeps crashing could begin another run.
func (u *unit) withLastRuns(ctx context.Context, stopped []stoppedUnit) []stoppedUnit {
	stopped = slices.Clone(stopped)
	for i := range stopped {
		stopped[i].LastRun, _ = unitProperty[uint64](ctx, &u.host.bus, stopped[i].Name, "ActiveEnterTimestamp")
	}
	return stopped
}

// stoppedUnit returns what is recorded of a unit's stop, which is only its name in a record of an earlier release.
func (r record) stoppedUnit(name string) stoppedUnit {
	if i := slices.IndexFunc(r.Stopped, func(s stoppedUnit) bool { return s.Name == name }); i >= 0 {
		return r.Stopped[i]
	}
	return stoppedUnit{Name: name}
}

// withStopped returns the record with these entries in place of any earlier ones for the same units.
func (r record) withStopped(stopped ...stoppedUnit) record {
	earlier := slices.DeleteFunc(slices.Clone(r.Stopped), func(old stoppedUnit) bool {
		return slices.ContainsFunc(stopped, func(s stoppedUnit) bool { return s.Name == old.Name })
	})
	r.Stopped = append(earlier, stopped...)
	return r
}

// ownerKeepsStopped reports whether someone has chosen, since our stop, that a unit which is down should stay so.
func (b *bus) ownerKeepsStopped(ctx context.Context, ours stoppedUnit, status unitStatus) (bool, error) {
	if status.load == "masked" || status.load == "not-found" {
		return true, nil
	}
	now, err := b.details(ctx, ours.Name)
	disabled := ours.Enabled && now.fileState == "disabled"
	ranAgain := ours.LastRun != 0 && now.lastRun != 0 && now.lastRun != ours.LastRun
	return disabled || ranAgain && !status.failed(), err
}

// dropHold starts the units that stopped along with this one, and then drops its hold. It must be called under the lock.
func (s unitState) dropHold(ctx context.Context, next record) error {
	var refusals error
	for _, other := range s.record.Stopped {
		// Any of them would start a unit that its owner keeps stopped. A target would start all that it wants.
		if !s.marked || other.Name == s.name || strings.HasSuffix(other.Name, ".target") {
			continue
		}
		if err := s.host.startAgain(ctx, other); isRefusal(err) {
			refusals = errors.Join(refusals, fmt.Errorf("start %s, which stopped along with it: %w", other.Name, err))
		} else if err != nil {
			return err
		}
	}
	return errors.Join(refusals, s.host.writeOrKeep(s.key(), next))
}

func (h *Host) startAgain(ctx context.Context, ours stoppedUnit) error {
	status, err := h.bus.status(ctx, ours.Name)
	if err != nil || !status.down() || h.mayBeHeld(key{kindUnit, ours.Name}) {
		return err
	}
	if keptStopped, err := h.bus.ownerKeepsStopped(ctx, ours, status); keptStopped || err != nil {
		return err
	}
	return h.bus.queueStart(ctx, (*dbus.Conn).StartUnitContext, ours.Name)
}

// isRefusal tells systemd's "no" from an answer that was lost.
func isRefusal(err error) bool {
	_, refused := errors.AsType[godbus.Error](err)
	return refused
}
