package host

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
)

// stopPropagation names the properties of a unit that list those which systemd stops along with it.
var stopPropagation = []string{"RequiredBy", "RequisiteOf", "BoundBy", "ConsistsOf", "PropagatesStopTo"}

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
func (u *unit) wouldStop(ctx context.Context) (stopped []policy.StoppedUnit) {
	names := []string{u.name}
	for i := 0; i < len(names); i++ {
		status, statusErr := u.host.bus.status(ctx, names[i])
		details, detailsErr := u.host.bus.details(ctx, names[i])
		if statusErr != nil || detailsErr != nil {
			break
		}
		if !status.Down() {
			stopped = append(stopped, policy.StoppedUnit{Name: names[i], Enabled: details.fileState == "enabled"})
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
func (u *unit) withLastRuns(ctx context.Context, stopped []policy.StoppedUnit) []policy.StoppedUnit {
	stopped = slices.Clone(stopped)
	for i := range stopped {
		stopped[i].LastRun, _ = unitProperty[uint64](ctx, &u.host.bus, stopped[i].Name, "ActiveEnterTimestamp")
	}
	return stopped
}

// stopOf returns what is recorded of a unit's stop, which is only its name in a record of an earlier release.
func (r record) stopOf(name string) policy.StoppedUnit {
	if i := slices.IndexFunc(r.Stopped, func(s policy.StoppedUnit) bool { return s.Name == name }); i >= 0 {
		return r.Stopped[i]
	}
	return policy.StoppedUnit{Name: name}
}

// withStopped returns the record with these entries in place of any earlier ones for the same units.
func (r record) withStopped(stopped ...policy.StoppedUnit) record {
	earlier := slices.DeleteFunc(slices.Clone(r.Stopped), func(old policy.StoppedUnit) bool {
		return slices.ContainsFunc(stopped, func(s policy.StoppedUnit) bool { return s.Name == old.Name })
	})
	r.Stopped = append(earlier, stopped...)
	return r
}

// statusSinceStop is the status of a unit that a hold stopped, with what shows whether someone has changed it since.
func (b *bus) statusSinceStop(ctx context.Context, name string) (policy.Unit, error) {
	status, err := b.status(ctx, name)
	if err != nil || !status.Down() || !status.Startable() {
		return status, err
	}
	details, err := b.details(ctx, name)
	status.FileState, status.LastRun = details.fileState, details.lastRun
	return status, err
}

// dropHold starts the units that stopped along with this one, and then drops its hold. It must be called under the lock.
func (s unitState) dropHold(ctx context.Context, next record) error {
	if !s.marked { // any of the others would start it again
		return s.host.writeOrKeep(s.key(), next)
	}
	var refusals error
	for _, other := range policy.StoppedAlongWith(s.name, s.record.Stopped) {
		if err := s.host.startAgain(ctx, other); isRefusal(err) {
			refusals = errors.Join(refusals, fmt.Errorf("start %s, which stopped along with it: %w", other.Name, err))
		} else if err != nil {
			return err
		}
	}
	return errors.Join(refusals, s.host.writeOrKeep(s.key(), next))
}

func (h *Host) startAgain(ctx context.Context, ours policy.StoppedUnit) error {
	status, err := h.bus.statusSinceStop(ctx, ours.Name)
	if err != nil || !ours.StartsAgain(status, h.mayBeHeld(key{kindUnit, ours.Name})) {
		return err
	}
	return h.bus.queueStart(ctx, (*dbus.Conn).StartUnitContext, ours.Name)
}

// isRefusal tells systemd's "no" from an answer that was lost.
func isRefusal(err error) bool {
	_, refused := errors.AsType[godbus.Error](err)
	return refused
}
