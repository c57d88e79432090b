// Package diagnose looks further than a probe's own request can. One request that passes proves little: it met one
// apiserver of several, a dry run never reaches storage, and an administrator is exempt from what starves controllers.
//
// Each constructor wraps a probe. What it adds is optional, so it asks before it uses a permission and goes without
// what it may not have. A fleet's targets are not wrapped, since they must stay cheap.
//
// What it reads is judged in decide/diagnosis or, for silent Leases, by decide/policy's silence*.go.
package diagnose

import (
	"context"
	"errors"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const (
	// answerLife is how long we go by an answer on a permission.
	answerLife = 10 * time.Minute
	// admissionPatience bounds the optional requests that a hanging webhook would hold up.
	admissionPatience = 2 * time.Second
)

// may reports whether a request is worth making. It is if we cannot ask, as when admission refuses everything.
func may(ctx context.Context, conn *kube.Connection, access kube.Access) bool {
	ctx, cancel := context.WithTimeout(ctx, admissionPatience)
	defer cancel()
	allowed, err := conn.Urgent().PermittedFor(ctx, access, answerLife, 0)
	// A hook that fails can keep an apiserver starting for good, and we would ask it why at each look.
	return allowed || err != nil && (access.URL == "" || !errors.Is(err, kube.ErrStarting))
}

// start runs a probe in the group. It calls done even after a panic, which the group's Wait passes on.
func start(ctx context.Context, group *loop.Group, p probe.Probe, done func(probe.Result)) {
	group.Go(func() error {
		var result probe.Result
		defer func() { done(result) }()
		result = p.Probe(ctx)
		return nil
	})
}

// Func adapts a function to probe.Probe.
type Func func(context.Context) probe.Result

// Probe calls f.
func (f Func) Probe(ctx context.Context) probe.Result { return f(ctx) }
