package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/act/inventory"
	"github.com/blackwatch-dev/blackwatch/internal/act/remedy"
	"github.com/blackwatch-dev/blackwatch/internal/decide/installation"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

const parallelReleases = 16

// ReleaseOptions say what to release.
type ReleaseOptions struct {
	Host *host.Host
	// Target and Dependent narrow the release by name. Target may also name a whole entry of the config.
	Target, Dependent string
	// All keeps a daemon off every target, as naming each would.
	All bool
	// For is how long a daemon is to keep off what was released.
	For time.Duration
	// Tell is called, one call at a time, for each thing that was done.
	Tell func(target, message string)
	// TellHost, if not nil, is called likewise for each other host: with nil if its daemon has confirmed the release.
	TellHost func(host string, unreached error)
	// Kubeconfigs is as in Options.
	Kubeconfigs kube.Kubeconfigs
}

// Release undoes holds, marks and bypasses, with or without a running daemon. It goes on after a failure.
func Release(ctx context.Context, cfg *config.Config, opts ReleaseOptions) error {
	s := takeSurvey(ctx, cfg, opts.Kubeconfigs, false)
	defer s.close()
	r := newRelease(opts, s.problems...)
	chosen, err := r.choose(s.Targets)
	if err != nil {
		return errors.Join(append(r.errs, err)...)
	}
	loop.Each(chosen, parallelReleases, func(_ int, t *targets.Target) {
		involved := r.target(ctx, t)
		r.otherHosts(ctx, t, installation.LeaseName(cfg), involved)
	})
	if opts.Target == "" && opts.Dependent == "" {
		r.orphans(ctx, cfg, s)
	}
	return errors.Join(r.errs...)
}

// operator names who runs this command, for the history. It is no proof.
func operator() string {
	name := os.Getenv("SUDO_USER")
	if current, err := user.Current(); name == "" && err == nil {
		name = current.Username
	}
	machine, _ := os.Hostname()
	return name + "@" + machine
}

type release struct {
	ReleaseOptions
	override *model.Override

	mu   sync.Mutex
	errs []error
}

func newRelease(opts ReleaseOptions, errs ...error) *release {
	r := &release{ReleaseOptions: opts, errs: errs}
	if opts.For > 0 {
		r.override = &model.Override{By: model.ByRelease, Until: time.Now().Add(opts.For).UTC().Truncate(time.Millisecond), User: operator()}
	}
	return r
}

func (r *release) tell(target, message string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.errs = append(r.errs, fmt.Errorf("%s: %w", target, err))
	} else if message != "" {
		r.Tell(target, message)
	}
}

func (r *release) tellDone(target string) func(model.Action) {
	return func(a model.Action) {
		if a.Outcome == model.Done {
			r.tell(target, a.Message, nil)
		}
	}
}

func (r *release) choose(all []*targets.Target) (chosen []*targets.Target, err error) {
	// A whole name means that target alone, though a discovered cluster may be called the same.
	if i := slices.IndexFunc(all, func(t *targets.Target) bool { return t.Name == r.Target }); i >= 0 {
		all = all[i : i+1]
	}
	var targetNames, dependentNames []string
	for _, t := range all {
		targetNames = append(targetNames, t.Name)
		if entry, own, _ := strings.Cut(t.Name, "/"); r.Target == "" || slices.Contains([]string{t.Name, entry, own}, r.Target) {
			chosen = append(chosen, t)
			for _, d := range t.Spec.Dependents {
				if d.Restart == nil && !slices.Contains(dependentNames, d.Name) {
					dependentNames = append(dependentNames, d.Name)
				}
			}
		}
	}
	switch {
	case r.Target != "" && len(chosen) == 0:
		return nil, fmt.Errorf("there is no target %q; the config has: %s", r.Target, report.Names(targetNames))
	case r.Dependent != "" && !slices.Contains(dependentNames, r.Dependent):
		return nil, fmt.Errorf("there is no dependent %q that can be held; the config has: %s", r.Dependent, report.Names(dependentNames))
	}
	return chosen, nil
}

// target reports whether the target was named, or had something held.
func (r *release) target(ctx context.Context, t *targets.Target) (involved bool) {
	dependents := slices.DeleteFunc(inventory.InReleaseOrder(t, r.Host), func(d inventory.Dependent) bool { return r.Dependent != "" && d.Name != r.Dependent })
	if err := t.MayWake(ctx, queue.Urgent); err != nil {
		// A seed always has some sleeping shoots. Only one that is held makes the release incomplete.
		if !errors.Is(err, policy.ErrHandedBack) || slices.ContainsFunc(dependents, func(d inventory.Dependent) bool { return mayBeHeld(ctx, d) }) {
			r.tell(t.Name, "", err)
		}
		return false
	}

	// A target that was not named and has nothing held keeps its protection. Otherwise the override goes on
	// all its dependents, or a later level would go down just after the release.
	involved = r.All || r.Target != "" || r.Dependent != ""
	dependents = slices.DeleteFunc(dependents, func(d inventory.Dependent) bool {
		if d.OnHost != nil && r.Host.CanHold() != nil {
			r.tell(t.Name, "", fmt.Errorf("cannot see whether %s is held: give --state-dir (the packaged service uses /var/lib/blackwatch)", d.Holdable))
			return true
		}
		recorded, err := scaler.Inspect(ctx, d.Holdable)
		if involved = involved || recorded; err != nil {
			r.tell(t.Name, "", fmt.Errorf("read %s: %w", d.Holdable, err))
		}
		return err != nil
	})
	for _, d := range dependents {
		if involved {
			r.subject(ctx, t.Name, d.Holdable, r.override)
		}
	}
	if r.Dependent == "" {
		remedies := remedy.New(remedy.Options{Spec: t.Spec, Cluster: t.Internal, Instance: r.Host.Instance(), Notify: r.tellDone(t.Name)})
		undo := remedies.Undo
		if r.All || r.Target != "" {
			undo = remedies.KeepOff
		}
		r.tell(t.Name, "", undo(ctx, r.For))
	}
	return involved
}

func (r *release) subject(ctx context.Context, target string, subject scaler.Subject, override *model.Override) {
	wasHeld, err := scaler.Release(ctx, subject, override)
	var parts []string
	if wasHeld {
		parts = append(parts, "released")
	}
	if override != nil {
		parts = append(parts, "no hold before "+override.Until.Format(time.RFC3339))
	} else if target != uncovered {
		parts = append(parts, "may be held again")
	}
	if len(parts) > 0 || err != nil {
		r.tell(target, fmt.Sprintf("%s: %s", subject, strings.Join(parts, "; ")), err)
	}
}

// undoListed puts back a hold that was found with no config, in a cluster or on this host.
func (r *release) undoListed(ctx context.Context, subject scaler.Subject, listed policy.Object) {
	wasHeld, err := scaler.Release(ctx, subject, r.override)
	if err != nil {
		r.tell("not done", "", err)
		return
	}
	message := "nothing was put back, and its record is gone"
	if wasHeld {
		message = "released"
	} else if listed.Was != "" {
		message += ", since its owner has taken it over; it had " + listed.Was + " before the hold"
	}
	if r.override != nil && !listed.Ignored { // what is ignored is given no override
		message += "; no hold before " + r.override.Until.Format(time.RFC3339)
	}
	r.tell(undone, fmt.Sprintf("%s: %s", subject, message), nil)
}

// uncovered stands in for the target of a hold that no target claims.
const uncovered = "not in the config"

func (r *release) orphans(ctx context.Context, cfg *config.Config, s *survey) {
	claims := inventory.NewClaims(s.Snapshot, r.Host)
	records, err := claims.OrphansOnHost(ctx)
	if claims.Complete { // or a target that is not known may claim what we find
		found, searchErr := inventory.NewOrphanSearch(cfg, s.management).Run(ctx, claims, true)
		records, err = append(records, found.Records...), errors.Join(err, searchErr)
		if gaps := found.Unsearched; len(gaps) == 1 {
			r.tell(uncovered, gaps[0].Error(), nil)
		} else if len(gaps) > 1 {
			r.tell(uncovered, fmt.Sprintf("%v (and %d more kinds)", gaps[0], len(gaps)-1), nil)
		}
	}
	if err != nil {
		r.tell(uncovered, "", fmt.Errorf("search for holds: %w", err))
	}
	loop.Each(records, parallelReleases, func(_ int, record inventory.Record) {
		switch asleep := policy.MayWake(record.Life); {
		case record.Facts.Doubt != "":
			r.tell(uncovered, fmt.Sprintf("%s: left alone, since %s", record.Subject, notBelieved(record)), nil)
		case asleep != nil:
			r.tell(uncovered, "", fmt.Errorf("%s: %w", record.Subject, asleep))
		default:
			r.subject(ctx, uncovered, record.Subject, nil) // no daemon of this config would ever clear an override from it
		}
	})
}
