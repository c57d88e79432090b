package inventory

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/installation"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

const (
	// tenantRecheck is how long a discovered target's own cluster is left alone after a search that found nothing.
	tenantRecheck = 30 * time.Minute
	// The search is an extra, and the apiserver may be in trouble. Kinds that it has no time for are tried at the next.
	orphanLists, orphanListTime = 2, 30 * time.Second
)

// An OrphanSearch finds the holds of an installation that its config does not claim.
//
// An entry that left the config while no daemon ran can have been for any kind. So one search of the management cluster
// and of each static target covers every kind that we may patch. The others keep to the likely kinds.
type OrphanSearch struct {
	config     *config.Config
	management *kube.Connection
	// history is by a cluster's address.
	history map[string]*searchHistory
}

type searchHistory struct {
	sawEveryKind bool
	// suspect are the kinds that had an orphan at the last search, or could not be listed.
	suspect []kind
	cleanAt time.Time
}

// Orphans are what an [OrphanSearch] found.
type Orphans struct {
	// Records are held, or have a Doubt.
	Records []Record
	// Unsearched has the failures of kinds that no hold is likely to be on.
	Unsearched []error
}

// NewOrphanSearch returns a search for one config. It is for one goroutine at a time.
func NewOrphanSearch(cfg *config.Config, management *kube.Connection) *OrphanSearch {
	return &OrphanSearch{config: cfg, management: management, history: map[string]*searchHistory{}}
}

// A site is a cluster to search.
type site struct {
	conn  *kube.Connection
	place installation.Alias
	// tenant is set for a discovered target's own cluster, of which there may be a thousand.
	tenant bool
	// named are the kinds that the config holds there.
	named   []namedKind
	history *searchHistory
}

type namedKind struct {
	apiVersion, name string
	scalable         bool
}

// Run searches the config's clusters, and returns what it found even if some search failed. The claims must be complete.
// With everyKind it goes beyond the likely kinds in each cluster where it has not done so yet.
func (s *OrphanSearch) Run(ctx context.Context, claims Claims, everyKind bool) (Orphans, error) {
	sites := s.sites(claims)
	found, errs := make([]Orphans, len(sites)), make([]error, len(sites))
	loop.Each(sites, parallelReads, func(i int, at *site) {
		found[i], errs[i] = s.search(ctx, at, claims, everyKind)
	})

	var all Orphans
	for _, some := range found {
		all.Records, all.Unsearched = append(all.Records, some.Records...), append(all.Unsearched, some.Unsearched...)
	}
	return all, errors.Join(errs...)
}

// OrphansOnHost returns what is held on this host and not claimed. No discovered target could claim it.
func (c Claims) OrphansOnHost(ctx context.Context) (orphans []Record, err error) {
	held, err := c.host.Held()
	for _, subject := range held {
		if !c.holds.Has([]installation.Alias{{}}, hostID(subject)) {
			hold, _ := recordOn(ctx, subject) // one that cannot be read may be held too
			orphans = append(orphans, Record{Subject: subject, Facts: scaler.Facts{Marked: true, Down: true, Hold: hold}})
		}
	}
	return orphans, err
}

// sites returns each cluster once, whichever entries lead to it.
func (s *OrphanSearch) sites(claims Claims) (sites []*site) {
	byAddress, history := map[string]*site{}, map[string]*searchHistory{}
	siteOf := func(conn *kube.Connection, place installation.Alias, tenant bool) *site {
		address := conn.Address()
		if byAddress[address] == nil {
			if history[address] = s.history[address]; history[address] == nil {
				history[address] = &searchHistory{}
			}
			byAddress[address] = &site{conn: conn, place: place, tenant: tenant, history: history[address]}
			sites = append(sites, byAddress[address])
		}
		return byAddress[address]
	}
	if s.management != nil {
		siteOf(s.management, installation.Alias{Management: true}, false)
	}
	for _, t := range claims.Targets {
		if t.Spec.Discover == nil && t.Internal != nil {
			siteOf(t.Internal, installation.Alias{Target: t.Name}, false)
		}
	}
	for _, t := range claims.Targets {
		for _, d := range t.Spec.Dependents {
			if policy.IsSearchedForOrphans(d, t.Lifecycle()) {
				at, objects := siteOf(t.Cluster(d.In), installation.Alias{Target: t.Name}, true), Dependent{Dependent: d}.Objects()
				if named := (namedKind{objects.APIVersion, objects.Kind, d.Workload != nil}); !slices.Contains(at.named, named) {
					at.named = append(at.named, named)
				}
			}
		}
	}
	s.history = history
	return sites
}

func (s *OrphanSearch) search(ctx context.Context, at *site, claims Claims, everyKind bool) (orphans Orphans, _ error) {
	if at.tenant && time.Since(at.history.cleanAt) < tenantRecheck {
		return Orphans{}, nil
	}
	likely, err := s.likelyKinds(ctx, at)
	namespaces, access := installation.Namespaces(s.config), newListAccess(ctx, at.conn)
	if at.tenant {
		namespaces = []string{metav1.NamespaceAll}
	}
	kinds := withKinds(likely, at.history.suspect...)
	sawEveryKind := at.history.sawEveryKind
	if everyKind && !sawEveryKind && !at.tenant {
		more, discoveryErr := access.holdableKinds(ctx)
		kinds, sawEveryKind = withKinds(kinds, more...), discoveryErr == nil
		if discoveryErr != nil {
			orphans.Unsearched = append(orphans.Unsearched, discoveryErr)
		}
	}

	cluster := []installation.Alias{at.place, {Address: at.conn.Address()}}
	found := search{
		conn: at.conn, priority: queue.Polling, kinds: kinds, parallelLists: orphanLists, timeForLists: orphanListTime,
		seed:  at.place.Management && discoversShoots(s.config),
		where: func(ctx context.Context, k kind) []string { return access.namespaces(ctx, k, namespaces) },
		wanted: func(c carrier, found scaler.Found) bool {
			return claims.holds.IsOrphan(s.config, cluster, c.describe(found))
		},
	}.run(ctx)
	if ctx.Err() != nil {
		return Orphans{}, ctx.Err()
	}
	orphans.Records = slices.DeleteFunc(found.records, func(r Record) bool { return !r.Held() && r.Facts.Doubt == "" })
	maps.DeleteFunc(found.unlisted, func(_ kind, err error) bool { return apierrors.IsForbidden(err) })
	for _, k := range kinds {
		if listErr := found.unlisted[k]; listErr != nil && slices.ContainsFunc(likely, k.is) {
			err = errors.Join(err, notSearched(k, listErr))
		} else if listErr != nil {
			orphans.Unsearched = append(orphans.Unsearched, notSearched(k, listErr))
		}
	}

	at.history.sawEveryKind = sawEveryKind
	at.history.suspect = withKinds(found.carrying, slices.Collect(maps.Keys(found.unlisted))...)
	if err = errors.Join(err, found.unread); err == nil && len(orphans.Records) == 0 {
		at.history.cleanAt = time.Now()
	}
	return orphans, err
}

// likelyKinds are those that the config names in a cluster and, unless that is a tenant's, the usual ones.
func (s *OrphanSearch) likelyKinds(ctx context.Context, at *site) (kinds []kind, err error) {
	if !at.tenant {
		kinds = usualKinds
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	for _, named := range at.named {
		if resource, findErr := at.conn.Resource(ctx, named.apiVersion, named.name); findErr == nil {
			kinds = withKinds(kinds, kind{resource, named.name, named.scalable})
		} else if !errors.Is(findErr, kube.ErrNoSuchKind) {
			err = errors.Join(err, findErr)
		}
	}
	return kinds, err
}

func discoversShoots(cfg *config.Config) bool {
	return slices.ContainsFunc(cfg.Targets, func(t config.Target) bool { return t.Discover != nil && t.Discover.Gardener != nil })
}
