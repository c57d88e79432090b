package diagnose

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/expiry"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const (
	// manyDials miss one dead apiserver of three once in 130 looks, if a load balancer chooses at random.
	manyDials     = 12
	mostAddresses = 16
	// hedgeDelay is how long the first dials get before more are made.
	hedgeDelay = time.Second
)

// hedgeDelayWithin leaves most of a short timeout to the dials that follow.
func hedgeDelayWithin(ctx context.Context, delay time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(delay, time.Until(deadline)/3)
	}
	return delay
}

// APIServer is [probe.APIServer] for a path that may lead to several apiservers. It dials each address of the name,
// and many times over if one dial fails or if there will be only one look. It asks an unready apiserver why.
func APIServer(conn *kube.Connection, oneLook bool) probe.Probe {
	return &apiServer{conn: conn, resolve: net.DefaultResolver.LookupNetIP, dialMany: oneLook}
}

type apiServer struct {
	conn    *kube.Connection
	resolve func(ctx context.Context, network, name string) ([]netip.Addr, error)
	// dialMany is set while a single dial would be a lottery.
	dialMany bool
	// latency is that of the last look's slowest dial that worked.
	latency time.Duration
}

// A dial is one request on a connection of its own. Its address is zero if the choice was left to the dialler.
type dial struct {
	address netip.Addr
	// confirms is set in the last wave.
	confirms bool
	took     time.Duration
	// timedOut is set if it ended only because the look did.
	timedOut bool
	probe.Result
}

func latencyOf(dials []dial) (slowest time.Duration) {
	for _, d := range dials {
		if d.State == probe.Up {
			slowest = max(slowest, d.took)
		}
	}
	return slowest
}

// isOverloaded reports whether even a dial that worked was slow. One that hangs then says nothing of any single
// apiserver, and more dials would only add to the load.
func isOverloaded(dials []dial) bool { return latencyOf(dials) > hedgeDelay }

func (p *apiServer) Probe(ctx context.Context) probe.Result {
	addresses := p.addresses(ctx)
	plan := dialPlan{addresses: addresses, first: 1, again: max(manyDials/len(addresses), 2), usualLatency: p.latency}
	if p.dialMany {
		plan.first = plan.again
	}
	dials := plan.run(ctx, p.conn)
	result := judgeDials(dials)
	p.dialMany, p.latency = result.State == probe.Degraded, latencyOf(dials)
	if result.State == probe.Black && len(result.Culprits) > 0 {
		result = p.askWhy(ctx, result)
	}
	return result
}

// addresses returns those of the name, or the one zero address if there is nothing to choose from. It keeps to one
// family, since many a name has IPv6 addresses to which this machine has no route, or on which nothing listens.
func (p *apiServer) addresses(ctx context.Context) []netip.Addr {
	var v4, v6 []netip.Addr
	if name := p.conn.DialledName(); name != "" {
		ctx, cancel := context.WithTimeout(ctx, hedgeDelayWithin(ctx, hedgeDelay))
		defer cancel()
		found, _ := p.resolve(ctx, "ip", name) // the dial will tell of a failure
		for _, address := range found {
			if address = address.Unmap(); address.Is4() {
				v4 = append(v4, address)
			} else {
				v6 = append(v6, address)
			}
		}
	}
	addresses := v4
	if len(v4) == 0 {
		addresses = v6
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	if addresses = slices.Compact(addresses); len(addresses) < 2 {
		return []netip.Addr{{}}
	}
	addresses = addresses[:min(len(addresses), mostAddresses)]
	if len(v4) > 0 && len(v6) > 0 {
		// The dialler may find its way over IPv6 when all of these fail.
		addresses = append(addresses, netip.Addr{})
	}
	return addresses
}

// Path asks whether any apiserver on a path is ready, so that one that is dead of several does not blind the engine.
// It keeps nothing, and may be called from several goroutines.
func Path(conn *kube.Connection) probe.Probe {
	return Func(func(ctx context.Context) probe.Result {
		dials := dialPlan{addresses: []netip.Addr{{}}, first: 1, again: 3, anyWillDo: true}.run(ctx, conn)
		if last := dials[len(dials)-1]; last.State == probe.Up {
			return last.Result
		}
		return judgeDials(dials)
	})
}

// A dialPlan says how often each address is dialled. There are up to three waves: the first; a second if a lone dial
// fails or is slow; and a last once some have worked and others not, since a blip that has just ended looks the same.
type dialPlan struct {
	addresses    []netip.Addr
	first, again int
	// usualLatency puts off the second wave, which would otherwise hit a slow apiserver at each look.
	usualLatency time.Duration
	// anyWillDo makes the first dial that works the last.
	anyWillDo bool
}

func (plan dialPlan) run(ctx context.Context, conn *kube.Connection) (dials []dial) {
	var running loop.Group
	defer func() { _ = running.Wait() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	ended, pending := make(chan dial, len(plan.addresses)*(plan.first+2*plan.again)), 0
	begin := func(times int, confirms bool) {
		for _, address := range slices.Repeat(plan.addresses, times) {
			conn := conn
			if address.IsValid() {
				conn = conn.FreshAt(address)
			}
			pending++
			sent := time.Now()
			start(ctx, &running, probe.APIServer(conn), func(result probe.Result) {
				deadline, bounded := ctx.Deadline()
				ended <- dial{address, confirms, time.Since(sent), bounded && !time.Now().Before(deadline), result}
			})
		}
	}
	began := time.Now()
	begin(plan.first, false)
	slow := time.NewTimer(hedgeDelayWithin(ctx, max(hedgeDelay, 2*plan.usualLatency)))
	defer slow.Stop()
	for worked, failed, late, repeated, confirming := false, false, false, plan.first > 1, false; pending > 0; {
		select {
		case <-slow.C:
			late = true
		case d := <-ended:
			pending--
			dials, worked, failed = append(dials, d), worked || d.State == probe.Up, failed || d.failed()
		}
		switch doubt := failed || late && pending > 0 && !isOverloaded(dials); {
		case worked && plan.anyWillDo:
			return dials
		case !doubt || confirming || ctx.Err() != nil:
		case worked:
			confirming = true
			// Dials that our own deadline would cut short prove nothing of an apiserver that is only slow.
			if end, ok := ctx.Deadline(); failed || !ok || time.Until(end) > 2*time.Since(began) {
				begin(plan.again, true)
			}
		case !repeated && (late || slices.ContainsFunc(dials, func(d dial) bool { return d.State == probe.Black })):
			repeated = true
			begin(plan.again, false)
		}
	}
	return dials
}

// failed counts a refusal of our credential too: beside a dial that works, that is the fault of one apiserver.
func (d dial) failed() bool { return d.State == probe.Black || d.Reason == model.ReasonUnauthorized }

// judgeDials is Black only if no dial worked.
func judgeDials(dials []dial) probe.Result {
	// A dial that was begun too late to be sent says nothing against those that were.
	if sent := slices.DeleteFunc(slices.Clone(dials), func(d dial) bool { return d.Reason == model.ReasonNoTimeLeft }); len(sent) > 0 {
		dials = sent
	}
	var certificates []evidence.Certificate
	byState := map[probe.State][]dial{}
	for _, d := range dials {
		certificates = append(certificates, d.Evidence.Certificates...)
		byState[d.State] = append(byState[d.State], d)
	}
	var result probe.Result
	switch working := byState[probe.Up]; {
	case len(working) > 0:
		result = working[0].Result
		if faults := partialFaults(dials); len(faults) > 0 {
			result = probe.Result{State: probe.Degraded, Reason: faults[0].Reason, Message: faults[0].Summary + ": " + faults[0].Details[0]}
			result.Evidence.Faults = faults
			for _, f := range faults {
				result.Culprits = append(result.Culprits, strings.Fields(f.Subject.Name)...)
			}
		}
	case len(byState[probe.Unknown]) > 0:
		result = byState[probe.Unknown][0].Result
	default:
		// An apiserver that says what is wrong knows more than one that is silent.
		result = slices.MaxFunc(byState[probe.Black], func(a, b dial) int { return len(a.Culprits) - len(b.Culprits) }).Result
	}
	result.Evidence.Certificates = expiry.FirstOfEachRole(certificates)
	result.Warnings = expiry.Warnings(result.Evidence.Certificates, time.Now())
	return result
}

// partialFaults has one fault for each address at which the last wave failed, in whole or in part.
func partialFaults(dials []dial) (faults []evidence.Fault) {
	type tally struct {
		dials, failed int
		failure       string
	}
	tallies, namedAddressWorks, overloaded := map[netip.Addr]tally{}, false, isOverloaded(dials)
	for _, d := range dials {
		namedAddressWorks = namedAddressWorks || d.address.IsValid() && d.State == probe.Up
		if t := tallies[d.address]; d.confirms {
			if t.dials++; d.failed() && (!d.timedOut || !overloaded) {
				t.failed, t.failure = t.failed+1, d.Message
			}
			tallies[d.address] = t
		}
	}
	for _, address := range slices.SortedFunc(maps.Keys(tallies), netip.Addr.Compare) {
		t := tallies[address]
		// If only the dialler's own choice works, this machine has IPv6 alone.
		if t.failed == 0 || address.IsValid() && !namedAddressWorks {
			continue
		}
		fault := evidence.Fault{
			Subject: evidence.Subject{Kind: evidence.APIServer}, Reason: model.ReasonSomeConnectionsFail, Degraded: true,
			Summary:     fmt.Sprintf("%d of %d connections to the apiserver fail", t.failed, t.dials),
			Details:     []string{t.failure},
			Consequence: "clients fail or hang at random, and kubelets that land there miss their renewals",
			Look:        evidence.Kubectl("get", "leases", "-n", "kube-system", "-l", identityLabel, "-o", "yaml"),
		}
		if address.IsValid() {
			fault.Subject.Name, fault.Summary = address.String(), fault.Summary+" at its address "+address.String()
		}
		faults = append(faults, fault)
	}
	return faults
}
