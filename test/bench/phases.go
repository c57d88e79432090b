package main

import (
	"context"
	"errors"
	"fmt"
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
	prober *prober
	result result

	// crossed is when failureFraction of the Leases reached the threshold.
	crossed time.Time
}

func (b *bench) close() {
	if b.prober != nil {
		b.prober.Kill()
	}
	b.seed.close()
}

func (b *bench) explain(err error) error {
	if b.prober == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%w\nThe end of the prober's log:\n%s", err, b.prober.Tail(20))
}

// pause waits for d, and fails if the prober ends meanwhile.
func (b *bench) pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-b.prober.Done():
		return fmt.Errorf("the prober ended with code %d", b.prober.ExitCode())
	}
}

// await waits until done, or for the limit: a prober that is too slow is a result, not an error.
func (b *bench) await(ctx context.Context, limit time.Duration, done func() bool) error {
	for deadline := time.Now().Add(limit); !done() && time.Now().Before(deadline); {
		if err := b.pause(ctx, 500*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) buildSeed(ctx context.Context) error { return b.build(ctx, b.options) }

// warm starts the prober on the full seed, as after a swap of the image.
func (b *bench) warm(ctx context.Context) (err error) {
	if b.prober, err = startProber(b.binary, b.proberArgs); err != nil {
		return err
	}
	if err := b.pause(ctx, b.warmUp); err != nil {
		return err
	}
	b.hangingPath.Set(controlplane.Hang)
	return nil
}

func (b *bench) measureSteadyState(ctx context.Context) error {
	before, err := b.readUsage(ctx)
	if err != nil {
		return err
	}
	var profile errgroup.Group
	profile.Go(func() error { return b.prober.saveCPUProfile(ctx, b.profiles, "steady", b.steady) })
	if err := errors.Join(b.pause(ctx, b.steady), profile.Wait()); err != nil {
		return err
	}
	after, err := b.readUsage(ctx)
	if err != nil {
		return err
	}
	b.result.steady = after.since(before)
	if b.result.withShoots, err = b.readHoldings(ctx); err != nil {
		return err
	}
	return b.prober.saveHeapProfile(ctx, b.profiles, "steady")
}

func (b *bench) cutOff(ctx context.Context) error {
	b.kubelets.CutOff()
	oldest := b.kubelets.SilentSince(0)
	b.result.oldestLease = time.Since(oldest)
	b.crossed = b.kubelets.SilentSince(failureFraction).Add(b.threshold())

	var profile errgroup.Group
	profile.Go(func() error { return b.prober.saveCPUProfile(ctx, b.profiles, "outage", b.grace) })
	err := b.await(ctx, b.threshold()+b.limit, func() bool { return b.allAt(func(string) int32 { return 0 }) })
	if err := errors.Join(err, profile.Wait()); err != nil {
		return err
	}
	for _, held := range b.firstScalings(b.crossed.Add(-earlyTolerance), 0) {
		b.result.late = append(b.result.late, held.Sub(b.crossed))
		if held.Before(oldest.Add(b.grace)) {
			b.result.inTime++
		}
	}
	return b.prober.saveHeapProfile(ctx, b.profiles, "outage")
}

func (b *bench) reconnect(ctx context.Context) error {
	reconnected := time.Now()
	b.kubelets.Reconnect()
	if err := b.await(ctx, b.limit, func() bool { return b.allAt(originalReplicas) }); err != nil {
		return err
	}
	for _, back := range b.firstScalings(reconnected, originalReplicas(gardener.ControllerManager)) {
		b.result.back = append(b.result.back, back.Sub(reconnected))
	}
	b.result.notRestored = b.countNotAt(originalReplicas)
	for _, scaling := range b.workloads.Scalings() {
		if b.isFalse(scaling, reconnected) {
			b.result.falseActions++
		}
	}
	return nil
}

// earlyTolerance allows for a prober that takes the time from the apiserver, which tells whole seconds.
const earlyTolerance = time.Second

// isFalse reports whether a change came without cause, or went to a wrong count.
func (b *bench) isFalse(s controlplane.Scaling, reconnected time.Time) bool {
	if s.To == 0 {
		return b.hangs[s.Namespace] || s.Time.Before(b.crossed.Add(-earlyTolerance))
	}
	return s.Time.Before(reconnected) || s.To != originalReplicas(s.Name)
}

// firstScalings returns when each shoot's kube-controller-manager first went to that count, from a moment on.
func (b *bench) firstScalings(from time.Time, replicas int32) map[string]time.Time {
	first := map[string]time.Time{}
	for _, s := range b.workloads.Scalings() {
		if s.Name == gardener.ControllerManager && s.To == replicas && !s.Time.Before(from) && first[s.Namespace].IsZero() && !b.hangs[s.Namespace] {
			first[s.Namespace] = s.Time
		}
	}
	return first
}

func (b *bench) allAt(want func(deployment string) int32) bool { return b.countNotAt(want) == 0 }

// countNotAt counts the Deployments of answering shoots that do not have the wanted replicas.
func (b *bench) countNotAt(want func(deployment string) int32) (count int) {
	latest := map[[2]string]int32{}
	for _, s := range b.workloads.Scalings() {
		latest[[2]string{s.Namespace, s.Name}] = s.To
	}
	for shoot, hangs := range b.hangs {
		for name := range original {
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

func (b *bench) removeShoots(ctx context.Context) (err error) {
	if b.result.peakMemory, err = b.prober.peakMemory(); err != nil {
		return err
	}
	// While it hangs, the proxy does not notice that a client has left.
	b.hangingPath.Set(controlplane.Pass)
	if err := b.deleteClusters(ctx); err != nil {
		return err
	}
	const settle = 5 * time.Second // for goroutines that end after their connection
	if err := b.await(ctx, b.grace, func() bool { return b.shootConnections() == 0 }); err != nil {
		return err
	}
	if err := b.pause(ctx, settle); err != nil {
		return err
	}
	b.result.withoutShoots, err = b.readHoldings(ctx)
	return err
}
