package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/gardener"
)

// failureFraction is upstream's default, which Gardener leaves alone.
const failureFraction = 0.6

type bench struct {
	options
	seed
	report report
}

// A run takes one process through a steady state, an outage and the recovery.
type run struct {
	*bench
	prober *prober
	// deployments are those that it is expected to hold.
	deployments []string
	result      result

	began time.Time
	// crossed is when failureFraction of the Leases reached the threshold.
	crossed time.Time
}

// measureProber starts the prober on the full seed, as after a swap of the image. The last run removes the shoots.
func (b *bench) measureProber(ctx context.Context, last bool) error {
	binary, err := freshCopy(b.binary, b.cp.Dir)
	if err != nil {
		return err
	}
	prober, err := startProber(binary, b.proberArgs)
	if err != nil {
		return err
	}
	defer prober.Kill()
	r := &run{bench: b, prober: prober, deployments: slices.Collect(maps.Keys(original))}
	r.result.shoots = b.shoots
	if err := r.measure(ctx, b.warmUp, b.steady); err != nil {
		return err
	}
	if b.report.runs = append(b.report.runs, r.result); !last {
		return nil
	}
	return r.removeShoots(ctx)
}

func (r *run) measure(ctx context.Context, warmUp, steady time.Duration) error {
	r.began, r.result.answering = time.Now(), r.shoots-r.hanging
	// While it hangs, the proxy does not notice that a client has left.
	defer r.hangingPath.Set(controlplane.Pass)
	for _, phase := range []struct {
		doing string
		run   func(context.Context) error
	}{
		{fmt.Sprint("warming up for ", warmUp), func(ctx context.Context) error { return r.pause(ctx, warmUp) }},
		{fmt.Sprint("measuring the steady state for ", steady), func(ctx context.Context) error { return r.measureSteadyState(ctx, steady) }},
		{"cutting off every kubelet", r.cutOff},
		{"reconnecting them", r.reconnect},
	} {
		say("  %s", phase.doing)
		if err := phase.run(ctx); errors.Is(err, context.Canceled) {
			return err
		} else if err != nil {
			return fmt.Errorf("%w\nThe end of the prober's log:\n%s", err, r.prober.Tail(20))
		}
	}
	return nil
}

// pause waits for d, and fails if the prober ends meanwhile.
func (r *run) pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-r.prober.Done():
		return fmt.Errorf("the prober ended with code %d", r.prober.ExitCode())
	}
}

// await waits until done, or for the limit: a prober that is too slow is a result, not an error.
func (r *run) await(ctx context.Context, limit time.Duration, done func() bool) error {
	for deadline := time.Now().Add(limit); !done() && time.Now().Before(deadline); {
		if err := r.pause(ctx, 500*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) measureSteadyState(ctx context.Context, length time.Duration) error {
	if !r.onNodeLists {
		r.hangingPath.Set(controlplane.Hang)
	}
	before, err := r.readUsage(ctx)
	if err != nil {
		return err
	}
	var profile errgroup.Group
	profile.Go(func() error { return r.prober.saveCPUProfile(ctx, r.profiles, "steady", length) })
	if err := errors.Join(r.pause(ctx, length), profile.Wait()); err != nil {
		return err
	}
	after, err := r.readUsage(ctx)
	if err != nil {
		return err
	}
	r.result.steady = after.since(before)
	return r.prober.saveHeapProfile(ctx, r.profiles, "steady")
}

func (r *run) cutOff(ctx context.Context) error {
	r.kubelets.CutOff()
	oldest := r.kubelets.SilentSince(0)
	r.result.oldestLease = time.Since(oldest)
	r.crossed = r.kubelets.SilentSince(failureFraction).Add(r.threshold())

	var profile errgroup.Group
	profile.Go(func() error { return r.prober.saveCPUProfile(ctx, r.profiles, "outage", r.grace) })
	err := r.await(ctx, r.threshold()+r.limit, func() bool { return r.allAt(func(string) int32 { return 0 }) })
	if err := errors.Join(err, profile.Wait()); err != nil {
		return err
	}
	for _, held := range r.firstScalings(r.crossed.Add(-earlyTolerance), 0) {
		r.result.late = append(r.result.late, held.Sub(r.crossed))
		if held.Before(oldest.Add(r.grace)) {
			r.result.inTime++
		}
	}
	return r.prober.saveHeapProfile(ctx, r.profiles, "outage")
}

func (r *run) reconnect(ctx context.Context) (err error) {
	reconnected := time.Now()
	r.kubelets.Reconnect()
	if err := r.await(ctx, r.limit, func() bool { return r.allAt(originalReplicas) }); err != nil {
		return err
	}
	for _, back := range r.firstScalings(reconnected, originalReplicas(gardener.ControllerManager)) {
		r.result.back = append(r.result.back, back.Sub(reconnected))
	}
	r.result.notRestored = r.countNotAt(originalReplicas)
	for _, scaling := range r.workloads.Scalings() {
		if scaling.Time.After(r.began) && r.isFalse(scaling, reconnected) {
			r.result.falseActions++
		}
	}
	r.result.peakMemory, err = r.prober.PeakMemory()
	return err
}

// earlyTolerance allows for a prober that takes the time from the apiserver, which tells whole seconds.
const earlyTolerance = time.Second

// isFalse reports whether a change came without cause, or went to a wrong count.
func (r *run) isFalse(s controlplane.Scaling, reconnected time.Time) bool {
	if s.To == 0 {
		return r.hangs[s.Namespace] || s.Time.Before(r.crossed.Add(-earlyTolerance))
	}
	return s.Time.Before(reconnected) || s.To != originalReplicas(s.Name)
}

// firstScalings returns when each shoot's kube-controller-manager first went to that count, from a moment on.
func (r *run) firstScalings(from time.Time, replicas int32) map[string]time.Time {
	first := map[string]time.Time{}
	for _, s := range r.workloads.Scalings() {
		if s.Name == gardener.ControllerManager && s.To == replicas && !s.Time.Before(from) && first[s.Namespace].IsZero() && !r.hangs[s.Namespace] {
			first[s.Namespace] = s.Time
		}
	}
	return first
}

func (r *run) allAt(want func(deployment string) int32) bool { return r.countNotAt(want) == 0 }

// countNotAt counts the Deployments of answering shoots that do not have the wanted replicas.
func (r *run) countNotAt(want func(deployment string) int32) (count int) {
	latest := map[[2]string]int32{}
	for _, s := range r.workloads.Scalings() {
		latest[[2]string{s.Namespace, s.Name}] = s.To
	}
	for shoot, hangs := range r.hangs {
		for _, name := range r.deployments {
			replicas, changed := latest[[2]string{shoot, name}]
			if !changed {
				replicas = originalReplicas(name)
			}
			if !hangs && replicas != want(name) {
				count++
			}
		}
	}
	return count
}

func (r *run) removeShoots(ctx context.Context) (err error) {
	say("Removing every shoot")
	if r.report.withShoots, err = r.readHoldings(ctx); err != nil {
		return err
	}
	if err := r.deleteClusters(ctx); err != nil {
		return err
	}
	const settle = 5 * time.Second // for goroutines that end after their connection
	if err := r.await(ctx, r.grace, func() bool { return r.shootConnections() == 0 }); err != nil {
		return err
	}
	if err := r.pause(ctx, settle); err != nil {
		return err
	}
	r.report.withoutShoots, err = r.readHoldings(ctx)
	return err
}
