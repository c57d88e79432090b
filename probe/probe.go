// Package probe looks at a Kubernetes control plane and says what it saw.
//
// A probe knows nothing of schedules, thresholds or dependents. In the spec and options that its constructor takes, a zero
// means the default. Probes change nothing, except that [LeaseRenewal] writes a Lease of its own.
package probe

import (
	"context"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"

	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// State is what a probe found. The zero value is the one that never leads to an action.
type State = model.State

// The states.
const (
	Unknown  = model.Unknown  // we could not look
	Up       = model.Up       // seen working
	Degraded = model.Degraded // working, with a named fault
	Black    = model.Black    // seen dead or blocking
)

// A Connection is one path to an apiserver. Probes, and the subjects of scaler and restarter, may share one.
type Connection = kube.Connection

// Connect returns a Connection without dialling. The config's QPS, Burst, RateLimiter, Timeout and UserAgent count.
// Zero QPS means no limit. A Timeout under 36 s can end a write before the apiserver names the webhook that hangs.
func Connect(config *rest.Config) *Connection { return kube.ConnectTo(config) }

// Result is the outcome of one look.
type Result = verdict.Result

// A Probe looks at one thing. Calls of Probe must not overlap.
type Probe interface {
	// Probe looks once, and returns when ctx ends at the latest.
	Probe(ctx context.Context) Result
}

// A Watcher is a Probe that can tell when it is worth looking again.
type Watcher interface {
	Probe
	// Watch returns at once, and from then on calls changed, which must not block, until ctx ends.
	Watch(ctx context.Context, changed func())
}

// An Excuser is a Probe that measures silence.
type Excuser interface {
	Probe
	// Excuse says that silence before the given moment had a known cause and does not count.
	// It may be called at any time.
	Excuse(before time.Time)
}
