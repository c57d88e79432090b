package remedy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

const (
	// quietLook is how often the configurations of a healthy cluster are read, for what others have done.
	quietLook = time.Minute
	// quietRounds is the same in probe intervals, for a target that is not one of a fleet.
	quietRounds   = 2
	conflictPause = 200 * time.Millisecond
	// notPolled stands for never.
	notPolled = 365 * 24 * time.Hour
)

// bypassView changes whenever the probes give a reason to look again.
type bypassView struct {
	digest string
	bar    model.Bar
	// entrySeen is set while a webhooks probe sees a bypass.
	entrySeen bool
}

// A site is one webhook in one configuration. A webhook's name is unique only there.
type site struct{ configuration, webhook string }

// bypass keeps the matchConditions entries in line with the probes. Those of webhooks that the config does not list,
// it only reports, and removes when their time is over.
type bypass struct {
	Options
	spec     config.WebhookBypass
	interval time.Duration
	actor    *loop.Actor[bypassView]
	intent   latestIntent
	verdicts atomic.Pointer[[]verdict.Verdict]
	journal  *journal
	grants   *optionalGrants
	status   atomic.Pointer[[]model.Bypass]

	outages   map[site]*policy.WebhookOutage
	streaks   map[string]*policy.AnswerStreak
	namesakes map[string]*namesakes
}

func newBypass(opts Options) *bypass {
	b := &bypass{
		Options: opts, interval: intervalOf(opts.Spec), journal: &journal{notify: opts.Notify}, actor: loop.NewActor[bypassView](),
		grants:  newOptionalGrants(opts.Cluster),
		outages: map[site]*policy.WebhookOutage{}, streaks: map[string]*policy.AnswerStreak{}, namesakes: map[string]*namesakes{},
	}
	if opts.Spec.WebhookBypass != nil {
		b.spec = *opts.Spec.WebhookBypass
	}
	var status []model.Bypass
	for _, name := range b.names() {
		status = append(status, model.Bypass{Webhook: name})
		b.streaks[name] = &policy.AnswerStreak{}
	}
	b.status.Store(&status)
	b.verdicts.Store(new([]verdict.Verdict))
	return b
}

// buildBypass gives every target one, to look after the bypasses of others.
func buildBypass(opts Options) remedy { return newBypass(opts) }

func (b *bypass) start(ctx context.Context, running *sync.WaitGroup) {
	b.actor.Start(ctx, running, b.step)
}

func (b *bypass) addStatus(status *model.Remedies) { status.Bypasses = b.report(time.Now()) }

func (b *bypass) names() []string { return b.spec.Webhooks }

func (b *bypass) listed(webhook string) bool { return slices.Contains(b.names(), webhook) }

func (b *bypass) observe(verdicts []verdict.Verdict, intent model.Intent) {
	view := bypassView{entrySeen: slices.ContainsFunc(verdicts, func(v verdict.Verdict) bool { return v.Evidence.BypassSeen })}
	if len(b.names()) > 0 {
		verdicts := policy.BypassVerdicts(b.Spec, verdicts)
		b.verdicts.Store(&verdicts)
		digest := []string{fmt.Sprint(policy.AllUnknown(verdicts))}
		for _, name := range b.names() {
			digest = append(digest, policy.WitnessOf(verdicts, name))
		}
		view.digest, view.bar = strings.Join(digest, ","), intent.AnyBar()
	}
	replace(b.actor, func(bypassView) bypassView { return view })
	b.intent.set(intent)
}

// report works out what has expired as of now, since that needs no sight of the cluster.
func (b *bypass) report(now time.Time) []model.Bypass {
	status := slices.Clone(*b.status.Load())
	for i, s := range status {
		status[i].Expired = s.Active && !now.Before(s.Until)
	}
	return status
}

// A round is one look at all configurations.
type round struct {
	began    time.Time
	verdicts []verdict.Verdict
	bar      model.Bar
	status   map[string]model.Bypass
	// next is when to look again at the latest.
	next     time.Time
	conflict bool
	// failure is that of a write. inForce is set if a bypass stands that no such write was meant to change.
	failure error
	inForce bool
}

func (r *round) lookAgainBy(t time.Time) {
	if t.Before(r.next) {
		r.next = t
	}
}

func (r *round) lookAgainIfAhead(t time.Time) {
	if t.After(r.began) {
		r.lookAgainBy(t)
	}
}

func (b *bypass) quietPause() time.Duration {
	if b.Spec.Discover != nil {
		return quietLook
	}
	return min(quietLook, quietRounds*b.interval)
}

// hasCauseToLook spares a fleet all polling that its config has not asked for.
func (b *bypass) hasCauseToLook(view bypassView) bool {
	return b.Spec.Discover == nil || view.entrySeen || len(*b.status.Load()) > 0
}

func (b *bypass) list(ctx context.Context) ([]*configuration, error) {
	if len(b.names()) == 0 {
		return listIfPermitted(ctx, b.grants)
	}
	return listConfigurations(ctx, b.Cluster)
}

func (b *bypass) step(ctx, current context.Context, view bypassView) (time.Duration, error) {
	if !b.hasCauseToLook(view) {
		return notPolled, nil
	}
	r := &round{began: time.Now(), verdicts: *b.verdicts.Load(), bar: view.bar, status: map[string]model.Bypass{}}
	r.next = r.began.Add(b.quietPause())
	configurations, err := b.list(current)
	if current.Err() != nil {
		return 0, nil
	}
	if err != nil {
		b.cannotLook(r.verdicts, err)
		return b.interval, err
	}
	b.findNamesakes(configurations, r.verdicts)
	outages := map[site]*policy.WebhookOutage{}
	for _, c := range configurations {
		if c.concerns(b.names()) {
			if err := loop.ConfirmIntent(current, b.intent.get, b.OnLapse); err != nil {
				return 0, err
			}
		}
		if current.Err() != nil {
			return 0, nil
		}
		for _, w := range c.Webhooks {
			if b.ListedOnly && !b.listed(w.Name) {
				continue
			}
			at := site{c.String(), w.Name}
			b.outages[at] = cmp.Or(b.outages[at], &policy.WebhookOutage{})
			outages[at] = b.outages[at]
		}
		b.converge(ctx, c, r)
	}
	b.outages = outages
	if r.conflict {
		return conflictPause, nil
	}
	b.publish(r)

	for _, name := range b.names() {
		if _, open := b.openOutage(name); open || policy.WitnessOf(r.verdicts, name) != "" {
			r.lookAgainBy(time.Now().Add(b.interval))
		}
	}
	if b.examine(current, r) {
		return 0, nil
	}
	// Backing off from one configuration must not keep another's bypass beyond its time.
	if r.failure != nil && !r.inForce {
		return 0, r.failure
	}
	return time.Until(r.next), nil
}

func (b *bypass) cannotLook(verdicts []verdict.Verdict, err error) {
	clear(b.namesakes)
	status := slices.Clone(*b.status.Load())
	for i, s := range status {
		status[i].Message = err.Error()
		if b.listed(s.Webhook) {
			b.streaks[s.Webhook] = &policy.AnswerStreak{}
		}
		switch {
		case s.Active:
			b.journal.record(s.Webhook, "unbypass", model.Failed, err.Error())
		case policy.WitnessOf(verdicts, s.Webhook) != "":
			b.journal.record(s.Webhook, "bypass", model.Failed, err.Error())
		}
	}
	b.status.Store(&status)
}

func (b *bypass) situation(at site, r *round) policy.WebhookSituation {
	s := policy.WebhookSituation{
		Now: time.Now(), Instance: b.Instance, MaxDuration: b.spec.MaxDuration,
		Witness: policy.WitnessOf(r.verdicts, at.webhook), WitnessIsOld: policy.WitnessOf(policy.RecentVerdicts(b.Spec.Probes, r.verdicts, time.Now()), at.webhook) == "",
		Blind: policy.AllUnknown(r.verdicts), Bar: r.bar,
	}
	if answers, listed := b.streaks[at.webhook]; listed {
		s.Listed, s.AnsweringSince = true, answers.AnsweringSince()
	}
	if shared := b.namesakes[at.webhook]; shared != nil {
		shared.Narrow(&s, at.configuration)
	}
	return s
}

// converge brings one configuration to what the round calls for.
func (b *bypass) converge(ctx context.Context, c *configuration, r *round) {
	have, plans := c.standings(), map[string]policy.BypassPlan{}
	for name, was := range have {
		at := site{c.String(), name}
		o, s := b.outages[at], b.situation(at, r)
		if o == nil {
			plans[name] = policy.BypassPlan{Bypass: was}
			delete(have, name)
			continue
		}
		o.Note(was, b.Instance, s.Now)
		p := s.Decide(was, *o)
		if p.Entry && !was.Entry {
			p.Why = "probes find it dead; the control plane may pass until " + rfc3339(p.End())
		}
		plans[name] = p
	}
	err := b.apply(ctx, c, plans)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		r.conflict = true
		return
	}
	for name, was := range have {
		at := site{c.String(), name}
		p, o, s := plans[name], b.outages[at], b.situation(at, r)
		failed := err != nil && p.Bypass != was
		switch {
		case failed:
			p = policy.BypassPlan{Bypass: was, Why: describeFailure(c, err)}
			r.lookAgainBy(s.Now.Add(b.interval))
			r.failure = err
		case b.DryRun && p.Entry && !was.Entry:
			p = policy.BypassPlan{Bypass: was, Why: "would bypass: " + p.Why}
		case b.DryRun:
			p.Bypass = was
		default:
			o.Wrote(p, b.Instance, s.Now)
		}
		status := model.Bypass{Webhook: name, Message: p.Why}
		if p.Entry {
			status = activeStatus(at, p.Bypass, s.Expiry(p.Bypass, *o))
			status.Message += b.namesakes[name].spared()
			if failed {
				status.Message += "; " + p.Why
			} else {
				r.inForce = true
			}
			r.lookAgainIfAhead(s.Removal(p.Bypass, *o))
		}
		r.lookAgainIfAhead(p.OffUntil)
		if s.Listed || p.Entry {
			r.show(status)
		}
	}
}

// activeStatus describes an entry that is in force.
func activeStatus(at site, entry policy.Bypass, until time.Time) model.Bypass {
	status := model.Bypass{Webhook: at.webhook, Configuration: at.configuration, Active: true, Until: until}
	end := "its record cannot be read, so a daemon ends it a minute after it sees it"
	if entry.Readable(time.Now()) {
		status.Since, end = entry.Since, fmt.Sprintf("its end is at %s (made by %s)", rfc3339(until), evidence.Cut(entry.Owner, 100))
	}
	status.Message = fmt.Sprintf("the control plane passes %s unchecked; %s", at.configuration, end)
	return status
}

// show gives a webhook its status. Of several sites, the active one that ends first speaks for all.
func (r *round) show(status model.Bypass) {
	shown := r.status[status.Webhook]
	switch {
	case shown.Active && (!status.Active || shown.Until.Before(status.Until)):
	case !status.Active && status.Message == "" && shown.Message != "":
	default:
		r.status[status.Webhook] = status
	}
}

func describeFailure(c *configuration, err error) string {
	return fmt.Sprintf("cannot patch %s: %s", c, kube.Describe(err))
}

// apply carries out and reports the plans for one configuration's webhooks. A conflict is not reported.
func (b *bypass) apply(ctx context.Context, c *configuration, plans map[string]policy.BypassPlan) (err error) {
	have, want := c.standings(), map[string]policy.Bypass{}
	for name, p := range plans {
		want[name] = p.Bypass
	}
	if !maps.Equal(have, want) && !b.DryRun {
		err = b.save(ctx, c, want)
	}
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || ctx.Err() != nil {
		return err
	}
	for _, w := range c.Webhooks {
		was, p := have[w.Name], plans[w.Name]
		action, done := "unbypass", "removed the bypass from"
		if p.Entry {
			action, done = "bypass", "added a bypass to"
		}
		switch {
		case p.Refused:
			b.journal.record(w.Name, "bypass", model.Withheld, p.Why)
		case err != nil && p.Bypass != was:
			b.journal.record(w.Name, action, model.Failed, describeFailure(c, err))
		case p.Entry == was.Entry:
		case b.DryRun:
			b.journal.record(w.Name, action, model.DryRun, fmt.Sprintf("would have %s %s", done, c))
		default:
			b.journal.record(w.Name, action, model.Done, fmt.Sprintf("%s %s: %s", done, c, p.Why))
		}
	}
	return err
}

// save writes to a configuration. The config's grants cover only those that have a listed webhook.
func (b *bypass) save(ctx context.Context, c *configuration, want map[string]policy.Bypass) error {
	write := func() error { return c.save(ctx, b.Cluster, want) }
	if slices.ContainsFunc(b.names(), c.has) {
		return write()
	}
	return b.grants.try(ctx, write, kube.Access{Verb: "patch", Resource: c.resource, Name: c.Metadata.Name})
}

func (b *bypass) publish(r *round) {
	for _, name := range b.names() {
		if _, found := r.status[name]; !found {
			r.status[name] = model.Bypass{Webhook: name, Message: "no configuration has a webhook of this name"}
		}
		if policy.WitnessOf(r.verdicts, name) == "" && r.status[name].Message == "" {
			b.journal.reset(name)
		}
	}
	for _, shown := range *b.status.Load() {
		if _, still := r.status[shown.Webhook]; !still {
			b.journal.reset(shown.Webhook)
		}
	}
	b.status.Store(new(slices.SortedFunc(maps.Values(r.status), func(x, y model.Bypass) int { return cmp.Compare(x.Webhook, y.Webhook) })))
}
