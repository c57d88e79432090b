// Package roster lets the instances of one installation see each other, through the Leases of their leaseRenewal probes.
//
// The probe's renewals show that an instance lives. The roster adds its status as an annotation, and writes only when
// that changes. Nothing waits for it: it is down whenever the apiserver is.
package roster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/peers"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
)

const (
	// calmPoll bounds how long `release` waits for a peer. claimPoll is the pace while an alert waits for one.
	calmPoll, claimPoll = 5 * time.Second, 500 * time.Millisecond
	// lookTimeout is short, since a page waits for a look that hangs.
	lookTimeout = 3 * time.Second
)

// Options say who looks.
type Options struct {
	// Election names the config's leader Lease, if any.
	Election string

	// The rest is a daemon's. Node is the name of its host.
	Instance, Node string
	DryRun         bool
	// Status returns this instance's gaps and holds.
	Status func() model.PeerStatus
	// HasTarget reports whether the daemon's config has a target of that name.
	HasTarget func(name string) bool
	// Release carries out a peer's request.
	Release func(context.Context, model.ReleaseRequest) error
	// OnView, if it is set, is told the outcome of each look.
	OnView func(model.Installation)
	Log    logrus.FieldLogger
}

// A Roster keeps one target's view of its installation. A nil one sees nothing.
type Roster struct {
	Options
	target string
	conn   *kube.Connection
	// namespace has the instances' Leases. It is empty if there is no leaseRenewal probe.
	namespace string
	onHost    bool
	poll      time.Duration
	wake      loop.Signal

	// Owned by whoever looks.
	hosts     hostWatch
	instances []peers.Instance
	failures  loop.Once

	mu    sync.Mutex
	view  model.Installation
	pages model.Pages
}

// New returns nil for a target that has neither a leaseRenewal probe nor a dependent on the host, and for a discovered
// one: a fleet cannot afford the requests.
func New(t *targets.Target, opts Options) *Roster {
	r := &Roster{
		Options: opts, target: t.Name, poll: calmPoll, wake: loop.NewSignal(),
		onHost: slices.ContainsFunc(t.Spec.Dependents, config.Dependent.OnHost),
		view:   model.Installation{PeersUnseen: "they have not been looked for yet"},
	}
	for _, p := range t.Spec.Probes {
		if p.LeaseRenewal != nil && p.In != config.InManagement {
			r.namespace, r.poll = p.LeaseRenewal.Namespace, min(max(p.Interval, claimPoll), calmPoll)
			break
		}
	}
	if t.Spec.Discover != nil || t.Internal == nil || r.namespace == "" && !r.onHost {
		return nil
	}
	r.conn = t.Internal.Scoped(kube.OwnNamespace)
	r.hosts = hostWatch{conn: r.conn, relistAfter: 6 * r.poll}
	if opts.Instance != "" {
		r.hosts.confirmAfter = peers.DownAfter
	}
	return r
}

// View returns the outcome of the latest look, without I/O.
func (r *Roster) View() model.Installation {
	if r == nil {
		return model.Installation{}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.view
}

// OwnNode returns the name of this host's Node, as far as it is known.
func (r *Roster) OwnNode() string {
	if r == nil {
		return ""
	}
	hosts := r.View().Hosts
	for _, host := range hosts {
		if peers.SameHost(r.Node, host) || len(hosts) == 1 {
			return host.Name
		}
	}
	return r.Node
}

// SetPages tells the peers which alerts this instance sends.
func (r *Roster) SetPages(pages model.Pages) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !maps.Equal(r.pages, pages) {
		r.pages = pages
		r.wake.Raise()
	}
}

// Run looks again and again, until ctx ends.
func (r *Roster) Run(ctx context.Context) {
	for ctx.Err() == nil {
		_ = loop.Guard(func() error { r.Look(ctx); return nil }) // it is logged
		pause := r.poll
		if view := r.View(); view.PeersUnseen == "" && slices.ContainsFunc(view.Peers, claimsAPage) {
			pause = claimPoll
		}
		r.wake.Wait(ctx, pause)
	}
}

func claimsAPage(p model.Peer) bool {
	return p.Live() && slices.Contains(slices.Collect(maps.Values(p.Status.Pages)), model.PageClaimed)
}

// Look brings the view up to date. A daemon also stores its status, and carries out what a peer has asked of it.
func (r *Roster) Look(ctx context.Context) {
	if r == nil {
		return
	}
	// A daemon has one timeout for each step, and a command one for both.
	if r.Instance == "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, lookTimeout)
		defer cancel()
	}
	err := r.exchange(ctx)
	if r.View().HostsListed {
		r.show(err) // a page may be waiting for it
	}
	if hostsErr := r.hosts.look(ctx, r.instances); err == nil && r.onHost && !r.hosts.listed {
		err = hostsErr
	}
	r.show(err)
}

func (r *Roster) show(err error) {
	view := model.Installation{Hosts: slices.Clone(r.hosts.hosts), HostsListed: r.hosts.listed}
	var expected []model.ControlPlaneHost
	if r.onHost && err == nil {
		expected = view.Hosts
	}
	view.Peers = peers.List(r.instances, expected)
	if err != nil {
		view.PeersUnseen = kube.Describe(err)
	}
	r.mu.Lock()
	r.view = view
	r.mu.Unlock()
	if r.OnView != nil {
		r.OnView(view)
	}
}

var (
	errNoLease     = errors.New("the target has no leaseRenewal probe, by whose Leases instances find each other")
	errOwnLeaseOld = errors.New("this instance has not renewed its own Lease, so the others' silence says nothing")
)

// exchange reads the instances' Leases, and brings our own up to date.
func (r *Roster) exchange(ctx context.Context) error {
	if r.namespace == "" {
		return errNoLease
	}
	for attempt := 0; ; attempt++ {
		leases, err := r.listLeases(ctx)
		if err != nil {
			return err
		}
		r.instances = r.instancesOf(leases)
		if r.Instance == "" {
			return nil
		}
		if r.DryRun {
			r.instances = append(slices.DeleteFunc(r.instances, isSelf), peers.Instance{Name: r.Instance, Status: r.status(), Self: true})
			return nil
		}
		own := slices.IndexFunc(leases, func(l lease) bool { return l.instance == r.Instance })
		if own < 0 || !leases[own].live() {
			return errOwnLeaseOld
		}
		// After a write the Leases are read again: a claim counts only beside the others' of the same moment.
		const mostWrites = 3
		if attempt == mostWrites {
			return nil
		}
		if changed, err := r.update(ctx, leases[own]); !changed || err != nil {
			return err
		}
	}
}

func isSelf(i peers.Instance) bool { return i.Self }

func (r *Roster) status() model.PeerStatus {
	status := r.Status()
	status.Election, status.Node, status.OnHost = r.Election, r.Node, r.onHost
	r.mu.Lock()
	defer r.mu.Unlock()
	status.Pages = r.pages
	return status
}

// update stores our status and takes off a request that has been met. It reports whether the Lease has changed since it was read.
func (r *Roster) update(ctx context.Context, own lease) (changed bool, _ error) {
	if request, asked := own.requests()[r.target]; asked && peers.MayCarryOut(request, time.Now()) && r.release(ctx, request) {
		changed = own.setRequest(r.target, nil)
	}
	// Our Lease is renewed for all targets, so the status of one that has left the config would be believed for good.
	for target := range own.statuses() {
		if target != r.target && !r.HasTarget(target) {
			changed = own.dropStatus(target) || changed
		}
	}
	if changed = own.setStatus(r.target, r.status()) || changed; !changed {
		return false, nil
	}
	if err := r.store(ctx, own); !apierrors.IsConflict(err) {
		return true, err
	}
	return true, nil
}

// release reports whether the request has been met.
func (r *Roster) release(ctx context.Context, request model.ReleaseRequest) bool {
	err := r.Release(ctx, request)
	if err != nil && r.failures.News("release", err.Error()) {
		r.Log.WithError(err).Error("cannot carry out a `release` that was run on another host")
	}
	return err == nil
}
