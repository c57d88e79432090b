// Package rbac turns a config's needs into the roles, bindings and admission policy of one cluster.
//
// They name single objects where RBAC can, and include most optional permissions. They leave out three that would only
// sharpen a diagnosis: update on Leases that no probe names or shares a namespace with, create for the dry runs of a
// start-up hook, and the reads that judge a missing Lease.
package rbac

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/preflight"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

const readTimeout = 15 * time.Second

var (
	errNoCluster = errors.New("there is no cluster to ask")

	roles        = kube.Resource{Group: rbacv1.GroupName, Version: "v1", Name: "roles"}
	clusterRoles = kube.Resource{Group: rbacv1.GroupName, Version: "v1", Name: "clusterroles", ClusterScoped: true}
)

// A grant is one verb. With no namespace it is for the whole cluster, and with no name for every object.
type grant struct{ namespace, group, resource, name, url, verb string }

// A Plan is what one identity needs in one cluster.
type Plan struct {
	// Notes say what was guessed or left out.
	Notes []string

	subject rbacv1.Subject
	name    string
	// earlier has the namespaces in which an earlier plan left a role, and hadDryRuns is set if it left one for dry runs.
	earlier    []string
	hadDryRuns bool
	// grants are what the config needs, and dryRuns what its webhooks probes do.
	grants, dryRuns []grant
	// writes are those of grants that change something, by how far the policy lets them.
	writes  map[preflight.Limit][]grant
	cluster *kube.Connection
}

// Options choose the identity and the cluster.
type Options struct {
	Subject rbacv1.Subject
	// Target names the entry whose own clusters the plan is for. Without it the plan is for the management cluster,
	// or else that of the first target.
	Target string
	// Ask returns the way to that cluster, given the config's, or nil. The config's is nil where Secrets have it.
	Ask func(configured *config.Connection) *config.Connection
}

// New plans for one of a config's clusters. It reads that cluster's kinds, webhooks and roles, and writes nothing.
func New(ctx context.Context, cfg *config.Config, opts Options) (*Plan, error) {
	home, entries := cmp.Or(cfg.Management, cfg.Targets[0].Internal), cfg.Targets
	if opts.Target != "" {
		var names []string
		for _, t := range entries {
			names = append(names, t.Name)
		}
		i := slices.Index(names, opts.Target)
		if i < 0 {
			return nil, fmt.Errorf("there is no target %q; the config has: %s", opts.Target, report.Names(names))
		} else if entries[i].Internal == nil {
			return nil, fmt.Errorf("target %s has no cluster of its own: leave out --target", opts.Target)
		}
		if home, entries = entries[i].Internal, entries[i:i+1]; !isFixed(entries[0]) {
			home = nil
		}
	}
	p := &Plan{
		subject: opts.Subject, name: objectName(opts.Subject, opts.Target), writes: map[preflight.Limit][]grant{},
		cluster: kube.Connect(func() (*rest.Config, error) { return nil, errNoCluster }, kube.Options{}),
	}
	if way := opts.Ask(home); way != nil {
		p.cluster = connect(*way)
	}
	defer p.cluster.Close()

	if opts.Target == "" {
		for _, need := range preflight.ElectionNeeds(cfg.LeaderElection) {
			p.add(ctx, need, nil)
		}
	}
	for _, entry := range entries {
		here := map[config.Place]bool{
			config.InManagement: opts.Target == "",
			config.InTarget:     opts.Target != "" || isFixed(entry) && SameCluster(*entry.Internal, *home),
		}
		for _, need := range preflight.Needs(targets.Pattern(entry)) {
			if here[need.In] {
				p.add(ctx, need, entry.Discover)
			} else if opts.Target == "" {
				p.note("target %s needs roles in its own cluster too, which --target %[1]s prints", entry.Name)
			}
		}
		for _, probe := range entry.Probes {
			if probe.Webhooks != nil && here[config.InTarget] {
				p.addDryRuns(ctx, probe)
			}
		}
	}
	p.earlier = slices.Concat(p.findRoles(ctx, roles, p.name), p.findRoles(ctx, clusterRoles, p.name))
	p.hadDryRuns = len(p.findRoles(ctx, clusterRoles, p.name+dryRunSuffix)) > 0
	return p, ctx.Err()
}

// findRoles returns the namespaces that have a role of that name, with "" for a ClusterRole. It finds none if it may not look.
func (p *Plan) findRoles(ctx context.Context, kind kube.Resource, name string) (namespaces []string) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout/3)
	defer cancel()
	if allowed, _ := p.cluster.Allowed(ctx, kube.Access{Verb: "list", Resource: kind}); !allowed {
		return nil
	}
	_, err := kube.ListMetadata(ctx, p.cluster, kube.Query{Resource: kind, Name: name}, func(role *metav1.PartialObjectMetadata) {
		namespaces = append(namespaces, role.Namespace)
	})
	if err != nil {
		p.note("%s that are no longer needed stay as they are, since they cannot be listed: %s", kind.Name, kube.Describe(err))
	}
	return namespaces
}

// isFixed reports whether an entry has one cluster, which the config says how to reach.
func isFixed(entry config.Target) bool {
	return entry.Internal != nil && entry.Internal.Secret == nil && !targets.Varies(entry.Internal.Kubeconfig+entry.Internal.Context+entry.Internal.Server)
}

func connect(spec config.Connection) *kube.Connection {
	return kube.Kubeconfigs(nil).Connect(spec, kube.Options{DryRun: true})
}

// SameCluster reports whether two connections share their credentials or their server.
func SameCluster(a, b config.Connection) bool {
	first, second := connect(a), connect(b)
	defer first.Close()
	defer second.Close()
	return a.Kubeconfig == b.Kubeconfig && a.Context == b.Context || kube.SameServer(first, second)
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = evidence.Union(p.Notes, fmt.Sprintf(format, args...))
}

// add grants a need for every target that an entry can have.
func (p *Plan) add(ctx context.Context, need preflight.Need, discover *config.Discover) {
	for _, n := range p.resolve(ctx, need) {
		namespaces := []string{n.Namespace}
		switch {
		case n.Resource.ClusterScoped:
			namespaces[0] = ""
		case n.Namespace == targets.OwnNamespace && n.In == config.InManagement && len(discover.Namespaces) > 0:
			namespaces = discover.Namespaces
		case targets.Varies(n.Namespace):
			namespaces[0] = ""
		}
		if targets.Varies(n.Name) {
			n.Name = ""
		}
		for _, namespace := range namespaces {
			for _, verb := range n.Verbs {
				g := grant{namespace, n.Resource.Group, path.Join(n.Resource.Name, n.Subresource), n.Name, n.URL, verb}
				p.grants = append(p.grants, g)
				if g.isWrite() {
					p.writes[n.Limit] = append(p.writes[n.Limit], g)
				}
			}
		}
	}
}

// resolve guesses the resource of a kind that the cluster does not name, since its CRD may be installed later.
func (p *Plan) resolve(ctx context.Context, need preflight.Need) []preflight.Need {
	resolved, err := need.Resolve(ctx, p.cluster)
	switch {
	case need.Webhooks != nil && err != nil:
		p.note("webhookBypass gets no patch, since its configurations cannot be found (%s): give --kubeconfig", kube.Describe(err))
	case need.Webhooks != nil && len(resolved) == 0:
		p.note("webhookBypass gets no patch, since the cluster has none of its webhooks: run this again once it has")
	case err != nil:
		guess, _ := meta.UnsafeGuessKindToResource(need.Kind.GroupVersionKind())
		need.Resource = kube.Resource{Group: guess.Group, Name: guess.Resource}
		p.note("%s is taken to be the resource of %s: %s", need.Resource, need.Kind.Kind, kube.Describe(err))
		return []preflight.Need{need}
	}
	return resolved
}

func (p *Plan) addDryRuns(ctx context.Context, probe config.Probe) {
	dryRuns, failed := admission.NewSurveyor(p.cluster, probe.Webhooks.Names, readTimeout).DryRuns(ctx)
	if failed != nil {
		dryRuns = admission.EverydayDryRuns()
		// A guess gives a probe that nobody wrote no more than creations, which disclose no object.
		dryRuns.Accesses = slices.DeleteFunc(dryRuns.Accesses, func(a kube.Access) bool { return probe.Default && a.Verb != "create" })
		p.note("dry runs are granted on common built-in resources only, since the webhooks cannot be read (%s): give --kubeconfig", kube.Describe(failed.Err))
	}
	for _, name := range dryRuns.Unreached {
		p.note("webhook %s will not be tried: it takes a permission, such as on Secrets, that no policy makes safe", name)
	}
	for _, a := range dryRuns.Accesses {
		p.dryRuns = append(p.dryRuns, grant{group: a.Resource.Group, resource: path.Join(a.Resource.Name, a.Subresource), verb: a.Verb})
	}
}
