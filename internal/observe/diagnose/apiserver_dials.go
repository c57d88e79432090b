package diagnose

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/diagnosis"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// A wave is one batch of dials.
type wave int

const (
	// firstWave is a lone dial of each address. A plan that begins with more begins with the second.
	firstWave wave = iota
	// secondWave follows if that fails or is slow.
	secondWave
	// lastWave follows once some have worked and others not, since a blip that has just ended looks the same.
	lastWave
)

// next returns the wave that is due, which may be the same. late is set once the dials have had their usual time.
func (w wave) next(ended diagnosis.Dials, pending int, late bool) wave {
	someHang := late && pending > 0 && !ended.Overloaded()
	switch {
	case !ended.AnyFailed() && !someHang:
		return w
	case ended.Any(probe.Up):
		return lastWave
	case late || ended.Any(probe.Black):
		return max(w, secondWave)
	}
	return w
}

// A dialPlan says how often each address is dialled: at first, and in each wave that follows.
type dialPlan struct {
	addresses    []netip.Addr
	first, again int
	// usualLatency puts off the second wave, which would otherwise hit a slow apiserver at each look.
	usualLatency       time.Duration
	stopAtFirstSuccess bool
}

func (plan dialPlan) run(ctx context.Context, conn *kube.Connection) (dials diagnosis.Dials) {
	d := &dialler{conn: conn, addresses: plan.addresses, ended: make(chan diagnosis.Dial, len(plan.addresses)*(plan.first+2*plan.again))}
	defer func() { _ = d.running.Wait() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	began, latest, late := time.Now(), firstWave, false
	if plan.first > 1 {
		latest = secondWave
	}
	d.send(ctx, latest, plan.first)
	slow := time.NewTimer(hedgeDelayWithin(ctx, max(hedgeDelay, 2*plan.usualLatency)))
	defer slow.Stop()
	for d.pending > 0 {
		select {
		case <-slow.C:
			late = true
		case dial := <-d.ended:
			d.pending--
			dials = append(dials, dial)
		}
		if plan.stopAtFirstSuccess && dials.Any(probe.Up) {
			break
		}
		due := latest.next(dials, d.pending, late)
		if due == latest || ctx.Err() != nil {
			continue
		}
		latest = due
		// Dials that our own deadline would cut short prove nothing of an apiserver that is only slow.
		if isOnlySlow := due == lastWave && !dials.AnyFailed(); !isOnlySlow || hasTimeFor(ctx, 2*time.Since(began)) {
			d.send(ctx, due, plan.again)
		}
	}
	return dials
}

func hasTimeFor(ctx context.Context, d time.Duration) bool {
	deadline, bounded := ctx.Deadline()
	return !bounded || time.Until(deadline) > d
}

// A dialler has the dials of one look that are under way.
type dialler struct {
	conn      *kube.Connection
	addresses []netip.Addr

	running loop.Group
	pending int
	ended   chan diagnosis.Dial
}

// send dials each address so many times.
func (d *dialler) send(ctx context.Context, w wave, times int) {
	for _, address := range slices.Repeat(d.addresses, times) {
		conn := d.conn
		if address.IsValid() {
			conn = conn.FreshAt(address)
		}
		d.pending++
		sent := time.Now()
		start(ctx, &d.running, probe.APIServer(conn), func(result probe.Result) {
			d.ended <- diagnosis.Dial{Result: result, Address: address, Confirms: w == lastWave, Took: time.Since(sent), TimedOut: !hasTimeFor(ctx, 0)}
		})
	}
}
