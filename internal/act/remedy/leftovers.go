package remedy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

// leftoversRetry is long, since a search lists whole kinds.
const leftoversRetry = 5 * time.Minute

// errNotSearched is soon tried again: the cluster may well be away when we start, which is for the probes to report.
var errNotSearched = errors.New("search for leftovers")

// errStillInUse asks for another search, by when what was found may have been abandoned.
var errStillInUse = errors.New("some records may still be in use")

// leftovers searches once for the marks, bypasses and taints that left the config while no daemon ran.
// The config no longer says where they are, so it looks wherever we may.
type leftovers struct {
	opts   Options
	actor  *loop.Actor[*config.Target]
	grants *optionalGrants
	// cleared names the kinds that need no further search.
	cleared map[string]bool
}

func newLeftovers(opts Options) *leftovers {
	// A fleet cannot afford the search at each start.
	if opts.Spec.Discover != nil {
		return nil
	}
	return &leftovers{opts: opts, actor: loop.NewActor[*config.Target](), grants: newOptionalGrants(opts.Cluster), cleared: map[string]bool{}}
}

// claim starts the search. A later claim only corrects what a retry goes by: a reload removes what it drops.
func (l *leftovers) claim(claimed config.Target) {
	l.actor.Update(func(known **config.Target) (first bool) {
		first, *known = *known == nil, &claimed
		return first
	})
}

func (l *leftovers) step(ctx, _ context.Context, claimed *config.Target) (time.Duration, error) {
	if claimed == nil {
		return notPolled, nil
	}
	var failures error
	for _, k := range kinds {
		if !l.cleared[k.name] {
			err := k.removeLeftovers(ctx, l, *claimed)
			l.cleared[k.name], failures = err == nil, errors.Join(failures, err)
		}
	}
	switch {
	case errors.Is(failures, errNotSearched):
		return intervalOf(l.opts.Spec), failures
	case errors.Is(failures, errStillInUse):
		return policy.GracePeriodOf(l.opts.Spec), nil
	case failures != nil:
		return leftoversRetry, failures
	}
	return notPolled, nil
}

func removeLeftoverBypasses(ctx context.Context, l *leftovers, claimed config.Target) error {
	if !l.opts.UniqueInstance {
		return nil
	}
	err := newBypass(l.opts).removeOutside(ctx, claimed.WebhookBypass)
	if errors.Is(err, errNotGranted) {
		return nil // a bypass that we may not remove is reported for as long as it is seen
	}
	return err
}

func removeLeftoverMarks(ctx context.Context, l *leftovers, claimed config.Target) error {
	if !l.opts.UniqueInstance {
		return nil
	}
	objects, err := l.listMarkable(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", errNotSearched, err)
	}
	if !slices.ContainsFunc(objects, func(o object) bool { return o.Owner == l.opts.Instance }) {
		return nil
	}
	return newZombies(l.opts).unmarkOutside(ctx, claimed.Zombies, l.listMarkable)
}

// listMarkable lists the kinds that we may list in all namespaces.
func (l *leftovers) listMarkable(ctx context.Context) (all []object, err error) {
	for _, resource := range Markable {
		list := func() error {
			objects, err := listObjects(ctx, l.opts.Cluster, []kube.Resource{resource}, []string{metav1.NamespaceAll})
			all = append(all, objects...)
			return err
		}
		if err := l.grants.try(ctx, list, kube.Access{Verb: "list", Resource: resource}); err != nil && !errors.Is(err, errNotGranted) {
			return all, err
		}
	}
	return all, nil
}
