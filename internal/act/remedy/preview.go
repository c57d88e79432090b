package remedy

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

const (
	previewTimeout = 20 * time.Second
	noAnswer       = "cannot tell, since the cluster has not answered in time"
	// previewSteps lets the bypass read, ask the webhooks, and then decide by their answers.
	previewSteps = 2
)

// A Preview says in sentences what stands of each remedy, and then what would be done to it or is barred.
type Preview struct {
	// KeepAlive is empty unless nodeKeepAlive is configured.
	KeepAlive []string
	// Zombies is empty unless marks are configured.
	Zombies []string
	// Bypasses go by webhook. They cover those that the config lists, and any other that is bypassed.
	Bypasses map[string][]string
}

// PreviewOf takes the remedies' next step as a dry run. The verdicts are taken to be fresh.
func PreviewOf(ctx context.Context, opts Options, verdicts []verdict.Verdict, intent model.Intent) (preview Preview) {
	if opts.Cluster == nil {
		return preview
	}
	opts.DryRun = true
	if opts.Spec.NodeKeepAlive != nil {
		preview.KeepAlive = previewKeepAlive(ctx, opts, verdicts, intent)
	}
	if opts.Spec.Zombies != nil {
		preview.Zombies = previewZombies(ctx, opts, verdicts, intent)
	}
	preview.Bypasses = previewBypasses(ctx, opts, verdicts, intent)
	return preview
}

func previewKeepAlive(ctx context.Context, opts Options, verdicts []verdict.Verdict, intent model.Intent) []string {
	var steps []string
	opts.Notify = func(a model.Action) { steps = append(steps, a.Message) }
	k := newKeepAlive(opts)
	k.observe(verdicts, intent)
	var status model.Remedies
	k.addStatus(&status)
	_, _ = k.renewDue(ctx, ctx, k.renewer.Intent())
	return append([]string{cmp.Or(status.KeepAlive.Message, "no node is kept")}, steps...)
}

func previewZombies(ctx context.Context, opts Options, verdicts []verdict.Verdict, intent model.Intent) []string {
	ctx, cancel := context.WithTimeout(ctx, previewTimeout)
	defer cancel()
	var steps []string
	opts.Notify = func(a model.Action) { steps = append(steps, a.Message) }
	z := newZombies(opts)

	// A step does not list while it is blind, so it cannot be left to count.
	objects, err := z.listScope(ctx)
	if err != nil {
		return []string{"cannot tell: " + err.Error()}
	}
	standing := "nothing is marked"
	if marked := len(slices.DeleteFunc(objects, func(o object) bool { return o.Owner == "" })); marked > 0 {
		standing = "marks stand on " + evidence.Count(marked, "object")
	}

	z.observe(verdicts, intent)
	_, _ = z.step(ctx, ctx, z.actor.Intent()) // it tells of its own failure
	switch status := z.status.Load(); {
	case ctx.Err() != nil:
		steps = []string{noAnswer}
	case len(steps) == 0 && status.Message != "":
		steps = []string{status.Message}
	}
	return append([]string{standing}, steps...)
}

func previewBypasses(ctx context.Context, opts Options, verdicts []verdict.Verdict, intent model.Intent) map[string][]string {
	ctx, cancel := context.WithTimeout(ctx, previewTimeout)
	defer cancel()
	steps := map[string][]string{}
	opts.Notify = func(a model.Action) { steps[a.Dependent] = append(steps[a.Dependent], a.Message) }
	b := newBypass(opts)

	before := b.status.Load()
	var err error
	for range previewSteps {
		b.observe(confirmedNow(verdicts), intent)
		var pause time.Duration
		if pause, err = b.step(ctx, ctx, b.actor.Intent()); pause > 0 || err != nil {
			break
		}
	}
	timedOut := b.status.Load() == before

	previews := map[string][]string{}
	for _, status := range b.report(time.Now()) {
		switch name := status.Webhook; {
		case status.Active:
			previews[name] = append([]string{status.Message}, steps[name]...)
		case err != nil:
			previews[name] = []string{"cannot tell: " + err.Error()}
		case timedOut:
			previews[name] = []string{noAnswer}
		case status.Message == "":
			previews[name] = []string{"not bypassed, and no probe finds it dead"}
		default:
			previews[name] = []string{"not bypassed", status.Message}
		}
	}
	return previews
}

func confirmedNow(verdicts []verdict.Verdict) []verdict.Verdict {
	verdicts = slices.Clone(verdicts)
	for i := range verdicts {
		verdicts[i].Confirmed = time.Now()
	}
	return verdicts
}
