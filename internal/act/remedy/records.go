package remedy

import (
	"context"
	"errors"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// A Record is a mark or a bypass that some instance has left in a cluster.
type Record struct {
	// Object has the record. Webhook is empty for a mark.
	Object, Webhook string
	// InForce is not set if it only keeps a new mark or bypass off.
	InForce bool
	Owner   string
	Since   time.Time
}

// Marks returns the records of zombie marks in some namespaces, or in all if none is given, even if a list failed.
func Marks(ctx context.Context, cluster *kube.Connection, namespaces []string) (records []Record, err error) {
	objects, err := listObjects(ctx, cluster, Markable, Scope(&config.Zombies{Namespaces: namespaces}))
	for _, o := range objects {
		if o.owner != "" || !o.offUntil.IsZero() {
			records = append(records, Record{Object: o.String(), InForce: o.owner != "", Owner: o.owner})
		}
	}
	return records, err
}

// Bypasses returns the records of webhook bypasses.
func Bypasses(ctx context.Context, cluster *kube.Connection) (records []Record, err error) {
	configurations, err := listConfigurations(ctx, cluster)
	for _, c := range configurations {
		standings := c.standings()
		for _, w := range c.Webhooks {
			if s := standings[w.Name]; s != (policy.Bypass{}) {
				records = append(records, Record{Object: c.String(), Webhook: w.Name, InForce: s.Entry, Owner: s.Owner, Since: s.Since})
			}
		}
	}
	return records, err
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
