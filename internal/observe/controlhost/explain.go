package controlhost

import (
	"context"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/diagnosis"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const (
	// slowAfter is when the host is looked at although the probe has not failed yet, so that one which hangs has its answer.
	slowAfter = time.Second
	// lookTimeout outlasts each component's own.
	lookTimeout = 2 * readyzTimeout
)

// Explain wraps a probe of conn's apiserver. When that is Black and this machine is one of the cluster's control-plane
// hosts, the result also says which components here still answer. Its state, reason and subjects never change.
//
// Holds wait for such a probe. So unless there is only oneLook, a result never waits for the host: it has what was last
// seen there during this outage, if anything.
func Explain(apiServer probe.Probe, conn *kube.Connection, search Search, oneLook bool) probe.Probe {
	return &explainer{apiServer: apiServer, conn: conn, search: search, oneLook: oneLook}
}

type explainer struct {
	apiServer probe.Probe
	conn      *kube.Connection
	search    Search
	oneLook   bool

	// running is nil unless a look at the host has been begun and not collected.
	running *backgroundLook
	latest  diagnosis.HostLook
}

// A backgroundLook may outlast the probe's look that began it.
type backgroundLook struct {
	// failed starts it before its delay is over.
	failed loop.Signal
	cancel context.CancelFunc
	// seen is set before done is closed.
	seen diagnosis.HostLook
	done chan struct{}
}

func (e *explainer) Probe(ctx context.Context) probe.Result {
	e.collect()
	if e.running == nil {
		e.running = e.begin(ctx)
	}
	result := e.apiServer.Probe(ctx)
	if result.State != probe.Black {
		e.running.cancel()
		e.running, e.latest = nil, diagnosis.HostLook{}
		return result
	}
	e.running.failed.Raise()
	if e.oneLook {
		<-e.running.done
	}
	e.collect()
	return e.latest.AddTo(result)
}

func (e *explainer) begin(ctx context.Context) *backgroundLook {
	delay := slowAfter
	if deadline, ok := ctx.Deadline(); ok {
		delay = min(delay, time.Until(deadline)/3)
	}
	if !e.oneLook {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, delay+lookTimeout)
	l := &backgroundLook{failed: loop.NewSignal(), cancel: cancel, done: make(chan struct{})}
	// It only reads, so nothing waits for its end.
	new(loop.Group).Go(func() error {
		defer close(l.done)
		defer cancel()
		if l.failed.Wait(ctx, delay); ctx.Err() == nil {
			l.seen = e.look(ctx)
		}
		return nil
	})
	return l
}

// collect takes in the look at the host, if that has ended.
func (e *explainer) collect() {
	if e.running == nil {
		return
	}
	select {
	case <-e.running.done:
		e.running, e.latest = nil, e.running.seen
	default:
	}
}

func (e *explainer) look(ctx context.Context) diagnosis.HostLook {
	cluster, err := e.conn.Current()
	if err != nil {
		return diagnosis.HostLook{}
	}
	h, err := Find(e.search, cluster)
	if h == nil {
		return diagnosis.HostLook{Err: err}
	}
	return diagnosis.HostLook{Components: h.askComponents(ctx, cluster), Server: h.Server(), ServerName: h.ServerName, Direct: h.IsServer(cluster.Host)}
}
