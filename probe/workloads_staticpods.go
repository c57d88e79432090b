package probe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/podstatus"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

const (
	apiServerPod = "kube-apiserver"
	// staticPodInterval is the time between lists of the static pods, while all are well.
	staticPodInterval = 30 * time.Second
)

var (
	// A host that runs one of the controllers runs all of servingPods. etcd may have hosts of its own, and under kops
	// so may the apiserver.
	servingPods = []string{apiServerPod, config.ControllerManager, config.Scheduler}
	etcdPods    = []string{"etcd", "etcd-manager-main"}
	// kubeadm names the component in the first of these labels, and kops in the second.
	componentLabels = []string{"component", "k8s-app"}
)

// staticPods are the mirror pods of the control plane. Leases and /readyz miss one that is dead while others take over.
type staticPods struct {
	// byComponent has each component's pods by their node.
	byComponent map[string]map[string]*corev1.Pod
	// newest has, for each host of servingPods, when the last of them was created.
	newest map[string]time.Time
	now    time.Time
}

func (s *staticPods) add(component string, pod *corev1.Pod) {
	if _, mirrored := pod.Annotations[corev1.MirrorPodAnnotationKey]; !mirrored {
		return
	}
	if s.byComponent[component] == nil {
		s.byComponent[component] = map[string]*corev1.Pod{}
	}
	host := pod.Spec.NodeName
	s.byComponent[component][host] = pod
	if created := pod.CreationTimestamp.Time; slices.Contains(servingPods, component) && created.After(s.newest[host]) {
		s.newest[host] = created
	}
}

func readStaticPods(ctx context.Context, cluster *kube.Connection) (*staticPods, error) {
	s := &staticPods{byComponent: map[string]map[string]*corev1.Pod{}, newest: map[string]time.Time{}}
	components := strings.Join(slices.Concat(servingPods, etcdPods), ",")
	for _, label := range componentLabels {
		query := kube.Query{Resource: kube.Pods, Namespace: metav1.NamespaceSystem, Labels: label + " in (" + components + ")"}
		listed, err := kube.ListCached(ctx, cluster, query, func(pod *corev1.Pod) { s.add(pod.Labels[label], pod) })
		if err != nil {
			return nil, err
		}
		s.now = listed.At()
	}
	return s, nil
}

// judgeStaticPods is never worse than Degraded. If no copy of a component works, another probe is Black.
func (p *workloadsProbe) judgeStaticPods(ctx context.Context, found *faults) {
	ctx, cancel := context.WithTimeout(ctx, timeLeft(ctx)/2)
	defer cancel()
	if time.Now().Before(p.staticPodsDue) || !worthReading(ctx, p.cluster, kube.Access{Verb: "list", Resource: kube.Pods, Namespace: metav1.NamespaceSystem}) {
		return
	}
	pods, err := readStaticPods(ctx, p.cluster)
	if err != nil {
		return // the workloads' own word stands
	}
	p.staticPodsDue = time.Now().Add(staticPodInterval)
	for _, component := range slices.Sorted(maps.Keys(pods.byComponent)) {
		if fault, text := pods.faultOf(component); fault != nil {
			p.staticPodsDue = time.Time{}
			found.add(Degraded, model.ReasonStaticPodDown, component, text)
			found.explainLast(*fault)
		}
	}
}

// hostsWithout returns those that lack a component which others run. A host that is joining makes its pods one by one.
func (s *staticPods) hostsWithout(component string) (hosts []string) {
	for _, host := range slices.Sorted(maps.Keys(s.newest)) {
		joining := s.now.Sub(s.newest[host]) < nodeStartupTime
		runsController := s.byComponent[config.ControllerManager][host] != nil || s.byComponent[config.Scheduler][host] != nil
		if slices.Contains(servingPods, component) && s.byComponent[component][host] == nil && runsController && !joining {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// faultOf returns nil if the component is ready or starting on each of its hosts. The text follows its name.
func (s *staticPods) faultOf(component string) (_ *evidence.Fault, text string) {
	var list podstatus.List
	for _, host := range slices.Sorted(maps.Keys(s.byComponent[component])) {
		list.Add(s.byComponent[component][host])
	}
	pods, missing := list.Report(s.now, 0), s.hostsWithout(component)
	pods.Failing = slices.DeleteFunc(pods.Failing, func(pod podstatus.Pod) bool { return pod.Transient })
	down := slices.Concat(pods.Nodes(), missing)
	if len(down) == 0 {
		return nil, ""
	}
	text = fmt.Sprintf("is down on %d of %s: %s", len(down), evidence.Count(len(s.byComponent[component])+len(missing), "control-plane host"), firstFew(down))
	fault := &evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.StaticPod, Name: component}, Summary: component + " " + text,
		Details: pods.Examples(), Members: pods.Members(), Needs: evidence.Reads | evidence.Writes,
		Consequence: "the control plane has less to spare, or nothing", Look: evidence.Kubectl("get", "pods", "-n", metav1.NamespaceSystem, "-o", "wide"),
	}
	if len(pods.Failing) > 0 {
		fault.Look = pods.Look(metav1.NamespaceSystem)
	}
	if len(missing) > 0 {
		fault.Details = append(fault.Details, "it has no pod on "+firstFew(missing)+", so its manifest may be missing or invalid there")
	}
	switch {
	case slices.Contains(etcdPods, component):
		fault.Stops = evidence.EtcdMember
	case component == apiServerPod:
		for i := range fault.Members {
			fault.Members[i].Lacks |= evidence.EtcdMember
		}
	default:
		// That makes it one finding with the controller's silence, and an effect of whatever stops the controller.
		fault.Subject.Kind = evidence.Controller
	}
	return fault, text
}
