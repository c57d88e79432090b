package controlhost

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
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
	running *hostLook
	latest  sighting
}

// A hostLook runs in the background, and may outlast the probe's look that began it.
type hostLook struct {
	// failed starts it before its delay is over.
	failed loop.Signal
	cancel context.CancelFunc
	// seen is set before done is closed.
	seen sighting
	done chan struct{}
}

// A sighting is what the host adds to a failure. It is zero on any other machine.
type sighting struct {
	// conclusion continues the failure's summary, and detail covers every component.
	conclusion, detail string
	consequence        string
	look               evidence.Command
}

func (e *explainer) Probe(ctx context.Context) probe.Result {
	e.collect()
	if e.running == nil {
		e.running = e.begin(ctx)
	}
	result := e.apiServer.Probe(ctx)
	if result.State != probe.Black {
		e.running.cancel()
		e.running, e.latest = nil, sighting{}
		return result
	}
	e.running.failed.Raise()
	if e.oneLook {
		<-e.running.done
	}
	e.collect()
	return e.latest.addTo(result)
}

func (e *explainer) begin(ctx context.Context) *hostLook {
	delay := slowAfter
	if deadline, ok := ctx.Deadline(); ok {
		delay = min(delay, time.Until(deadline)/3)
	}
	if !e.oneLook {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, delay+lookTimeout)
	l := &hostLook{failed: loop.NewSignal(), cancel: cancel, done: make(chan struct{})}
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

func (e *explainer) look(ctx context.Context) sighting {
	cluster, err := e.conn.Current()
	if err != nil {
		return sighting{}
	}
	h, err := Find(e.search, cluster)
	if err != nil {
		return sighting{detail: "cannot " + err.Error()}
	}
	if h == nil {
		return sighting{}
	}
	return h.conclude(h.askComponents(ctx, cluster), h.IsServer(cluster.Host))
}

// conclude says what the components mean for a path that fails, which is direct if it leads straight to this host.
func (h *Host) conclude(components []component, direct bool) sighting {
	s := sighting{detail: "on this host: " + describe(components)}
	own := components[slices.IndexFunc(components, func(c component) bool { return c.name == APIServer || c.name == k3s })]
	if own.health == answering && !direct {
		s.conclusion = ", but this host's own apiserver answers"
		s.consequence = "the fault is on the way there: in a virtual IP, a load balancer or DNS, or an apiserver behind it. " + h.Server() + " works from here"
		s.look = evidence.Kubectl("get", "nodes", "--server="+h.Server())
		if h.ServerName != "" {
			s.look = append(s.look, "--tls-server-name="+h.ServerName)
		}
		return s
	}
	if own.health != failing {
		return s
	}

	// The controllers fail for want of an apiserver. A kubelet is needed only to start what has stopped.
	cause := own
	for _, c := range components {
		if c.health == failing && c.name == etcd {
			cause = c
		}
	}
	if cause.state == notReady && direct {
		return s // the failure itself has the apiserver's own account
	}
	s.conclusion, s.look = "; on this host "+cause.name+" "+cause.state, evidence.Command{"crictl", "ps", "--all", "--name", cause.name}
	switch {
	case cause.name == k3s:
		s.look = evidence.Command{"journalctl", "--unit", k3s, "--lines", "50"}
	case components[0].name == kubelet && components[0].health == failing:
		s.conclusion += ", and the kubelet " + components[0].state
	}
	return s
}

// describe gives the components that fail first, and those that answer together.
func describe(components []component) string {
	var failures, working, others []string
	for _, c := range components {
		switch c.health {
		case failing:
			failures = append(failures, c.String())
		case answering:
			working = append(working, c.name)
		case unseen:
			others = append(others, c.String())
		}
	}
	switch len(working) {
	case 0:
	case 1:
		working = []string{working[0] + " answers"}
	default:
		working = []string{strings.Join(working, ", ") + " answer"}
	}
	return strings.Join(slices.Concat(failures, working, others), "; ")
}

func (s sighting) addTo(result probe.Result) probe.Result {
	if s.detail == "" {
		return result
	}
	if len(result.Evidence.Faults) == 0 {
		result.Evidence.Faults = []evidence.Fault{{
			Subject: evidence.Subject{Kind: evidence.APIServer}, Reason: result.Reason, Summary: result.Message, Stops: evidence.Reads,
		}}
	}
	result.Message += "; " + s.detail
	result.Evidence.Faults = slices.Clone(result.Evidence.Faults)
	fault := &result.Evidence.Faults[0]
	fault.Summary += s.conclusion
	// A terse text shows two details, and the first says how the path fails.
	fault.Details = slices.Insert(slices.Clone(fault.Details), min(len(fault.Details), 1), s.detail)
	if s.look != nil {
		fault.Look = s.look
	}
	if s.consequence != "" {
		fault.Consequence = s.consequence
	}
	return result
}
