package explain

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/leasesweep"
	"github.com/blackwatch-dev/blackwatch/internal/act/remedy"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
)

// A Remedy is what would become of the zombie marks, or of one webhook's bypass.
type Remedy struct {
	Title string
	// Now says what stands, and then what would be done or is barred.
	Now       []string
	DependsOn []string
	// Outage is what the config asks for. It is empty for a bypass that somebody else has made.
	Outage string
}

// remedies explains those of a target, as the given instance would see to them.
func remedies(ctx context.Context, t *targets.Target, instance string, verdicts []verdict.Verdict, in policy.Inputs) (explained []Remedy) {
	opts := remedy.Options{Spec: t.Spec, Cluster: t.Internal, Instance: instance, RenewalLease: leasesweep.LeaseName(instance)}
	preview := remedy.PreviewOf(ctx, opts, verdicts, policy.Decide(in, policy.Dependent{}))
	if zombies := t.Spec.Zombies; zombies != nil {
		explained = append(explained, Remedy{Title: "Zombie marks", Now: preview.Zombies, DependsOn: zombies.DependsOn, Outage: markPlan(*zombies)})
	}
	for _, webhook := range slices.Sorted(maps.Keys(preview.Bypasses)) {
		r := Remedy{Title: "Bypass of " + webhook, Now: preview.Bypasses[webhook]}
		if bypass := t.Spec.WebhookBypass; bypass != nil && slices.Contains(bypass.Webhooks, webhook) {
			r.Outage = "bypassed once a Black probe names it, until it answers; for at most " + short(min(bypass.MaxDuration, config.LongestBypass)) + " (maxDuration)"
		}
		explained = append(explained, r)
	}
	return explained
}

func markPlan(zombies config.Zombies) string {
	where := "every namespace"
	if len(zombies.Namespaces) > 0 {
		where = strings.Join(zombies.Namespaces, ", ")
	}
	return "workloads and volume claims are marked in " + where
}
