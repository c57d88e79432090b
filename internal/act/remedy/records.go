package remedy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// A Search says which records to find.
type Search struct {
	// Namespaces, if there are any, leave out all others and whatever has none.
	Namespaces []string
	// NotInForce takes in the records that only keep a remedy off, or tell of one that has ended.
	NotInForce bool
}

// Found is what a search has found.
type Found struct {
	Records []Record
	// Spec covers the records, so that its [Remedies.Undo] removes them.
	Spec config.Target
}

// A Record says what some instance has left in a cluster.
type Record struct {
	What string
	// Objects all bear such a record. There are none if What names the only one.
	Objects []string
}

// Find returns the records of every remedy in a cluster, whoever made them. It goes on after a failure.
func Find(ctx context.Context, cluster *kube.Connection, search Search) (all Found, failures error) {
	for _, k := range kinds {
		found, err := k.search(ctx, cluster, search)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("search for %s: %w", k.name, err))
		}
		all.Records = append(all.Records, found.Records...)
		k.cover(&all.Spec, found.Spec)
	}
	return all, failures
}

// searchMarks gives each instance one record, since it may have marked thousands of objects.
func searchMarks(ctx context.Context, cluster *kube.Connection, search Search) (found Found, _ error) {
	spec := &config.Zombies{Namespaces: search.Namespaces}
	objects, err := listObjects(ctx, cluster, Markable, Scope(spec))
	bearers := map[string][]string{}
	for _, o := range objects {
		var what string
		switch {
		case o.Owner != "":
			what = "zombie marks by instance " + o.Owner
		case !o.OffUntil.IsZero() && search.NotInForce:
			what = "records that keep zombie marks off"
		default:
			continue
		}
		bearers[what] = append(bearers[what], o.String())
	}
	for _, what := range slices.Sorted(maps.Keys(bearers)) {
		found.Records = append(found.Records, Record{What: what, Objects: bearers[what]})
		found.Spec.Zombies = spec
	}
	return found, err
}

func searchBypasses(ctx context.Context, cluster *kube.Connection, search Search) (found Found, _ error) {
	if len(search.Namespaces) > 0 {
		return found, nil
	}
	configurations, err := listConfigurations(ctx, cluster)
	spec := &config.WebhookBypass{}
	for _, c := range configurations {
		standings := c.standings()
		for _, w := range c.Webhooks {
			if s := standings[w.Name]; s.Entry || search.NotInForce && s != (policy.Bypass{}) {
				found.Records = append(found.Records, Record{What: fmt.Sprintf("webhook %s in %s: %s", w.Name, c, whoseBypass(s))})
				spec.Webhooks = append(spec.Webhooks, w.Name)
			}
		}
	}
	found.Spec.WebhookBypass = spec
	return found, err
}

func whoseBypass(b policy.Bypass) string {
	if !b.Entry {
		return "not bypassed, but it has the record of an earlier bypass or release"
	}
	whose := "bypassed by " + cmp.Or(b.Owner, "an instance whose record is lost")
	if !b.Since.IsZero() {
		whose += " since " + rfc3339(b.Since)
	}
	return whose
}

// InForce returns the bypasses that a cluster has now, one for each name. It returns none if we may not look.
func InForce(ctx context.Context, cluster *kube.Connection) ([]model.Bypass, error) {
	b := newBypass(Options{Cluster: cluster})
	configurations, err := b.list(ctx)
	if errors.Is(err, errNotGranted) {
		return nil, nil
	}
	r := &round{status: map[string]model.Bypass{}}
	for _, c := range configurations {
		for name, standing := range c.standings() {
			if at := (site{c.String(), name}); standing.Entry {
				r.show(activeStatus(at, standing, b.situation(at, r).Expiry(standing, policy.WebhookOutage{})))
			}
		}
	}
	b.publish(r)
	return b.report(time.Now()), err
}
