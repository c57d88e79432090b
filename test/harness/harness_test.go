package harness_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// A fault that does not happen would let the tests that rest on it pass, so each is seen here.

func TestMain(m *testing.M) { harness.Main(m) }

func failsWith(want string, err error) error {
	if want == "" {
		return err
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		return errors.Join(fmt.Errorf("want an error with %q", want), err)
	}
	return nil
}

func TestProxyModes(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	proxy := c.Proxy()
	config := c.Admin.RESTConfig()
	config.Host, config.Timeout = proxy.URL, time.Second
	client := kubernetes.NewForConfigOrDie(config).Discovery().RESTClient()
	for _, step := range []struct {
		mode controlplane.ProxyMode
		want string
	}{
		{controlplane.Pass, ""}, {controlplane.Hang, "exceeded"}, {controlplane.Pass, ""},
		{controlplane.Refuse, "connection refused"}, {controlplane.Drop, "reset by peer"}, {controlplane.Pass, ""},
	} {
		proxy.Set(step.mode)
		harness.Eventually(t, func() error {
			return failsWith(step.want, client.Get().AbsPath("/version").MaxRetries(0).Do(t.Context()).Error())
		})
	}
}

func TestWebhookModes(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	webhook := c.Webhook()
	c.Register(webhook.Validating(c.Namespace+".example.com", controlplane.WebhookRule("CREATE", "", "configmaps")))
	for _, step := range []struct {
		mode controlplane.WebhookMode
		want string
	}{
		{controlplane.WebhookDeny, "against policy"}, {controlplane.WebhookRefuse, "connection refused"},
		{controlplane.WebhookHang, "deadline exceeded"}, {controlplane.WebhookBadTLS, "unknown authority"},
		{controlplane.WebhookExpiredTLS, "has expired"}, {controlplane.WebhookBadReply, "json parse error"},
		{controlplane.WebhookError, "an error on the server"}, {controlplane.WebhookAllow, ""},
	} {
		webhook.Set(step.mode)
		harness.Eventually(t, func() error {
			_, err := c.Client.CoreV1().ConfigMaps(c.Namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "x"}}, metav1.CreateOptions{})
			return failsWith(step.want, err)
		})
	}
}

func TestAuditSeesWritesAndRefusals(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	user := c.User(controlplane.Allow(c.Namespace, controlplane.Rule("create", "", "configmaps")))
	configMaps := user.Client().CoreV1().ConfigMaps(c.Namespace)
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "one"}}
	for _, dryRun := range [][]string{{metav1.DryRunAll}, nil} {
		_, err := configMaps.Create(t.Context(), object, metav1.CreateOptions{DryRun: dryRun})
		harness.Must(t, err)
	}
	if _, err := configMaps.Get(t.Context(), "one", metav1.GetOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("get without a grant: %v, want 403", err)
	}
	harness.Eventually(t, func() error {
		all, writes, refused := c.Audit(user, nil), c.Audit(user, controlplane.Request.Write), c.Audit(user, controlplane.Request.Refused)
		if len(all) != 3 || len(writes) != 1 || len(refused) != 1 {
			return fmt.Errorf("requests %v, writes %v, refused %v; want 3, 1 and 1", all, writes, refused)
		}
		return nil
	})

	successor, err := user.Rotate(t.Context())
	harness.Must(t, err)
	harness.Must(t, user.Revoke(t.Context()))
	_, err = successor.Client().Discovery().ServerVersion()
	harness.Must(t, err)
}

func TestInterceptorPassesOrAnswers(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	config := c.Admin.RESTConfig()
	config.Host = c.Interceptor(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		if r.URL.Path == "/version" {
			controlplane.Throttle(w)
			return
		}
		apiserver.ServeHTTP(w, r)
	}).URL
	client := kubernetes.NewForConfigOrDie(config).Discovery().RESTClient()
	harness.Must(t, client.Get().AbsPath("/api").Do(t.Context()).Error())
	if err := client.Get().AbsPath("/version").MaxRetries(0).Do(t.Context()).Error(); !apierrors.IsTooManyRequests(err) {
		t.Errorf("intercepted request: %v, want 429", err)
	}
}

func TestKubeletsRenewUntilCutOff(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	kubelets := c.Kubelets(controlplane.KubeletOptions{Period: 100 * time.Millisecond, Skew: time.Hour})
	renewTime := func() time.Time {
		lease, err := c.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), kubelets.Names[0], metav1.GetOptions{})
		harness.Must(t, err)
		return lease.Spec.RenewTime.Time
	}
	kubelets.CutOff()
	last := renewTime()
	if time.Until(last) < 30*time.Minute {
		t.Errorf("renewTime = %s, want it an hour ahead", last)
	}
	silent := func() error {
		if !renewTime().Equal(last) {
			return errors.New("renewed")
		}
		return nil
	}
	harness.Consistently(t, time.Second, silent)
	kubelets.Reconnect()
	harness.Eventually(t, func() error { return failsWith("renewed", silent()) })
}

func TestWorkloadStatusFollowsSpec(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	workloads := c.Workloads()
	c.Deployment("web", 2)
	c.PatchDeployment("web", `{"spec":{"replicas":5}}`)
	harness.Eventually(t, func() error {
		ready, scalings := c.GetDeployment("web").Status.ReadyReplicas, fmt.Sprint(workloads.Scalings())
		if ready != 5 || scalings != "[web 2->5]" {
			return fmt.Errorf("%d ready after %s, want 5 after one change", ready, scalings)
		}
		return nil
	})
}

func TestFixturesAreAccepted(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	c.Endpoints("db", 0, 1)
	c.Endpoints("db", 2, 1)
	slice, err := c.Client.DiscoveryV1().EndpointSlices(c.Namespace).Get(t.Context(), "db", metav1.GetOptions{})
	harness.Must(t, err)
	if len(slice.Endpoints) != 3 {
		t.Errorf("endpoints = %v, want 3", slice.Endpoints)
	}
	pod := c.Pod(controlplane.Pod{Name: "web", Owner: "web", State: controlplane.PodInitCrashLooping})
	if !slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Waiting != nil }) {
		t.Errorf("status = %v, want a waiting init container", pod.Status)
	}
	widgets, err := c.InstallCRD(t.Context(), controlplane.CRD{Group: "example.com", Kind: "Widget", Scale: true, Status: true})
	harness.Must(t, err)
	c.Manifest("# empty\n---\napiVersion: example.com/v1\nkind: Widget\nmetadata: {name: one}\nspec: {replicas: %d}", 2)
	_, err = c.Dynamic.Resource(widgets).Namespace(c.Namespace).Get(t.Context(), "one", metav1.GetOptions{}, "scale")
	harness.Must(t, err)
}

func TestPrivateControlPlaneFaults(t *testing.T) {
	t.Parallel()
	c := harness.Private(t)
	harness.Must(t, c.PauseEtcd())
	harness.Eventually(t, func() error {
		return failsWith("etcd failed", c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error())
	})
	harness.Must(t, c.ResumeEtcd(t.Context()))
	c.Deployment("web", 2)
	harness.Must(t, c.RestartAPIServer(t.Context()))

	manager := c.ControllerManager(controlplane.QuickLeaderElection()...)
	manager.Process().Kill()
	harness.Eventually(t, func() error {
		if made := c.GetDeployment("web").Status.Replicas; made != 2 || manager.Exits() == 0 {
			return fmt.Errorf("%d pods after %d exits, want 2 from a restarted controller-manager", made, manager.Exits())
		}
		return nil
	})
}
