package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/gardener/dependency-watchdog/api/prober"
	"github.com/gardener/dependency-watchdog/api/weeder"
	"go.yaml.in/yaml/v3"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A translator turns one of dependency-watchdog's files into targets, which are then checked like any others.
// It notes where each key came from, so that errors speak of the file that the user has.
type translator struct {
	*findings
	root *yaml.Node
}

// upstreamFormat returns the translation that suits a document, or nil if it is none of dependency-watchdog's.
func upstreamFormat(root *yaml.Node) func(translator) []Target {
	list, _ := entries(root)
	has := func(name string) bool {
		return slices.ContainsFunc(list, func(e entry) bool { return strings.EqualFold(name, e.name) })
	}
	switch {
	case has("targets") || textOf(root, "apiVersion") == apiVersion:
		return nil
	case (has("internalKubeConfigSecretName") || has("externalKubeConfigSecretName")) && !has("kubeConfigSecretName"):
		return translator.pathProber
	case has("kubeConfigSecretName") || has("dependentResourceInfos"):
		return translator.leaseProber
	case has("servicesAndDependantSelectors") || has("watchDuration"):
		return translator.weeder
	case has("probes"):
		return translator.v0Prober
	case has("services"):
		return translator.v0Weeder
	}
	return nil
}

func translate(root *yaml.Node, format func(translator) []Target, found *findings) (*Config, error) {
	found.origins = map[key]key{}
	cfg := &Config{Targets: format(translator{found, root})}
	if err := complete(cfg, found, ""); err != nil {
		// What is missing is often what was misspelt.
		found.errors = append(found.errors, found.warnings...)
		return nil, found.err()
	}
	return cfg, nil
}

func read[File any](t translator) File {
	var file File
	(&decoder{findings: t.findings, tag: "json", lenient: true}).decode(t.root, reflect.ValueOf(&file).Elem(), "")
	return file
}

// ProberEntry names the one entry that a file of dependency-watchdog's prober becomes.
const ProberEntry = "shoots"

const (
	onlyTarget key = "targets[0]"

	kubeletsProbe = "kubelets"
	externalProbe = "external"

	upstreamInterval     = 10 * time.Second
	upstreamInitialDelay = 30 * time.Second
	upstreamTimeout      = 30 * time.Second
)

// cameFrom notes the origins of several keys below one.
func (t translator) cameFrom(native, upstream key, names map[string]string) {
	for name, origin := range names {
		t.origins[native.field(name)] = upstream.field(origin)
	}
}

func valueOr[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}

func durationOr(d *metav1.Duration, fallback time.Duration) time.Duration {
	return valueOr(d, metav1.Duration{Duration: fallback}).Duration
}

// leaseProber reads the prober's file of v1.2 and later. It adds no probe that Gardener's grants would refuse.
func (t translator) leaseProber() []Target {
	file := read[prober.Config](t)
	target := t.shoots(file.ProbeInterval, file.InitialDelay, file.ProbeTimeout)
	target.Internal = &Connection{Secret: &SecretKey{Name: file.KubeConfigSecretName}}
	target.Probes = []Probe{{Name: kubeletsProbe, NodeLeases: &NodeLeasesProbe{
		GracePeriod:     durationOr(file.KCMNodeMonitorGraceDuration, 0),
		FailureFraction: valueOr(file.NodeLeaseFailureFraction, 0),
	}}}
	target.Dependents = t.resourceInfos(file.DependentResourceInfos, kubeletsProbe)
	t.cameFrom(onlyTarget, "", map[string]string{
		"internal.secret.name":                 "kubeConfigSecretName",
		"probes[0].nodeLeases.gracePeriod":     "kcmNodeMonitorGraceDuration",
		"probes[0].nodeLeases.failureFraction": "nodeLeaseFailureFraction",
	})
	return []Target{target}
}

func (t translator) shoots(interval, initialDelay, timeout *metav1.Duration) Target {
	t.cameFrom(onlyTarget, "", map[string]string{"interval": "probeInterval", "initialDelay": "initialDelay", "timeout": "probeTimeout"})
	return Target{
		Name:     ProberEntry,
		Discover: &Discover{Gardener: &GardenerDiscovery{}},
		Timing: Timing{
			Interval:     durationOr(interval, upstreamInterval),
			InitialDelay: new(durationOr(initialDelay, upstreamInitialDelay)),
			Timeout:      durationOr(timeout, upstreamTimeout),
		},
	}
}

func (t translator) resourceInfos(infos []prober.DependentResourceInfo, probe string) []Dependent {
	const list key = "dependentResourceInfos"
	if len(infos) == 0 {
		t.fail(list, "there is nothing to scale; list resources, each with ref, scaleDown and scaleUp")
	}
	var dependents []Dependent
	for i, info := range infos {
		d := Dependent{
			Workload:  workloadOf(valueOr(info.Ref, autoscalingv1.CrossVersionObjectReference{})),
			Optional:  info.Optional,
			DependsOn: []string{probe},
		}
		if down := info.ScaleDownInfo; down != nil {
			d.ScaleDown = upstreamScaleDown(d.Workload.Name, down.Level, durationOr(down.InitialDelay, 0))
		} else {
			t.fail(list.index(i).field("scaleDown"), "is missing; add `scaleDown: {level: 0}`")
			d.ScaleDown = &ScaleDown{}
		}
		if up := info.ScaleUpInfo; up != nil {
			d.ScaleUp = &ScaleUp{Level: up.Level, Delay: durationOr(up.InitialDelay, 0), Timeout: durationOr(up.Timeout, 0)}
		}
		if info.Ref == nil {
			t.fail(list.index(i).field("ref"), "is missing; add `ref: {apiVersion: apps/v1, kind: Deployment, name: NAME}`")
		}
		dependents = append(dependents, d)

		native := onlyTarget.field("dependents").index(i)
		t.origins[native] = list.index(i)
		t.cameFrom(native, list.index(i), map[string]string{
			"workload": "ref", "scaleDown.delay": "scaleDown.initialDelay", "scaleUp.delay": "scaleUp.initialDelay",
		})
	}
	return dependents
}

// upstreamScaleDown adds what dependency-watchdog's formats cannot say: its holds have no limit, and the workload that
// turns nodes NotReady is known by its name.
func upstreamScaleDown(workload string, level int, delay time.Duration) *ScaleDown {
	return &ScaleDown{Level: level, Delay: delay, MaxHold: Never, RacesGracePeriod: workload == ControllerManager}
}

func workloadOf(ref autoscalingv1.CrossVersionObjectReference) *Workload {
	return &Workload{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name}
}

// weeder reads the weeder's file of v1.0 and later.
func (t translator) weeder() []Target {
	const list key = "servicesAndDependantSelectors"
	file := read[weeder.Config](t)
	target := t.services(list, len(file.ServicesAndDependantSelectors))
	for _, service := range slices.Sorted(maps.Keys(file.ServicesAndDependantSelectors)) {
		at := list.field(clip(service))
		native := t.addService(&target, at, service, file.ServicesAndDependantSelectors[service].PodSelectors, durationOr(file.WatchDuration, 0))
		t.origins[native.field("pods.selectors")] = at.field("podSelectors")
		t.origins[native.field("restart.window")] = "watchDuration"
	}
	return []Target{target}
}

func (t translator) services(list key, count int) Target {
	if count == 0 {
		t.fail(list, "there is nothing to watch; name a Service, and the pods that depend on it")
	}
	t.cameFrom(onlyTarget, "", map[string]string{"discover": string(list), "probes": string(list)})
	return Target{Name: "services", Discover: &Discover{}}
}

// addService returns the key of the dependent that it adds.
func (t translator) addService(target *Target, at key, service string, selectors []*metav1.LabelSelector, window time.Duration) key {
	pods := &Pods{}
	for _, selector := range selectors {
		spec := valueOr(selector, metav1.LabelSelector{})
		own := Selector{MatchLabels: spec.MatchLabels}
		for _, r := range spec.MatchExpressions {
			own.MatchExpressions = append(own.MatchExpressions, Requirement{Key: r.Key, Operator: string(r.Operator), Values: r.Values})
		}
		pods.Selectors = append(pods.Selectors, own)
	}
	i := len(target.Probes)
	target.Discover.Services = append(target.Discover.Services, service)
	target.Probes = append(target.Probes, Probe{Name: service, Endpoints: &EndpointsProbe{Service: service}})
	target.Dependents = append(target.Dependents, Dependent{
		Name: service + "-clients", Pods: pods, DependsOn: []string{service}, Restart: &Restart{When: WhenRecovered, Window: window},
	})
	for _, list := range []string{"discover.services", "probes", "dependents"} {
		t.origins[onlyTarget.field(list).index(i)] = at
	}
	return onlyTarget.field("dependents").index(i)
}
