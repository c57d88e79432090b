package probe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// resourceCatchUp is how long an object's controller may take to notice a new generation.
const resourceCatchUp = time.Minute

// Resources returns a probe that is Black when objects of any kind are missing or say that they are unhealthy.
// A report that is too old, or that is itself Unknown, makes it Unknown.
func Resources(cluster *kube.Connection, spec config.ResourcesProbe) Probe {
	return &resourcesProbe{cluster: cluster, spec: spec.WithDefaults()}
}

type resourcesProbe struct {
	cluster    *kube.Connection
	spec       config.ResourcesProbe
	unobserved generationLag
}

type reportingObject struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   struct {
		ObservedGeneration *int64              `json:"observedGeneration"`
		Conditions         []reportedCondition `json:"conditions"`
	} `json:"status"`
	ready string
}

type reportedCondition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Kinds differ in what they call the time of a report.
	Updated   string `json:"lastUpdateTime"`
	Heartbeat string `json:"lastHeartbeatTime"`
	Probed    string `json:"lastProbeTime"`
}

func (p *resourcesProbe) Probe(ctx context.Context) Result {
	kind := p.spec.Kind
	selector, err := labels.Parse(p.spec.Selector)
	if err != nil {
		return couldNotLook(err, "select objects")
	}
	resource, err := p.cluster.Resource(ctx, p.spec.APIVersion, kind)
	if errors.Is(err, kube.ErrNoSuchKind) {
		return p.notServed()
	} else if err != nil {
		return couldNotLook(err, "read the discovery of "+p.spec.APIVersion)
	}

	selecting := p.spec.Selector != "" || p.spec.NamePrefix != "" || len(p.spec.Require) == 0
	query := kube.Query{Resource: resource, Namespace: p.spec.Namespace}
	switch {
	case len(p.spec.Require) == 0:
		query.Labels = p.spec.Selector
	case len(p.spec.Require) == 1 && !selecting:
		query.Name = p.spec.Require[0]
	}
	var (
		objects []reportingObject
		found   faults
		missing = slices.Clone(p.spec.Require)
	)
	listed, err := kube.List(ctx, p.cluster, query, func(raw *json.RawMessage) {
		var object reportingObject
		// Unmarshal goes on past a field of the wrong type, so the metadata is there even with an error.
		err := json.Unmarshal(*raw, &object)
		meta := &object.Metadata
		missing = slices.DeleteFunc(missing, func(name string) bool { return name == meta.Name })
		selected := selecting && meta.DeletionTimestamp == nil &&
			strings.HasPrefix(meta.Name, p.spec.NamePrefix) && selector.Matches(labels.Set(meta.Labels))
		switch {
		case !selected && !slices.Contains(p.spec.Require, meta.Name):
		case err != nil && len(p.spec.Conditions) > 0:
			found.add(Unknown, kind+"HealthUnknown", p.nameOf(meta), "has a status that does not follow the API conventions")
		default:
			if p.spec.ReadyField != "" {
				object.ready = strings.Trim(string(kube.Field(*raw, strings.Split(p.spec.ReadyField, ".")...)), `"`)
			}
			objects = append(objects, object)
		}
	})
	if apierrors.IsNotFound(err) {
		return p.notServed()
	} else if err != nil {
		return couldNotLook(err, kube.Access{Verb: "list", Resource: resource, Namespace: p.spec.Namespace}.String())
	}

	for _, name := range missing {
		found.add(Black, kind+"Missing", kind+"/"+name, "does not exist")
	}
	lagging := generationLag{}
	for _, object := range objects {
		observed := object.Status.ObservedGeneration
		if observed != nil && lagging.note(p.unobserved, &object.Metadata, *observed, listed) >= resourceCatchUp {
			found.add(Black, model.ReasonOutdatedStatus, p.nameOf(&object.Metadata),
				fmt.Sprintf("is at generation %d, and its controller has seen only %d", object.Metadata.Generation, *observed))
		} else if own := p.judge(object, listed.At()); len(own) > 0 {
			found = append(found, slices.MinFunc(own, func(a, b fault) int { return a.rank() - b.rank() }))
		}
	}
	p.unobserved = lagging
	if len(found)+len(objects) == 0 {
		return p.noObjects(fmt.Sprintf("no %s matches", kind))
	}
	return found.result(model.ReasonResourcesHealthy, fmt.Sprintf("%d of %[1]d %s are healthy", len(objects), resource.Name))
}

func (p *resourcesProbe) noObjects(why string) Result {
	if p.spec.Optional {
		return Result{State: Up, Reason: model.ReasonNothingMatched, Message: why}
	}
	return nothingMatched(why + "; check the probe's namespace, selector and namePrefix, or set optional")
}

func (p *resourcesProbe) notServed() Result {
	message := fmt.Sprintf("the cluster has no kind %s in %s", p.spec.Kind, p.spec.APIVersion)
	switch {
	case len(p.spec.Require) > 0:
		return Result{State: Black, Reason: model.ReasonKindNotServed, Message: message, Culprits: []string{p.spec.Kind}}
	case p.spec.Optional:
		return p.noObjects(message)
	}
	// Most likely the config is misspelt, which is no ground for holding anything.
	return Result{Reason: model.ReasonKindNotServed, Message: message + "; check the probe's apiVersion and kind, or set optional"}
}

func (p *resourcesProbe) nameOf(object *metav1.ObjectMeta) string {
	if p.spec.Namespace == "" && object.Namespace != "" {
		return p.spec.Kind + "/" + object.Namespace + "/" + object.Name
	}
	return p.spec.Kind + "/" + object.Name
}

func (p *resourcesProbe) judge(object reportingObject, now time.Time) (found faults) {
	kind, name := p.spec.Kind, p.nameOf(&object.Metadata)
	if p.spec.ReadyField != "" && !strings.EqualFold(object.ready, "true") {
		// The value is not quoted: the path may lead anywhere in the object.
		found.add(Black, kind+"Unhealthy", name, "is not ready: "+p.spec.ReadyField+" is not true")
	}
	for _, wanted := range p.spec.Conditions {
		i := slices.IndexFunc(object.Status.Conditions, func(c reportedCondition) bool { return c.Type == wanted })
		if i < 0 {
			if !p.spec.Optional {
				found.add(Black, "Missing"+kind+"Condition", name, "has no condition "+wanted)
			}
			continue
		}
		c := object.Status.Conditions[i]
		text := fmt.Sprintf("has %s=%s: %s", c.Type, c.Status, reasonAndMessage(c.Reason, c.Message))
		switch reported := c.reportedAt(); {
		case p.spec.MaxAge > 0 && reported.IsZero():
			found.add(Unknown, kind+"OutdatedHealthCheckReport", name, "does not say when it reported "+wanted+", so maxAge cannot apply")
		case p.spec.MaxAge > 0 && now.Sub(reported) > p.spec.MaxAge:
			found.add(Unknown, kind+"OutdatedHealthCheckReport", name,
				fmt.Sprintf("last reported %s %s ago", wanted, now.Sub(reported).Round(time.Second)))
		case c.Status == "True":
		case c.Status == "False":
			found.add(Black, kind+"UnhealthyReport", name, text)
		case c.Status == "Progressing":
			found.add(Degraded, kind+"Progressing", name, text)
		default:
			found.add(Unknown, kind+"HealthUnknown", name, text)
		}
	}
	return found
}

func (c reportedCondition) reportedAt() (latest time.Time) {
	for _, stamp := range []string{c.Updated, c.Heartbeat, c.Probed} {
		if at, err := time.Parse(time.RFC3339, stamp); err == nil && at.After(latest) {
			latest = at
		}
	}
	return latest
}
