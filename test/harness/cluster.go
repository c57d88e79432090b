package harness

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
)

// A Cluster is one test's use of a control plane. Its own methods work in the
// test's namespace, and what they start ends with the test; the embedded control
// plane's methods do the rest.
type Cluster struct {
	*controlplane.ControlPlane

	Namespace string // made for this test

	t         testing.TB
	owner     testing.TB // the test with which the control plane ends; nil if it is shared
	workloads *controlplane.Workloads
}

// fewerMetrics halves /metrics, which daemons with the tests' intervals read every few seconds. Blackwatch uses none of these.
const fewerMetrics = "--disabled-metrics=apiserver_request_duration_seconds,apiserver_request_sli_duration_seconds," +
	"apiserver_request_body_size_bytes,apiserver_response_sizes,apiserver_watch_cache_read_wait_seconds"

// A sharedPlane is a control plane that starts with its first test, and lasts as long as the test binary.
type sharedPlane struct {
	start sync.Once
	plane *controlplane.ControlPlane
	err   error
}

func (s *sharedPlane) cluster(t testing.TB) *Cluster {
	t.Helper()
	requireLongRun(t)
	awaitSpareCPU(t)
	s.start.Do(func() {
		s.plane, s.err = controlplane.Start(context.Background(), controlplane.Options{APIServerFlags: []string{fewerMetrics}})
	})
	Must(t, s.err)
	return newCluster(t, s.plane, nil)
}

func (s *sharedPlane) stop() {
	if s.plane != nil {
		s.plane.Stop()
	}
}

var (
	shared, sharedForBypasses sharedPlane

	// privateSlots bounds the memory, and the burst of CPU, that control planes take.
	privateSlots = make(chan struct{}, 5)
)

// Shared returns a new namespace on the control plane that all tests of this
// binary share. Other tests' namespaces, nodes and webhooks are there too, so
// select your own; and it has no controller-manager.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	return shared.cluster(t)
}

// SharedForBypasses is Shared for the tests that make a webhook bypass, which
// every daemon and every check of that cluster reports.
func SharedForBypasses(t testing.TB) *Cluster {
	t.Helper()
	return sharedForBypasses.cluster(t)
}

// Private starts a control plane for this test alone, which costs some seconds
// of CPU. It is for tests that stop the apiserver or etcd, run a
// controller-manager, or break or count things cluster-wide. Only a few exist
// at a time, so a test must not ask for two: combine it with Shared instead.
func Private(t testing.TB, apiServerFlags ...string) *Cluster {
	t.Helper()
	requireLongRun(t)
	privateSlots <- struct{}{}
	t.Cleanup(func() { <-privateSlots })
	awaitSpareCPU(t)
	cp, err := controlplane.Start(t.Context(), controlplane.Options{APIServerFlags: append(apiServerFlags, fewerMetrics)})
	Must(t, err)
	t.Cleanup(cp.Stop)
	return newCluster(t, cp, t)
}

func newCluster(t testing.TB, cp *controlplane.ControlPlane, owner testing.TB) *Cluster {
	t.Helper()
	c := &Cluster{ControlPlane: cp, Namespace: controlplane.UniqueName("test"), t: t, owner: owner}
	Must(t, cp.CreateNamespace(t.Context(), c.Namespace))
	return c
}

// Sub returns the same control plane with a new namespace, for a subtest or for
// a second namespace.
func (c *Cluster) Sub(t testing.TB) *Cluster {
	t.Helper()
	return newCluster(t, c.ControlPlane, c.owner)
}

// removeAtEnd deletes cluster-wide objects that would be in later tests' way.
func (c *Cluster) removeAtEnd(remove func(context.Context) error) {
	if c.t == c.owner {
		return // they go with the control plane, which may be broken by now
	}
	c.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		if err := remove(ctx); err != nil && !apierrors.IsNotFound(err) {
			c.t.Errorf("clean up: %v", err)
		}
	})
}

// User makes a user with these grants, such as controlplane.Everything().
func (c *Cluster) User(grants ...controlplane.Grant) *controlplane.User {
	c.t.Helper()
	user, err := c.NewUser(c.t.Context(), c.Namespace, grants...)
	Must(c.t, err)
	return user
}

// Kubeconfig writes a kubeconfig file and returns its path. The server is c.URL,
// or the URL of a Proxy or an Interceptor.
func (c *Cluster) Kubeconfig(user *controlplane.User, server string) string {
	c.t.Helper()
	path, err := user.WriteKubeconfig(server)
	Must(c.t, err)
	return path
}

// Audit returns the user's requests for which keep is true, or all if it is nil.
// controlplane.Request.Write and controlplane.Request.Refused are such functions.
func (c *Cluster) Audit(user *controlplane.User, keep func(controlplane.Request) bool) []controlplane.Request {
	c.t.Helper()
	requests, err := c.Requests(user.Name)
	Must(c.t, err)
	return slices.DeleteFunc(requests, func(r controlplane.Request) bool { return keep != nil && !keep(r) })
}

// Proxy starts a path to the apiserver that can be broken.
func (c *Cluster) Proxy() *controlplane.Proxy {
	c.t.Helper()
	proxy, err := controlplane.NewProxy(c.Address)
	Must(c.t, err)
	c.t.Cleanup(proxy.Close)
	return proxy
}

// Interceptor starts a path to the apiserver on which replies can be forged.
func (c *Cluster) Interceptor(intercept controlplane.Interceptor) *controlplane.Server {
	c.t.Helper()
	server, err := c.Intercept(intercept)
	Must(c.t, err)
	c.t.Cleanup(server.Close)
	return server
}

// Server starts an HTTPS server that the control plane's CA vouches for.
func (c *Cluster) Server(handler http.Handler, hosts ...string) *controlplane.Server {
	c.t.Helper()
	server, err := c.NewServer(handler, hosts...)
	Must(c.t, err)
	c.t.Cleanup(server.Close)
	return server
}

// Webhook starts an admission webhook's backend. See Register.
func (c *Cluster) Webhook(hosts ...string) *controlplane.Webhook {
	c.t.Helper()
	webhook, err := c.NewWebhook(hosts...)
	Must(c.t, err)
	c.t.Cleanup(webhook.Close)
	return webhook
}

// Register makes the apiserver call a validating webhook, confined to the
// test's namespace unless it has a namespace selector. No selector confines a
// rule on cluster-wide resources: for that, or for no selector, use
// RegisterWebhook on a private control plane.
func (c *Cluster) Register(entry registrationv1.ValidatingWebhook) {
	c.t.Helper()
	if entry.NamespaceSelector == nil {
		entry.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: c.Namespace}}
	}
	Must(c.t, c.RegisterWebhook(c.t.Context(), entry))
	c.removeAtEnd(func(ctx context.Context) error {
		return c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(ctx, entry.Name, metav1.DeleteOptions{})
	})
}

// Kubelets starts stand-in kubelets. Give their Selector to the probe as its nodeSelector.
func (c *Cluster) Kubelets(options controlplane.KubeletOptions) *controlplane.Kubelets {
	c.t.Helper()
	kubelets, err := c.StartKubelets(c.t.Context(), options)
	Must(c.t, err)
	c.removeAtEnd(kubelets.Remove)
	return kubelets
}

// Leader renews a Lease in the test's namespace twice a second, as a leading controller would.
func (c *Cluster) Leader(name string) *controlplane.Heartbeat {
	c.t.Helper()
	heartbeat, err := c.StartHeartbeat(c.t.Context(), c.Namespace, name, 500*time.Millisecond)
	Must(c.t, err)
	c.t.Cleanup(heartbeat.Stop)
	return heartbeat
}

// ControllerManager starts the real kube-controller-manager. The control plane must be private.
func (c *Cluster) ControllerManager(flags ...string) *controlplane.ControllerManager {
	c.t.Helper()
	if c.owner == nil {
		c.t.Fatal("a controller-manager needs harness.Private")
	}
	manager, err := c.StartControllerManager(c.t.Context(), flags...)
	Must(c.t, err)
	c.t.Cleanup(manager.Stop)
	return manager
}

// Scheduler starts the real kube-scheduler. The control plane must be private.
func (c *Cluster) Scheduler(flags ...string) *controlplane.Scheduler {
	c.t.Helper()
	if c.owner == nil {
		c.t.Fatal("a scheduler needs harness.Private")
	}
	scheduler, err := c.StartScheduler(c.t.Context(), flags...)
	Must(c.t, err)
	c.t.Cleanup(scheduler.Stop)
	return scheduler
}

// Workloads returns the stand-in that makes workload status follow spec in the
// test's namespace, and starts it on the first call.
func (c *Cluster) Workloads() *controlplane.Workloads {
	c.t.Helper()
	if c.workloads == nil {
		var err error
		c.workloads, err = c.StartWorkloads(c.t.Context(), c.Namespace)
		Must(c.t, err)
		c.t.Cleanup(c.workloads.Stop)
	}
	return c.workloads
}

// Manifest applies YAML documents, by default in the test's namespace.
func (c *Cluster) Manifest(format string, args ...any) {
	c.t.Helper()
	Must(c.t, c.Apply(c.t.Context(), c.Namespace, fmt.Sprintf(format, args...)))
}

// Deployment creates a Deployment. Its status stays empty unless Workloads or a
// controller-manager runs.
func (c *Cluster) Deployment(name string, replicas int32) {
	c.t.Helper()
	_, err := c.Client.AppsV1().Deployments(c.Namespace).Create(c.t.Context(), controlplane.Deployment(c.Namespace, name, replicas), metav1.CreateOptions{})
	Must(c.t, err)
}

// GetDeployment reads a Deployment.
func (c *Cluster) GetDeployment(name string) *appsv1.Deployment {
	c.t.Helper()
	deployment, err := c.Client.AppsV1().Deployments(c.Namespace).Get(c.t.Context(), name, metav1.GetOptions{})
	Must(c.t, err)
	return deployment
}

// PatchDeployment applies a JSON merge patch, as the Deployment's owner might.
func (c *Cluster) PatchDeployment(name, format string, args ...any) {
	c.t.Helper()
	_, err := c.Client.AppsV1().Deployments(c.Namespace).Patch(c.t.Context(), name, types.MergePatchType, fmt.Appendf(nil, format, args...), metav1.PatchOptions{})
	Must(c.t, err)
}

// HasReplicas returns a check of a Deployment's spec.replicas, for Eventually or Consistently.
func (c *Cluster) HasReplicas(name string, want int32) func() error {
	return func() error {
		deployment, err := c.Client.AppsV1().Deployments(c.Namespace).Get(c.t.Context(), name, metav1.GetOptions{})
		if err == nil && *deployment.Spec.Replicas != want {
			return fmt.Errorf("%s has %d replicas, want %d", name, *deployment.Spec.Replicas, want)
		}
		return err
	}
}

// WaitReplicas waits until a Deployment's spec.replicas is want.
func (c *Cluster) WaitReplicas(name string, want int32) {
	c.t.Helper()
	Eventually(c.t, c.HasReplicas(name, want))
}

// Endpoints gives a Service, which it creates if need be, one EndpointSlice with these endpoints.
func (c *Cluster) Endpoints(service string, ready, notReady int) {
	c.t.Helper()
	Must(c.t, c.SetEndpoints(c.t.Context(), controlplane.Endpoints{Namespace: c.Namespace, Service: service, Ready: ready, NotReady: notReady}))
}

// Pod creates a pod, by default in the test's namespace.
func (c *Cluster) Pod(pod controlplane.Pod) *corev1.Pod {
	c.t.Helper()
	if pod.Namespace == "" {
		pod.Namespace = c.Namespace
	}
	created, err := c.CreatePod(c.t.Context(), pod)
	Must(c.t, err)
	return created
}

// PodExists reports whether the test's namespace has a pod of that name.
func (c *Cluster) PodExists(name string) bool {
	c.t.Helper()
	_, err := c.Client.CoreV1().Pods(c.Namespace).Get(c.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false
	}
	Must(c.t, err)
	return true
}
