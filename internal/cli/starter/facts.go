// Package starter looks at a cluster, and writes a first config for it.
package starter

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/observe/gardener"
	"github.com/blackwatch-dev/blackwatch/internal/observe/graceperiod"
)

const (
	lookTimeout       = time.Minute
	controllerManager = config.ControllerManager
	scheduler         = config.Scheduler
)

// Facts is what a first config depends on.
type Facts struct {
	Version    string
	Connection config.Connection
	// ForChart is set if the config is for the chart, which elects a leader in its own namespace.
	ForChart bool
	// Unseen lists what we were not permitted, and so left out.
	Unseen []string

	GracePeriod time.Duration
	// GraceSource says where it was found.
	GraceSource string
	// SeesKubelets is set if Nodes and their Leases can be read. Zones counts those of the workers.
	SeesKubelets                      bool
	Workers, ControlPlaneNodes, Zones int
	ControllerManager, Scheduler      bool
	// LeaseNamespace is where our own Leases can be made, or "" if this identity found none.
	LeaseNamespace string

	// Host is nil unless this machine is a control-plane host of the cluster.
	Host *Host

	Autoscaler, Karpenter bool
	Deschedulers, Kureds  []metav1.ObjectMeta
	// LeftOut says which add-ons were found and cannot be held, and why. LeftOutOnHost says so of the control plane.
	LeftOut, LeftOutOnHost []string
	// HealthChecks is the apiVersion of Cluster API's MachineHealthChecks, if there are such.
	HealthChecks string
	Gardener     bool
}

type look struct {
	Facts
	conn *kube.Connection
	err  error

	controllerManagers []graceperiod.CommandLine
	// These say how the cluster's control plane is run, whether on this machine or not.
	k3s, hasStaticPods bool
}

// Look finds the facts, and writes nothing. What it may not read is left out, and any other failure is an error:
// a config that lacks a controller by chance would protect less than it seems to.
func Look(ctx context.Context, connection config.Connection, hostRoot string) (Facts, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	l := &look{Facts: Facts{Connection: withoutSoleContext(connection)}, conn: kube.Kubeconfigs(nil).Connect(connection, kube.Options{DryRun: true})}
	defer l.conn.Close()

	info, err := kube.Get[version.Info](ctx, l.conn, "/version")
	if err != nil {
		return Facts{}, fmt.Errorf("reach the cluster: %s; `blackwatch check` may say why", kube.Describe(err))
	}
	release, err := utilversion.ParseGeneric(info.GitVersion)
	if err != nil {
		return Facts{}, fmt.Errorf("read the cluster's version: %w", err)
	}
	l.Version = release.String()
	if err := l.host(hostRoot); err != nil {
		return Facts{}, err
	}
	l.controllerManagerPods(ctx)
	l.nodes(ctx)
	l.GracePeriod, l.GraceSource = graceperiod.Shortest(l.controllerManagers, host.DefaultGracePeriod(release))
	l.limits(hostRoot)
	l.probes(ctx)
	l.ownLeases(ctx)
	l.addOns(ctx)
	l.fleets(ctx)
	return l.Facts, l.err
}

// withoutSoleContext lets the kubeconfig be swapped for the daemon's own. Among several, the current one could change.
func withoutSoleContext(c config.Connection) config.Connection {
	rules := clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(c.Kubeconfig)}
	if loaded, err := rules.Load(); err == nil && len(loaded.Contexts) == 1 && loaded.CurrentContext == c.Context {
		c.Context = ""
	}
	return c
}

// saw reports whether a read succeeded.
func (l *look) saw(what string, err error) bool {
	switch {
	case err == nil:
		return true
	case apierrors.IsForbidden(err):
		if !slices.Contains(l.Unseen, what) {
			l.Unseen = append(l.Unseen, what)
		}
	case !apierrors.IsNotFound(err) && !errors.Is(err, kube.ErrNoSuchKind) && l.err == nil:
		l.err = fmt.Errorf("%s: %s; `blackwatch check` may say why", what, kube.Describe(err))
	}
	return false
}

func (l *look) may(ctx context.Context, verb string, resource kube.Resource, namespace string) bool {
	access := kube.Access{Verb: verb, Resource: resource, Namespace: namespace}
	allowed, err := l.conn.Allowed(ctx, access)
	if l.saw("ask whether we may "+access.String(), err) && !allowed {
		l.Unseen = append(l.Unseen, access.String())
	}
	return allowed
}

func (l *look) exists(ctx context.Context, resource kube.Resource, name string) bool {
	_, err := l.conn.Do(ctx, kube.Request{Path: resource.Path(metav1.NamespaceSystem, name)})
	return l.saw(fmt.Sprintf("get %s/%s", resource, name), err)
}

func (l *look) controllerManagerPods(ctx context.Context) {
	_, err := kube.ListBuiltIn(ctx, l.conn, kube.Query{Resource: kube.Pods, Namespace: metav1.NamespaceSystem}, func(pod *corev1.Pod) {
		if strings.HasPrefix(pod.Name, controllerManager) {
			_, mirrored := pod.Annotations[corev1.MirrorPodAnnotationKey]
			l.hasStaticPods = l.hasStaticPods || mirrored
			l.controllerManagers = append(l.controllerManagers, graceperiod.OfPod(pod))
		}
	})
	l.saw("list pods in kube-system", err)
}

func (l *look) nodes(ctx context.Context) {
	zones := sets.New[string]()
	var servers graceperiod.Servers
	_, err := kube.ListMetadata(ctx, l.conn, kube.Query{Resource: kube.Nodes}, func(node *metav1.PartialObjectMetadata) {
		servers.Add(node)
		l.k3s = l.k3s || node.Annotations[graceperiod.K3sNodeArgs] != ""
		if _, isControlPlane := node.Labels[config.ControlPlaneLabel]; isControlPlane {
			l.ControlPlaneNodes++
		} else {
			l.Workers++
			zones.Insert(node.Labels[corev1.LabelTopologyZone])
		}
	})
	l.controllerManagers = append(l.controllerManagers, servers.CommandLines()...)
	l.Zones = zones.Delete("").Len()
	l.SeesKubelets = l.saw("list nodes", err) && l.may(ctx, "list", kube.Leases, corev1.NamespaceNodeLease)
}

func (l *look) probes(ctx context.Context) {
	l.ControllerManager, l.Scheduler = l.exists(ctx, kube.Leases, controllerManager), l.exists(ctx, kube.Leases, scheduler)
}

func (l *look) fleets(ctx context.Context) {
	// Both find their clusters' kubeconfigs in Secrets.
	if version := l.servedAs(ctx, "cluster.x-k8s.io", "MachineHealthCheck"); version != "" && l.may(ctx, "watch", kube.Secrets, "") {
		l.HealthChecks = version
	}
	l.Gardener = l.servedAs(ctx, gardener.Clusters.Group, "Cluster") != "" && l.may(ctx, "watch", kube.Secrets, "")
}

// servedAs returns the apiVersion that the cluster prefers for a kind, or "".
func (l *look) servedAs(ctx context.Context, group, kind string) string {
	found, err := kube.Get[metav1.APIGroup](ctx, l.conn, "/apis/"+group)
	if !l.saw("discover "+group, err) {
		return ""
	}
	for _, v := range append([]metav1.GroupVersionForDiscovery{found.PreferredVersion}, found.Versions...) {
		if _, err := l.conn.Resource(ctx, v.GroupVersion, kind); l.saw("discover "+v.GroupVersion, err) {
			return v.GroupVersion
		}
	}
	return ""
}
