package remedy

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/decide/webhook"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

// The entry is false, so that the webhook is skipped, for real writes of the control plane and for the dry runs that
// ask to see what stands behind it. It cannot lapse by itself, since CEL has no clock there.
const (
	bypassExpression = `has(request.dryRun) && request.dryRun ? !(` + webhook.PastBypassCondition + `) : !(` + byControlPlane + `)`
	// Exempting Leases alone would give controllers their leadership back but not their work.
	byControlPlane = `(has(request.userInfo.username) && request.userInfo.username in ["system:kube-controller-manager", "system:kube-scheduler", "system:apiserver"]) || ` +
		`(has(request.userInfo.groups) && request.userInfo.groups.exists(g, g in ["system:nodes", "system:serviceaccounts:kube-system"]))`
)

var configurationKinds = []kube.Resource{kube.MutatingWebhooks, kube.ValidatingWebhooks}

// configuration is the part of a mutating or validating webhook configuration that the bypass reads.
type configuration struct {
	Metadata struct {
		Name, ResourceVersion string
		Annotations           map[string]string
	}
	Webhooks []struct {
		Name            string
		MatchConditions []registrationv1.MatchCondition
	}
	resource kube.Resource
}

func (c *configuration) String() string {
	return strings.TrimSuffix(c.resource.Name, "s") + "/" + c.Metadata.Name
}

func listConfigurations(ctx context.Context, cluster *kube.Connection) (all []*configuration, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, resource := range configurationKinds {
		_, err := kube.List(ctx, cluster.Urgent(), kube.Query{Resource: resource, PageSize: 100}, func(c *configuration) {
			c.resource = resource
			all = append(all, c)
		})
		if err != nil {
			return nil, &admission.ReadError{Need: "list " + resource.String(), Err: err}
		}
	}
	return all, nil
}

// listIfPermitted is listConfigurations for a config that has not asked for the grant.
func listIfPermitted(ctx context.Context, grants *optionalGrants) (all []*configuration, err error) {
	list := func() error {
		all, err = listConfigurations(ctx, grants.cluster)
		return err
	}
	err = grants.try(ctx, list, kube.Access{Verb: "list", Resource: kube.MutatingWebhooks}, kube.Access{Verb: "list", Resource: kube.ValidatingWebhooks})
	return all, err
}

func (c *configuration) has(webhook string) bool {
	_, found := c.standings()[webhook]
	return found
}

// concerns reports whether a round could write to the configuration.
func (c *configuration) concerns(listed []string) bool {
	for name, standing := range c.standings() {
		if standing.Entry || slices.Contains(listed, name) {
			return true
		}
	}
	return false
}

func isBypass(m registrationv1.MatchCondition) bool { return m.Name == marks.Bypass }

// standings returns a standing for each of the configuration's webhooks.
func (c *configuration) standings() map[string]policy.Bypass {
	// What cannot be read is no record. An entry that has none still ends.
	var records map[string]json.RawMessage
	_ = json.Unmarshal([]byte(c.Metadata.Annotations[marks.Bypass]), &records)
	all := map[string]policy.Bypass{}
	for _, w := range c.Webhooks {
		var record policy.BypassRecord
		if json.Unmarshal(records[w.Name], &record) != nil {
			record = policy.BypassRecord{}
		}
		// In UTC, equal times compare as equal.
		record.Since, record.Expires, record.OffUntil = record.Since.UTC(), record.Expires.UTC(), record.OffUntil.UTC()
		all[w.Name] = policy.Bypass{Entry: slices.ContainsFunc(w.MatchConditions, isBypass), BypassRecord: record}
	}
	return all
}

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// patch returns the JSON patch that gives the configuration the wanted standings. Unlike a merge, it cannot reorder
// the webhooks, and unlike an update it keeps fields that we do not know.
func (c *configuration) patch(want map[string]policy.Bypass) []operation {
	patch := []operation{{"replace", "/metadata/resourceVersion", c.Metadata.ResourceVersion}}
	entry := registrationv1.MatchCondition{Name: marks.Bypass, Expression: bypassExpression}
	records := map[string]policy.BypassRecord{}
	for i, w := range c.Webhooks {
		if r := want[w.Name].BypassRecord; r != (policy.BypassRecord{}) {
			records[w.Name] = r
		}
		if want[w.Name].Entry == slices.ContainsFunc(w.MatchConditions, isBypass) {
			continue
		}
		conditions := slices.DeleteFunc(append([]registrationv1.MatchCondition{}, w.MatchConditions...), isBypass)
		if want[w.Name].Entry {
			conditions = append(conditions, entry)
		}
		// The whole list, since a stale index would fail as an invalid patch before it could fail as a conflict.
		patch = append(patch, operation{"add", fmt.Sprintf("/webhooks/%d/matchConditions", i), conditions})
	}

	annotations := map[string]string{}
	maps.Copy(annotations, c.Metadata.Annotations)
	delete(annotations, marks.Bypass)
	// Only a made-up time fails to encode.
	if text, err := json.Marshal(records); len(records) > 0 && err == nil {
		annotations[marks.Bypass] = string(text)
	}
	return append(patch, operation{"add", "/metadata/annotations", annotations})
}

// save writes entries and records at once. No webhook is asked about this write.
func (c *configuration) save(ctx context.Context, cluster *kube.Connection, want map[string]policy.Bypass) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := kube.Write(ctx, cluster.Urgent(), kube.Patch(c.resource.Path("", c.Metadata.Name), types.JSONPatchType), c.patch(want))
	return err
}

// CheckBypassable returns an error unless each name is an admission webhook's.
func CheckBypassable(ctx context.Context, cluster *kube.Connection, names []string) error {
	configurations, err := listConfigurations(ctx, cluster)
	if err != nil {
		return err
	}
	byConfiguration := map[string][]string{}
	var known []string
	for _, c := range configurations {
		for _, w := range c.Webhooks {
			known, byConfiguration[c.Metadata.Name] = append(known, w.Name), append(byConfiguration[c.Metadata.Name], w.Name)
		}
	}
	for _, name := range names {
		switch inside := byConfiguration[name]; {
		case slices.Contains(known, name):
		case inside != nil:
			return fmt.Errorf("%q is a configuration: give the name of one of its webhooks: %s", name, strings.Join(inside, ", "))
		default:
			return fmt.Errorf("no admission webhook is named %q: `blackwatch check --verbose` names those that are dead", name)
		}
	}
	return nil
}
