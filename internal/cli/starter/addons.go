package starter

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/kured"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

var cronJobs = kube.Resource{Group: "batch", Version: "v1", Name: "cronjobs"}

// An addOn is a controller that has a recipe. It is known by how its image's repository ends, which a mirror keeps.
type addOn struct{ name, repository string }

var (
	autoscaler   = addOn{"the cluster autoscaler", "cluster-autoscaler"}
	karpenter    = addOn{"Karpenter", "karpenter/controller"}
	descheduler  = addOn{"descheduler", "descheduler"}
	rebootDaemon = addOn{"kured", "kured"}
)

// Neither add-on can do its work without these rights across the cluster, which no tenant can grant.
var (
	evictPods  = authorizationv1.ResourceAttributes{Verb: "create", Resource: "pods", Subresource: "eviction"}
	patchNodes = authorizationv1.ResourceAttributes{Verb: "patch", Resource: "nodes"}
)

func (a addOn) runsIn(c corev1.Container) bool {
	repository, _, _ := strings.Cut("/"+c.Image, "@")
	if tag := strings.LastIndex(repository, ":"); tag > strings.LastIndex(repository, "/") {
		repository = repository[:tag]
	}
	return slices.ContainsFunc([]string{"", "-amd64", "-arm64"}, func(architecture string) bool {
		return strings.HasSuffix(repository, "/"+a.repository+architecture)
	})
}

// An install is a workload that runs an add-on's image.
type install struct {
	kind, namespace, name string
	serviceAccount        string
	container             corev1.Container
}

func (i install) String() string { return fmt.Sprintf("%s %s/%s", i.kind, i.namespace, i.name) }

func (i install) object() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: i.namespace, Name: i.name}
}

// addOns finds the controllers to hold. One that runs out of sight still leaves a trace that only an administrator can.
func (l *look) addOns(ctx context.Context) {
	if !l.SeesKubelets || l.Workers+l.ControlPlaneNodes == 0 {
		return
	}
	installs := l.installs(ctx)
	l.Autoscaler = len(installs[autoscaler]) > 0 || l.exists(ctx, kube.ConfigMaps, "cluster-autoscaler-status")
	l.Karpenter = len(installs[karpenter]) > 0 || l.servedAs(ctx, "karpenter.sh", "NodePool") != ""
	// Only what we may change passes the check.
	if (l.Autoscaler || l.Karpenter) && !l.may(ctx, "patch", kube.Nodes, "") {
		l.Autoscaler, l.Karpenter = false, false
	}

	for _, found := range l.withoutCopies(ctx, descheduler, installs[descheduler], evictPods) {
		if found.kind != "CronJob" {
			l.leaveOut(descheduler, fmt.Sprintf("%s is no CronJob; add it as a workload", found))
		} else if l.may(ctx, "patch", cronJobs, found.namespace) {
			l.Deschedulers = append(l.Deschedulers, found.object())
		}
	}
	for _, found := range l.withoutCopies(ctx, rebootDaemon, installs[rebootDaemon], patchNodes) {
		if why := kured.WhyLockIsNoHold(found.namespace, found.name, found.container); why != "" {
			l.leaveOut(rebootDaemon, fmt.Sprintf("%s %s", found, why))
		} else if l.may(ctx, "patch", kube.DaemonSets, found.namespace) {
			l.Kureds = append(l.Kureds, found.object())
		}
	}
}

func (l *look) leaveOut(a addOn, why string) {
	l.LeftOut = append(l.LeftOut, fmt.Sprintf("%s is not held: %s", a.name, why))
}

func (l *look) installs(ctx context.Context) map[addOn][]install {
	installs := map[addOn][]install{}
	note := func(kind string, meta metav1.ObjectMeta, pod corev1.PodSpec, addOns ...addOn) {
		if strings.HasPrefix(meta.Namespace, "shoot-") {
			return // those in a seed's shoot namespaces act on other clusters
		}
		for _, a := range addOns {
			if i := slices.IndexFunc(pod.Containers, a.runsIn); i >= 0 {
				installs[a] = append(installs[a], install{kind, meta.Namespace, meta.Name, cmp.Or(pod.ServiceAccountName, "default"), pod.Containers[i]})
			}
		}
	}
	_, err := kube.ListBuiltIn(ctx, l.conn, kube.Query{Resource: kube.Deployments, PageSize: 100}, func(d *appsv1.Deployment) {
		note("Deployment", d.ObjectMeta, d.Spec.Template.Spec, autoscaler, karpenter, descheduler)
	})
	l.saw("list deployments", err)
	_, err = kube.ListBuiltIn(ctx, l.conn, kube.Query{Resource: cronJobs, PageSize: 100}, func(c *batchv1.CronJob) {
		note("CronJob", c.ObjectMeta, c.Spec.JobTemplate.Spec.Template.Spec, descheduler)
	})
	l.saw("list cronjobs", err)
	_, err = kube.ListBuiltIn(ctx, l.conn, kube.Query{Resource: kube.DaemonSets, PageSize: 100}, func(d *appsv1.DaemonSet) {
		note("DaemonSet", d.ObjectMeta, d.Spec.Template.Spec, rebootDaemon)
	})
	l.saw("list daemonsets", err)
	return installs
}

// withoutCopies drops tenants' copies of an image. Of several installs, the cluster's own are those that an administrator
// must have made: they are in kube-system, or have the right that the add-on needs.
func (l *look) withoutCopies(ctx context.Context, a addOn, installs []install, needs authorizationv1.ResourceAttributes) (own []install) {
	if len(installs) < 2 {
		return installs
	}
	var names []string
	for _, i := range installs {
		names = append(names, i.String())
		if i.namespace == metav1.NamespaceSystem || l.hasRight(ctx, i, needs) {
			own = append(own, i)
		}
	}
	if len(own) == 0 {
		l.leaveOut(a, "nothing shows which of these is the cluster's own: "+strings.Join(names, ", "))
	}
	return own
}

func (l *look) hasRight(ctx context.Context, i install, right authorizationv1.ResourceAttributes) bool {
	review := authorizationv1.SubjectAccessReview{
		TypeMeta: metav1.TypeMeta{APIVersion: authorizationv1.SchemeGroupVersion.String(), Kind: "SubjectAccessReview"},
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               fmt.Sprintf("system:serviceaccount:%s:%s", i.namespace, i.serviceAccount),
			Groups:             []string{"system:serviceaccounts:" + i.namespace},
			ResourceAttributes: &right,
		},
	}
	request := kube.Request{Method: http.MethodPost, Path: "/apis/authorization.k8s.io/v1/subjectaccessreviews", Query: url.Values{"dryRun": {metav1.DryRunAll}}}
	return l.saw("create subjectaccessreviews", kube.Send(ctx, l.conn, request, &review)) && review.Status.Allowed
}
