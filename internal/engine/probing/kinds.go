package probing

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/leasesweep"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/observe/controlhost"
	"github.com/blackwatch-dev/blackwatch/internal/observe/diagnose"
	"github.com/blackwatch-dev/blackwatch/internal/observe/nodelist"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// webhookDeadline is that of a probe that sets its own, since it must outlast webhooks.
const webhookDeadline = 10 * time.Minute

// Mode is what differs between the daemon's probes and those of a command.
type Mode struct {
	Instance         string
	DryRun, OneRound bool
	// NoSampling keeps a leaseRenewal probe to its own renewal. It reads neither the Leases of others nor the metrics.
	NoSampling bool
	// Queue is nil where nothing waits in line.
	Queue *queue.Shared
	// HostRoot is where this host's files are. If it is empty, the host is not looked at.
	HostRoot string
}

// newProbe returns one of a target's probes, and how long a look may take.
func newProbe(t *targets.Target, i int, mode Mode, samplers *diagnose.Samplers) (probe.Probe, time.Duration) {
	spec := t.Spec.Probes[i]
	conn := t.Cluster(spec.In)
	leases := probe.LeaseOptions{OneRound: mode.OneRound, ReadTimeout: spec.Timeout}
	further := diagnose.Options{DryRun: mode.DryRun, OneLook: mode.OneRound}

	switch {
	case spec.APIServer != nil && spec.APIServer.Via == config.ViaExternal:
		return crossChecked(t, externalPath(t, mode), t.External, mode), spec.Timeout
	case spec.APIServer != nil:
		return crossChecked(t, apiServer(t, conn, mode), nil, mode), spec.Timeout
	case spec.Discovery != nil:
		return withCauses(t, conn, probe.Discovery(conn, *spec.Discovery)), spec.Timeout
	case spec.NodeLeases != nil:
		leases.Census = nodelist.Options{Fleet: t.Spec.Discover != nil, Queue: mode.Queue}
		leases.KeepAlive = t.Spec.NodeKeepAlive != nil && t.Spec.NodeKeepAlive.Probe == spec.Name
		if spec.Default {
			leases.FindGracePeriod, leases.Census.Nodes = true, nodelist.WithWorkersGrouped(conn)
		}
		if t.Owner != nil {
			leases.Census.Nodes, leases.Census.CountDead = t.Owner.EligibleNodes, t.Shoot != nil
			leases.Census.MayBeEmpty = spec.NodeLeases.NodeSelector == config.WorkerNodes
		}
		return probe.NodeLeases(conn, *spec.NodeLeases, leases), 2 * spec.Timeout
	case spec.ControllerLease != nil:
		own := probe.ControllerLease(conn, *spec.ControllerLease, leases)
		if !diagnoses(t) && !policy.RestartsOn(t.Spec, spec) {
			return own, spec.Timeout
		}
		alone := !slices.ContainsFunc(t.Spec.Probes, func(p config.Probe) bool { return p.LeaseRenewal != nil })
		return diagnose.Controller(own, samplers.For(conn, spec.Timeout), *spec.ControllerLease, alone, further), 4*spec.Timeout + diagnose.LongestDiagnosis
	case spec.PendingWork != nil:
		return probe.PendingWork(conn, *spec.PendingWork, mode.OneRound), spec.Timeout + probe.LongestPendingWorkPause
	case spec.LeaseRenewal != nil:
		own := probe.LeaseRenewal(conn, *spec.LeaseRenewal, probe.RenewalOptions{
			Lease: leasesweep.LeaseName(mode.Instance), LeaseDuration: leasesweep.LeaseDuration(spec, time.Now()), DryRun: mode.DryRun, ReadTimeout: spec.Timeout,
		})
		if diagnoses(t) && !mode.NoSampling {
			own = diagnose.Renewals(own, samplers.For(conn, spec.Timeout), further)
		}
		return own, webhookDeadline
	case spec.Webhooks != nil:
		own := probe.Webhooks(conn, *spec.Webhooks, probe.WebhookOptions{ReadTimeout: spec.Timeout, Hurried: mode.OneRound, Default: spec.Default})
		return withCauses(t, conn, own), webhookDeadline
	case spec.Endpoints != nil:
		conn = targets.WatchScope(conn, t.Template.Probes[i].Endpoints.Service, spec.Endpoints.Service)
		return probe.Endpoints(conn, *spec.Endpoints), spec.Timeout
	case spec.Workloads != nil:
		return withCauses(t, conn, probe.Workloads(conn, *spec.Workloads, healthOptions(t, spec))), spec.Timeout
	case spec.Nodes != nil && spec.Default && !mode.OneRound:
		return probe.CachedNodes(conn, withCauses(t, conn, probe.Nodes(conn, *spec.Nodes, healthOptions(t, spec)))), spec.Timeout
	case spec.Nodes != nil:
		return withCauses(t, conn, probe.Nodes(conn, *spec.Nodes, healthOptions(t, spec))), spec.Timeout
	case spec.Resources != nil:
		return probe.Resources(conn, *spec.Resources), spec.Timeout
	case spec.Tunnel != nil && spec.Tunnel.Request == config.RequestLogs:
		return probe.Tunnel(conn, *spec.Tunnel), spec.Timeout + probe.LongestLogsCheck
	case spec.Tunnel != nil:
		return probe.Tunnel(conn, *spec.Tunnel), spec.Timeout
	}
	// A config that has loaded gives each probe a kind, and a test holds this switch to all of them.
	panic(fmt.Sprintf("probe %s is of the kind %q, which newProbe has no case for", spec.Name, spec.Kind()))
}

// diagnoses reports whether a target's probes may look further than their own requests. A fleet cannot afford it.
func diagnoses(t *targets.Target) bool { return t.Spec.Discover == nil }

func apiServer(t *targets.Target, conn *kube.Connection, mode Mode) probe.Probe {
	if !diagnoses(t) {
		return probe.APIServer(conn)
	}
	path := diagnose.APIServer(conn, mode.OneRound)
	if mode.HostRoot == "" {
		return path
	}
	return controlhost.Explain(path, conn, controlhost.SearchFor(t.Spec, mode.HostRoot), mode.OneRound)
}

func crossChecked(t *targets.Target, own probe.Probe, external *kube.Connection, mode Mode) probe.Probe {
	if !diagnoses(t) {
		return own
	}
	return diagnose.CrossCheck(own, t.Internal, external, mode.OneRound)
}

// externalPath probes the external path, and warns if that is only the internal one again.
func externalPath(t *targets.Target, mode Mode) probe.Probe {
	external := apiServer(t, t.External, mode)
	return diagnose.Func(func(ctx context.Context) probe.Result {
		result := external.Probe(ctx)
		if kube.SameServer(t.Internal, t.External) {
			result.Warnings = append(result.Warnings, "it leads to the same address as the internal path, so it cannot see a dead load balancer; set external.server")
		}
		return result
	})
}
