package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gardener/dependency-watchdog/api/prober"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Upstream's module no longer has types for the files before v1.2, so their keys are listed here.

// pathProber reads the prober's file of v1.0 and v1.1, which compares two paths in place of counting leases.
func (t translator) pathProber() []Target {
	file := read[struct {
		Internal         string                         `json:"internalKubeConfigSecretName"`
		External         string                         `json:"externalKubeConfigSecretName"`
		Interval         *metav1.Duration               `json:"probeInterval"`
		InitialDelay     *metav1.Duration               `json:"initialDelay"`
		Timeout          *metav1.Duration               `json:"probeTimeout"`
		SuccessThreshold int                            `json:"successThreshold"`
		FailureThreshold int                            `json:"failureThreshold"`
		Resources        []prober.DependentResourceInfo `json:"dependentResourceInfos"`
		// The engine paces itself, so these two are read and have no effect.
		Backoff *metav1.Duration `json:"internalProbeFailureBackoffDuration"`
		Jitter  float64          `json:"backoffJitterFactor"`
	}](t)
	target := t.shoots(file.Interval, file.InitialDelay, file.Timeout)
	target.SuccessThreshold, target.FailureThreshold = file.SuccessThreshold, file.FailureThreshold
	comparePaths(&target, file.Internal, file.External)
	target.Dependents = t.resourceInfos(file.Resources, externalProbe)
	t.cameFrom(onlyTarget, "", map[string]string{
		"internal.secret.name": "internalKubeConfigSecretName",
		"external.secret.name": "externalKubeConfigSecretName",
		"successThreshold":     "successThreshold",
		"failureThreshold":     "failureThreshold",
	})
	return []Target{target}
}

func comparePaths(target *Target, internalSecret, externalSecret string) {
	target.Internal = &Connection{Secret: &SecretKey{Name: internalSecret}}
	target.External = &Connection{Secret: &SecretKey{Name: externalSecret}}
	target.Probes = []Probe{
		{Name: "internal", APIServer: &APIServerProbe{Via: ViaInternal}},
		{Name: externalProbe, APIServer: &APIServerProbe{Via: ViaExternal}},
	}
}

type v0Path struct {
	Secret string `json:"kubeconfigSecretName"`
}

type v0Probe struct {
	Internal         v0Path `json:"internal"`
	External         v0Path `json:"external"`
	InitialDelay     *int   `json:"initialDelaySeconds"`
	Period           *int   `json:"periodSeconds"`
	ProbeTimeout     *int   `json:"probeTimeoutSeconds"`
	ScaleTimeout     *int   `json:"timeoutSeconds"`
	SuccessThreshold int    `json:"successThreshold"`
	FailureThreshold int    `json:"failureThreshold"`
}

type v0Scale struct {
	Ref       autoscalingv1.CrossVersionObjectReference   `json:"scaleRef"`
	After     []autoscalingv1.CrossVersionObjectReference `json:"scaleRefDependsOn"`
	Replicas  *int                                        `json:"replicas"`
	UpDelay   *int                                        `json:"scaleUpDelaySeconds"`
	DownDelay *int                                        `json:"scaleDownDelaySeconds"`
}

func secondsOr(seconds *int, fallback time.Duration) time.Duration {
	if seconds == nil {
		return fallback
	}
	return time.Duration(*seconds) * time.Second
}

func (t translator) onlyNamespace(target key, namespace string) []string {
	if namespace == "" {
		return nil
	}
	t.origins[target.field("discover.namespaces[0]")] = "namespace"
	return []string{namespace}
}

func (t translator) v0Prober() []Target {
	file := read[struct {
		Namespace string `json:"namespace"`
		Probes    []struct {
			Name   string    `json:"name"`
			Probe  v0Probe   `json:"probe"`
			Scales []v0Scale `json:"dependantScales"`
		} `json:"probes"`
	}](t)
	t.origins["targets"] = "probes"
	var targets []Target
	for i, p := range file.Probes {
		native, at := key("targets").index(i), key("probes").index(i)
		target := Target{
			Name:     cmp.Or(p.Name, fmt.Sprintf("shoots-%d", i+1)),
			Discover: &Discover{Gardener: &GardenerDiscovery{}, Namespaces: t.onlyNamespace(native, file.Namespace)},
			Timing: Timing{
				Interval:         secondsOr(p.Probe.Period, upstreamInterval),
				Timeout:          secondsOr(p.Probe.ProbeTimeout, upstreamTimeout),
				InitialDelay:     new(secondsOr(p.Probe.InitialDelay, upstreamInitialDelay)),
				SuccessThreshold: p.Probe.SuccessThreshold,
				FailureThreshold: p.Probe.FailureThreshold,
			},
			Dependents: t.v0Scales(native, at, p.Scales, secondsOr(p.Probe.ScaleTimeout, 10*time.Second)),
		}
		comparePaths(&target, p.Probe.Internal.Secret, p.Probe.External.Secret)
		targets = append(targets, target)
		t.cameFrom(native, at.field("probe"), map[string]string{
			"internal.secret.name": "internal.kubeconfigSecretName",
			"external.secret.name": "external.kubeconfigSecretName",
			"interval":             "periodSeconds",
			"timeout":              "probeTimeoutSeconds",
			"initialDelay":         "initialDelaySeconds",
			"successThreshold":     "successThreshold",
			"failureThreshold":     "failureThreshold",
		})
	}
	return targets
}

func (t translator) v0Scales(target, probe key, scales []v0Scale, timeout time.Duration) []Dependent {
	list := probe.field("dependantScales")
	if len(scales) == 0 {
		t.fail(list, "there is nothing to scale; list resources, each with a scaleRef")
	}
	levels := t.v0Levels(list, scales)
	var dependents []Dependent
	for i, scale := range scales {
		if scale.Replicas != nil {
			t.warn(list.index(i).field("replicas"), "has no effect: a release restores the count from before the hold; remove it")
		}
		dependents = append(dependents, Dependent{
			Workload:  workloadOf(scale.Ref),
			Optional:  true, // the format cannot say which resources only some shoots have
			DependsOn: []string{externalProbe},
			ScaleDown: upstreamScaleDown(scale.Ref.Name, levels[i], secondsOr(scale.DownDelay, 0)),
			ScaleUp:   &ScaleUp{Level: levels[i], Delay: secondsOr(scale.UpDelay, 0), Timeout: timeout},
		})
		native := target.field("dependents").index(i)
		t.origins[native] = list.index(i)
		t.origins[native.field("scaleUp.timeout")] = probe.field("probe.timeoutSeconds")
		t.cameFrom(native, list.index(i), map[string]string{
			"workload": "scaleRef", "scaleDown.delay": "scaleDownDelaySeconds", "scaleUp.delay": "scaleUpDelaySeconds",
		})
	}
	return dependents
}

// v0Levels gives each resource a level of its own: in the file's order, but after those that it depends on.
func (t translator) v0Levels(list key, scales []v0Scale) []int {
	const unplaced, placing = -1, -2
	position := map[[2]string]int{}
	for i, scale := range scales {
		position[[2]string{scale.Ref.Kind, scale.Ref.Name}] = i
	}
	levels, next := slices.Repeat([]int{unplaced}, len(scales)), 0
	var place func(int)
	place = func(i int) {
		if levels[i] != unplaced {
			return
		}
		levels[i] = placing
		for n, ref := range scales[i].After {
			at := list.index(i).field("scaleRefDependsOn").index(n)
			switch j, listed := position[[2]string{ref.Kind, ref.Name}]; {
			case !listed:
				t.warn(at, "has no effect: %q is not among dependantScales; add it there, or remove this", clip(ref.Name))
			case levels[j] == placing:
				t.fail(at, "%q depends on this resource in turn; remove one of the two", clip(ref.Name))
			default:
				place(j)
			}
		}
		levels[i] = next
		next++
	}
	for i := range scales {
		place(i)
	}
	return levels
}

func (t translator) v0Weeder() []Target {
	const (
		list   key = "services"
		window     = 2 * time.Minute
	)
	file := read[struct {
		Namespace string `json:"namespace"`
		Services  map[string]struct {
			Pods []struct {
				Name     string                `json:"name"`
				Selector *metav1.LabelSelector `json:"selector"`
			} `json:"dependantPods"`
		} `json:"services"`
	}](t)
	target := t.services(list, len(file.Services))
	target.Discover.Namespaces = t.onlyNamespace(onlyTarget, file.Namespace)
	for _, service := range slices.Sorted(maps.Keys(file.Services)) {
		var selectors []*metav1.LabelSelector
		for _, pods := range file.Services[service].Pods {
			selectors = append(selectors, pods.Selector)
		}
		at := list.field(clip(service))
		native := t.addService(&target, at, service, selectors, window).field("pods.selectors")
		t.origins[native] = at.field("dependantPods")
		for i := range selectors {
			t.origins[native.index(i)] = at.field("dependantPods").index(i).field("selector")
		}
	}
	return []Target{target}
}
