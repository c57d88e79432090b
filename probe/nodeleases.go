package probe

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/diagnosis"
	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/observe/graceperiod"
	"github.com/blackwatch-dev/blackwatch/internal/observe/nodelist"
)

// NodeLeases asks whether kubelets are renewing their Leases.
//
// Run it again at each result's Next, which is the latest moment that still finds an outage on time.
// That takes about three requests a minute. Nodes are read once some Lease is late or, if the spec selects or groups
// them, every five minutes.
func NodeLeases(cluster *kube.Connection, spec config.NodeLeasesProbe, opts LeaseOptions) Excuser {
	spec = spec.WithDefaults()
	return &nodeLeases{conn: cluster, spec: spec, opts: opts, monitor: newNodeMonitor(spec, opts)}
}

func newNodeMonitor(spec config.NodeLeasesProbe, opts LeaseOptions) *policy.NodeMonitor {
	return policy.NewNodeMonitor(spec, policy.NodeMonitorOptions{
		OneRound: opts.OneRound, CountDead: opts.Census.CountDead, MayBeEmpty: opts.Census.MayBeEmpty, KeepAlive: opts.KeepAlive,
	}, time.Now())
}

// nodeLeases judges nothing. It makes the reads that its monitor asks for, and words the verdict.
type nodeLeases struct {
	excuse
	conn    *kube.Connection
	spec    config.NodeLeasesProbe
	opts    LeaseOptions
	monitor *policy.NodeMonitor

	// storageRefused is set until the monitor has been told.
	storageRefused atomic.Bool
	// askErr is why some node could not be asked, the last time that any was to be.
	askErr error
	// wrongClocks are the warnings from the last list of Leases.
	wrongClocks []string
}

// StorageRefused says that the cluster's storage takes no writes, so that kubelets cannot renew although reads work.
// It may be called at any time.
func (p *nodeLeases) StorageRefused() { p.storageRefused.Store(true) }

func (p *nodeLeases) Probe(ctx context.Context) Result {
	if p.opts.OneRound && p.opts.FindGracePeriod {
		p.spec.GracePeriod = graceperiod.OfServers(ctx, p.conn, p.spec.GracePeriod)
		p.monitor = newNodeMonitor(p.spec, p.opts)
	}
	var listErr error
	step := p.monitor.Begin(time.Now())
	for {
		var read policy.NodeReadings
		switch step.Action {
		case policy.ListLeases:
			read, listErr = p.listLeasesAndRecount(ctx, step)
		case policy.ListNodes:
			read.Nodes, listErr = p.listNodesInTurn(ctx, step)
		case policy.Diagnose:
			read = p.diagnose(ctx, step)
		case policy.GiveVerdict:
			result := p.describe(ctx, step.Verdict, listErr)
			result.Warnings = append(result.Warnings, p.wrongClocks...)
			return result
		}
		read.Backlog, read.Jitter = p.opts.Census.Queue.Full(queue.Recounting), rand.Float64()
		step = p.monitor.Step(read, time.Now())
	}
}

func (p *nodeLeases) listLeasesAndRecount(ctx context.Context, step policy.NodeStep) (read policy.NodeReadings, err error) {
	var background loop.Group
	if query := step.ListLeases; query.RecountWithin > 0 {
		background.Go(func() error {
			read.Nodes, read.Requests = p.recount(ctx, query)
			return nil
		})
	}
	read.Leases, err = p.listLeases(ctx, step)
	_ = background.Wait() // a recount that failed says so in read.Nodes
	return read, err
}

func (p *nodeLeases) listLeases(ctx context.Context, step policy.NodeStep) (policy.LeaseList, error) {
	done := p.turnToListLeases(ctx, step)
	defer done()
	ctx, cancel := p.readContext(ctx)
	defer cancel()
	sent := time.Now()
	stamps, list, err := nodelist.Stamps(ctx, leaseReader(p.conn, step.ListLeases.LongBlind), step.ListLeases.Expected)
	if err != nil {
		return policy.LeaseList{Read: leaseage.Read{Sent: sent}, Failure: readFailure(err)}, err
	}
	p.wrongClocks = diagnosis.ClockWarnings(stamps)
	return policy.LeaseList{
		Read:            leaseRead(list.First, stamps),
		ResourceVersion: list.ResourceVersion,
		ExcusedBefore:   p.excusedBefore(),
		StorageRefused:  p.storageRefused.Swap(false),
	}, nil
}

func (p *nodeLeases) turnToListLeases(ctx context.Context, step policy.NodeStep) (done func()) {
	switch {
	case !step.MayLeadToHold:
		return p.opts.Census.Queue.Turn(ctx, queue.Polling)
	case step.ListLeases.AfterFailure:
		// Time in line would pass for an outage of the apiserver, which starts the threshold afresh.
		return func() {}
	}
	return p.opts.Census.Queue.Turn(ctx, queue.Urgent)
}

func (p *nodeLeases) readContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if p.opts.ReadTimeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, p.opts.ReadTimeout)
}

// readFailure returns nil if there is no error.
func readFailure(err error) *policy.ReadFailure {
	if err == nil {
		return nil
	}
	_, onlyUs := turnedAway(err, "")
	return &policy.ReadFailure{Transient: kube.Transient(err), Throttled: apierrors.IsTooManyRequests(err), OnlyUs: onlyUs}
}
