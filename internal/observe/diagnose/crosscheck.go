package diagnose

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/diagnosis"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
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
	c.latest.Store(&diagnosis.CrossCheck{})
	return c
}

type crossCheck struct {
	own                probe.Probe
	internal, external *kube.Connection
	oneLook            bool
	// due is raised by each look that finds an apiserver to cross-check.
	due    loop.Signal
	latest atomic.Pointer[diagnosis.CrossCheck]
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
	return c.latest.Load().AddTo(result)
}

// run looks a second time if it finds a fault.
func (c *crossCheck) run(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, crossCheckTimeout)
	defer cancel()
	last, connections := c.latest.Load(), routineConnections
	switch {
	case c.oneLook:
		connections = oneLookConnections
	case last.HasFaults():
		connections = manyConnections
	}
	look, revision := c.look(ctx, connections, 0)
	found := look.Judge(*last, time.Now())
	if found.HasFaults() {
		loop.Sleep(ctx, confirmDelay)
		look, _ = c.look(ctx, manyConnections, revision)
		found = look.Confirm(found, time.Now())
	}
	c.latest.Store(&found)
}

// look takes and returns a revision of etcd, as [readReplicas] does.
func (c *crossCheck) look(ctx context.Context, connections int, revision uint64) (diagnosis.CrossCheckLook, uint64) {
	var (
		look           = diagnosis.CrossCheckLook{TwoPaths: c.external != nil}
		paths          = []apiPath{{name: "internal", conn: c.internal}}
		reading        loop.Group
		serviceMissing []kube.Access
	)
	if look.TwoPaths {
		paths = append(paths, apiPath{name: "external", conn: c.external})
	} else {
		reading.Go(func() error { look.Service, serviceMissing = readService(ctx, c.internal); return nil })
	}
	loop.Each(paths, loop.Unlimited, func(i int, _ apiPath) { paths[i].review(ctx) })
	look.Replicas, revision = readReplicas(ctx, paths, connections, revision)
	_ = reading.Wait()

	look.OneCredential = look.TwoPaths && sameCredential(c.internal, c.external)
	ownPath := paths[len(paths)-1]
	for _, grant := range slices.Concat(ownPath.missing, serviceMissing) {
		look.MissingGrants = append(look.MissingGrants, grant.String())
	}
	return look, revision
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
