package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/inventory"
	"github.com/blackwatch-dev/blackwatch/internal/act/roster"
	"github.com/blackwatch-dev/blackwatch/internal/decide/peers"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// otherHosts has the daemons of a target's other hosts release their units and static pods. It fails for one that may
// still hold something, and only names a host where no hold is known of.
func (r *release) otherHosts(ctx context.Context, t *targets.Target, election string, involved bool) {
	chosen := func(d config.Dependent) bool {
		return d.OnHost() && d.ScaleDown != nil && (r.Dependent == "" || d.Name == r.Dependent)
	}
	hosts := roster.New(t, roster.Options{Election: election})
	if hosts == nil || !slices.ContainsFunc(t.Spec.Dependents, chosen) {
		return
	}
	hosts.Look(ctx)
	view := hosts.View()
	others := slices.DeleteFunc(view.Peers, func(p model.Peer) bool { return r.isThisHost(p, view) })
	if view.PeersUnseen != "" {
		r.tellHost(unseenHosts(view), errors.New(view.PeersUnseen))
		return
	}

	holds := func(p model.Peer) bool { return len(p.Status.Held) > 0 }
	request := model.ReleaseRequest{
		Dependent: r.Dependent, Override: r.override, EvenIfIdle: involved || slices.ContainsFunc(others, holds),
		Expires: peers.RequestExpiry(r.For, time.Now()),
	}
	loop.Each(others, parallelReleases, func(_ int, p model.Peer) {
		err := hosts.AskToRelease(ctx, p, request)
		switch r.tellHost("host "+p.Node, err); {
		case err != nil && (p.Live() || holds(p)):
			r.tell(t.Name, "", fmt.Errorf("host %s was not reached: %w", p.Node, err))
		case err == nil && holds(p):
			r.tell(t.Name, "host "+p.Node+": released", nil)
		}
	})
}

// isThisHost goes by the state directory. Without one, even this host is reached through its daemon.
func (r *release) isThisHost(p model.Peer, view model.Installation) bool {
	if p.Instance != "" || r.Host.CanHold() != nil {
		return p.Instance == r.Host.Instance()
	}
	hostname, _ := os.Hostname()
	return len(view.Hosts) == 1 || peers.SameHost(hostname, model.ControlPlaneHost{Name: p.Node})
}

func unseenHosts(view model.Installation) string {
	var names []string
	for _, host := range view.Hosts {
		names = append(names, host.Name)
	}
	if len(names) < 2 {
		return "other hosts"
	}
	return "other hosts among " + report.Names(names)
}

func (r *release) tellHost(host string, unreached error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.TellHost != nil {
		r.TellHost(host, unreached)
	}
}

// releaseForPeer does on this host what a `release` on another has asked for.
func (r *runner) releaseForPeer(ctx context.Context, request model.ReleaseRequest) (err error) {
	var subjects []scaler.Subject
	involved := request.EvenIfIdle
	for _, d := range inventory.InReleaseOrder(r.target, r.daemon.opts.Host) {
		if d.OnHost != nil && (request.Dependent == "" || d.Name == request.Dependent) {
			recorded, readErr := scaler.Inspect(ctx, d.OnHost)
			subjects, involved, err = append(subjects, d.OnHost), involved || recorded, errors.Join(err, readErr)
		}
	}
	if !involved {
		return err
	}
	for _, subject := range subjects {
		wasHeld, releaseErr := scaler.Release(ctx, subject, request.Override)
		if err = errors.Join(err, releaseErr); wasHeld && releaseErr == nil {
			r.journal.Log.Warnf("released %s because `release` was run on another host", subject)
		}
	}
	return err
}
