package diagnose

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const (
	crossCheckInterval = 30 * time.Second
	crossCheckTimeout  = 15 * time.Second
	// confirmDelay outlasts the moment in which an apiserver that has just started puts things right.
	confirmDelay = 2 * time.Second
	// Behind a load balancer, each new connection may reach another apiserver. The daemon reaches them all over time, so
	// it needs fewer than a single look. Once they have differed, so many are made that a finding does not end by chance.
	routineConnections, oneLookConnections, manyConnections = 2, 8, 18
)

// CrossCheck adds to a probe of the apiserver what /readyz cannot show: whether the apiservers agree with each other and,
// unless an external path is given, whether pods are led to them and can trust them.
//
// Holds wait for such a probe. So the daemon cross-checks in the background, and a fault only makes Up Degraded.
func CrossCheck(own probe.Probe, internal, external *kube.Connection, oneLook bool) probe.Watcher {
	c := &crossCheck{own: own, internal: internal, external: external, oneLook: oneLook, due: loop.NewSignal()}
	c.latest.Store(&crossCheckResult{})
	return c
}

type crossCheck struct {
	own                probe.Probe
	internal, external *kube.Connection
	oneLook            bool
	// due is raised by each look that finds an apiserver to cross-check.
	due    loop.Signal
	latest atomic.Pointer[crossCheckResult]
}

// A crossCheckResult is the outcome of one cross-check.
type crossCheckResult struct {
	faults          []evidence.Fault
	warnings, notes []string
	// revision is the newest of etcd's that any apiserver has served.
	revision uint64
	// hadEndpoints is set once the kubernetes Service has been seen with an EndpointSlice.
	hadEndpoints bool
}

func (c *crossCheck) Watch(ctx context.Context, _ func()) {
	if c.oneLook {
		return
	}
	// It only reads, so nothing waits for its end.
	new(loop.Group).Go(func() error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-c.due:
				_ = loop.Guard(func() error { c.run(ctx); return nil }) // a crash is logged, and the next run still comes
				loop.Sleep(ctx, crossCheckInterval)
			}
		}
	})
}

func (c *crossCheck) Probe(ctx context.Context) probe.Result {
	result := c.own.Probe(ctx)
	// A 401 on the external path is cross-checked too, since the internal path has just accepted a credential of ours.
	if !result.State.Working() && (result.Reason != model.ReasonUnauthorized || c.external == nil) {
		return result
	}
	if c.oneLook {
		c.run(ctx)
	} else {
		c.due.Raise()
	}
	return c.latest.Load().addTo(result)
}

func (found *crossCheckResult) addTo(result probe.Result) probe.Result {
	result.Warnings = slices.Concat(result.Warnings, found.warnings)
	result.Evidence.Notes = slices.Concat(result.Evidence.Notes, found.notes)
	faults := found.faultsThatFit(result)
	if len(faults) == 0 {
		return result
	}
	result.Evidence.Faults = slices.Concat(result.Evidence.Faults, faults)
	// A Degraded result has a fault of its own to tell of.
	if result.State != probe.Degraded {
		result.Reason, result.Message = faults[0].Reason, faults[0].Summary
	}
	if result.State == probe.Up {
		result.State = probe.Degraded
	}
	return result
}

// faultsThatFit leaves out those that a look, which is newer, contradicts. The look either works or was rejected.
func (found *crossCheckResult) faultsThatFit(look probe.Result) []evidence.Fault {
	isRejection := func(f evidence.Fault) bool { return f.Reason == model.ReasonCredentialsDiffer }
	if look.State.Working() {
		return slices.DeleteFunc(slices.Clone(found.faults), isRejection)
	}
	return slices.DeleteFunc(slices.Clone(found.faults), func(f evidence.Fault) bool { return !isRejection(f) })
}

// run keeps only the faults that it finds twice.
func (c *crossCheck) run(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, crossCheckTimeout)
	defer cancel()
	last, connections := c.latest.Load(), routineConnections
	switch {
	case c.oneLook:
		connections = oneLookConnections
	case len(last.faults) > 0:
		connections = manyConnections
	}
	found := c.look(ctx, connections, crossCheckResult{hadEndpoints: last.hadEndpoints})
	if first := found; len(first.faults) > 0 {
		loop.Sleep(ctx, confirmDelay)
		found = c.look(ctx, manyConnections, first)
		found.faults = slices.DeleteFunc(found.faults, func(f evidence.Fault) bool {
			return !slices.ContainsFunc(first.faults, func(earlier evidence.Fault) bool { return earlier.Subject == f.Subject })
		})
	}
	c.latest.Store(&found)
}

func (c *crossCheck) look(ctx context.Context, connections int, before crossCheckResult) (found crossCheckResult) {
	paths := []apiPath{{name: "internal", conn: c.internal}}
	if c.external != nil {
		paths = append(paths, apiPath{name: "external", conn: c.external})
	}
	var (
		service  serviceView
		replicas []replica
		reading  loop.Group
	)
	if c.external == nil {
		reading.Go(func() error { service = readService(ctx, c.internal); return nil })
	}
	loop.Each(paths, loop.Unlimited, func(i int, _ apiPath) { paths[i].review(ctx) })
	replicas, found.revision = readReplicas(ctx, paths, connections, before.revision)
	_ = reading.Wait()

	found.hadEndpoints = before.hadEndpoints || service.slices > 0
	found.compare(replicas, c.external != nil && sameCredential(c.internal, c.external))
	found.judgeService(service, replicas)
	found.judgeTrust(service.trust, replicas)
	// Each path's own probe speaks of its grants. Only someone who has named two paths has asked for a comparison.
	if missing := slices.Concat(paths[len(paths)-1].missing, service.missing); len(missing) > 0 && c.external != nil {
		found.warnings = append(found.warnings, "the two paths were not fully compared: grant "+joinGrants(missing))
	} else if len(missing) > 0 {
		found.notes = append(found.notes, "the apiservers were not fully cross-checked: grant "+joinGrants(missing))
	}
	return found
}

func joinGrants(grants []kube.Access) string {
	texts := make([]string, len(grants))
	for i, grant := range grants {
		texts[i] = grant.String()
	}
	return strings.Join(texts, ", ")
}

// missingOf asks for permissions side by side, and returns those that we lack.
func missingOf(ctx context.Context, conn *kube.Connection, grants ...kube.Access) (missing []kube.Access) {
	allowed := make([]bool, len(grants))
	loop.Each(grants, loop.Unlimited, func(i int, grant kube.Access) { allowed[i] = may(ctx, conn, grant) })
	for i, grant := range grants {
		if !allowed[i] {
			missing = append(missing, grant)
		}
	}
	return missing
}
