package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// wedgedDependents are those that init adds on a control-plane host.
const wedgedDependents = `  dependents:
  - name: wedged-controller-manager
    staticPod: /etc/kubernetes/manifests/kube-controller-manager.yaml
    dependsOn: [controller-manager]
    restart: {when: Black, cooldown: 10m}
  - name: wedged-scheduler
    staticPod: /etc/kubernetes/manifests/kube-scheduler.yaml
    dependsOn: [scheduler]
    restart: {when: Black, cooldown: 10m}
`

var wedgedLeaders = []string{"controller-manager", "scheduler"}

// A wedgedRig is a control-plane host with a real kube-controller-manager and a stand-in for kube-scheduler.
// It has a daemon for each way to install one, with manifests of its own for the same two processes.
type wedgedRig struct {
	*causesRig
	manager   *controlplane.ControllerManager
	scheduler *controlplane.User
	// The scheduler stops renewing its Lease if it is silent, and answering its health port if it hangs.
	schedulerSilent, schedulerHangs atomic.Bool
	healthAddresses                 map[string]string
	daemons                         []wedgedDaemon
}

type wedgedDaemon struct {
	*harness.Daemon
	install, stateDir string
	pager             *notifyReceiver
}

func newWedgedRig(t *testing.T) *wedgedRig {
	r := &wedgedRig{causesRig: newCausesRig(t), healthAddresses: map[string]string{"controller-manager": harness.FreeAddress(t)}}
	_, port, _ := net.SplitHostPort(r.healthAddresses["controller-manager"])
	r.manager = r.ControllerManager(append(controlplane.QuickLeaderElection(), "--bind-address=127.0.0.1", "--secure-port="+port, "--controllers=namespace")...)
	r.startScheduler()
	return r
}

func (r *wedgedRig) startScheduler() {
	r.scheduler = r.User(controlplane.Everything())
	client := r.scheduler.Client()
	r.lead("kube-scheduler", func() kubernetes.Interface {
		for r.schedulerSilent.Load() && r.t.Context().Err() == nil {
			time.Sleep(100 * time.Millisecond)
		}
		return client
	})
	health := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		if r.schedulerHangs.Load() {
			<-request.Context().Done()
		}
	}))
	r.t.Cleanup(health.Close)
	r.healthAddresses["scheduler"] = health.Listener.Addr().String()
}

// startDaemons waits until each sees both leaders renew.
func (r *wedgedRig) startDaemons() {
	packaged := func(kubeconfig string) string {
		return strings.NewReplacer("/etc/blackwatch/kubeconfig", kubeconfig, "https://127.0.0.1:6443", r.URL).Replace(hostShipped(r.t, "config.yaml"))
	}
	harness.Must(r.t, r.Apply(r.t.Context(), "", hostShipped(r.t, "rbac.yaml")))

	account, err := r.ServiceAccount(r.t.Context(), r.Namespace, "blackwatch")
	harness.Must(r.t, err)
	written := harness.MustRun(r.t, "init", "--kubeconfig", r.admin).Stdout + wedgedDependents
	rbacApply(r.t, r.Cluster, account, "--config", harness.File(r.t, "init.yaml", written))

	r.startDaemon("the package", packaged(r.packagedIdentity()))
	r.startDaemon("init and rbac", strings.ReplaceAll(written, r.admin, r.Kubeconfig(account, r.URL)))
	r.startDaemon("an admin kubeconfig", packaged(r.admin))
	r.waitLeaders("Up")
}

// packagedIdentity returns a kubeconfig as `kubeadm kubeconfig user` makes it.
func (r *wedgedRig) packagedIdentity() string {
	certificate := r.CA.Issue(controlplane.CertificateRequest{User: "blackwatch:cp-1", Groups: []string{"blackwatch"}})
	kubeconfig, path := r.Admin.KubeconfigObject(r.URL), filepath.Join(r.t.TempDir(), "kubeconfig")
	kubeconfig.AuthInfos[controlplane.KubeconfigName] = &clientcmdapi.AuthInfo{ClientCertificateData: certificate.CertPEM, ClientKeyData: certificate.KeyPEM}
	harness.Must(r.t, clientcmd.WriteToFile(*kubeconfig, path))
	return path
}

// startDaemon changes only the config's paths and times, and gives it a pager.
func (r *wedgedRig) startDaemon(install, config string) {
	for name, address := range r.healthAddresses {
		_, port, _ := net.SplitHostPort(address)
		manifest := harness.File(r.t, "kube-"+name+".yaml", fmt.Sprintf(truthManifest, port))
		config = strings.ReplaceAll(config, "/etc/kubernetes/manifests/kube-"+name+".yaml", manifest)
	}
	config = regexp.MustCompile(`(controllerLease: \{name: [a-z-]+)[^}]*`).ReplaceAllString(config, "$1, staleAfter: 9s")
	config = strings.Replace(config, "- name: cluster\n", "- name: prod\n  initialDelay: 0s\n  interval: 3s\n", 1)
	d := wedgedDaemon{install: install, stateDir: filepath.Join(r.t.TempDir(), "state"), pager: newNotifyReceiver(r.t, nil)}
	d.Daemon = harness.Start(r.t, config+fmt.Sprintf("notify: [{webhook: %q}]\n", d.pager.URL), "--state-dir", d.stateDir)
	r.daemons = append(r.daemons, d)
}

func (r *wedgedRig) waitLeaders(state string) {
	for _, d := range r.daemons {
		for _, leader := range wedgedLeaders {
			d.WaitProbe("prod", leader, state)
		}
	}
}

// hasRestarted goes by the ledger, which is written before a manifest is parked.
func (d wedgedDaemon) hasRestarted(leader string) bool {
	ledger, _ := os.ReadFile(filepath.Join(d.stateDir, "restarts.json"))
	return strings.Contains(string(ledger), "kube-"+leader+".yaml")
}

// wantSpared checks that each daemon says why it does not restart these leaders, pages, and keeps to that.
func (r *wedgedRig) wantSpared(duration time.Duration, why string, leaders ...string) {
	r.t.Helper()
	spared := func() {
		for _, d := range r.daemons {
			for _, leader := range wedgedLeaders {
				if d.hasRestarted(leader) {
					r.t.Fatalf("with %s, an innocent %s was restarted", d.install, leader)
				}
			}
		}
	}
	for _, d := range r.daemons {
		for _, leader := range leaders {
			d.WaitStatus(func(s harness.Status) error {
				spared()
				if message := s.Target("prod").Dependent("wedged-" + leader).Message; !strings.Contains(message, why) {
					return fmt.Errorf("with %s, the %s's restart says %q, want %q", d.install, leader, message, why)
				}
				return nil
			})
		}
		d.pager.wait("FIRING", "has been silent")
	}
	harness.Consistently(r.t, duration, func() error { spared(); return nil })
}

func (r *wedgedRig) wedgeBothAndWantRestarts() {
	r.t.Helper()
	harness.Must(r.t, r.manager.Process().Signal(syscall.SIGSTOP))
	r.schedulerSilent.Store(true)
	r.schedulerHangs.Store(true)
	harness.Eventually(r.t, func() error {
		for _, d := range r.daemons {
			for _, leader := range wedgedLeaders {
				if !d.hasRestarted(leader) {
					return fmt.Errorf("with %s, the wedged %s is not restarted: %s", d.install, leader, d.Status().Target("prod").Dependent("wedged-"+leader).Message)
				}
			}
		}
		return nil
	})
}

func (r *causesRig) idleLease(name string, labels map[string]string) {
	_, err := r.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Create(r.t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &name, LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro())},
	}, metav1.CreateOptions{})
	if err != nil {
		r.t.Error(err)
	}
}

// twoMoreAPIServers adds all that can be seen of them through the first: their identity Leases.
func (r *causesRig) twoMoreAPIServers() {
	for _, name := range []string{"apiserver-second", "apiserver-third"} {
		r.idleLease(name, map[string]string{"apiserver.kubernetes.io/identity": "kube-apiserver"})
	}
}

func TestALeaderIsRestartedOnlyIfItIsWedged(t *testing.T) {
	t.Parallel()
	t.Run("one host with 250 Leases, and a dead webhook that exempts us", func(t *testing.T) {
		t.Parallel()
		r := newWedgedRig(t)
		var creating sync.WaitGroup
		for i := range 250 {
			creating.Go(func() { r.idleLease(fmt.Sprint("addon-", i), nil) })
		}
		creating.Wait()
		backend := r.Webhook()
		hook := backend.Validating("leaders.example.com", controlplane.WebhookRule("UPDATE", "coordination.k8s.io", "leases"))
		hook.NamespaceSelector = &metav1.LabelSelector{}
		hook.MatchConditions = []registrationv1.MatchCondition{{
			Name: "leaders", Expression: fmt.Sprintf("request.userInfo.username in [%q, %q]", controlplane.ControllerManagerUser, r.scheduler.Name),
		}}
		r.Register(hook)
		r.startDaemons()

		for _, mode := range []controlplane.WebhookMode{controlplane.WebhookRefuse, controlplane.WebhookHang} {
			backend.Set(mode)
			r.waitLeaders("Black")
			r.wantSpared(10*time.Second, "has refused requests for Leases", wedgedLeaders...)
			backend.Set(controlplane.WebhookAllow)
			r.waitLeaders("Up")
		}
		r.wedgeBothAndWantRestarts()
	})
	t.Run("three hosts", func(t *testing.T) {
		t.Parallel()
		r := newWedgedRig(t)
		r.twoMoreAPIServers()
		r.startDaemons()

		// This is how it looks from here when another apiserver refuses it.
		r.schedulerSilent.Store(true)
		r.wantSpared(3*time.Second, "only one of 3 apiservers", "scheduler")
		r.wedgeBothAndWantRestarts()
	})
}

func TestAmongSeveralAPIServersAnAddOnMustHaveOutlivedItsLease(t *testing.T) {
	t.Parallel()
	r := newCausesRig(t)
	r.twoMoreAPIServers()
	r.Deployment("manager", 1)
	stop := r.leadIn(r.Namespace, "operator", causesAs(r.Client))
	start := func(user *controlplane.User) *harness.Daemon {
		d := harness.Start(t, harness.Config(`
targets:
- name: prod
  internal: {kubeconfig: %s}
  interval: 500ms
  probes: [{name: manager, controllerLease: {name: operator, namespace: %[2]s, staleAfter: 9s}}]
  dependents: [{name: manager, workload: {kind: Deployment, namespace: %[2]s, name: manager}, dependsOn: [manager], restart: {when: Black}}]`,
			r.Kubeconfig(user, r.URL), r.Namespace))
		d.WaitProbe("prod", "manager", "Up")
		return d
	}
	d := start(r.Admin)
	withoutPods := start(r.User(controlplane.Allow("", controlplane.Rule("*", "apps", "*"), controlplane.Rule("*", "coordination.k8s.io", "*"))))
	restarted := func() bool { return r.GetDeployment("manager").Generation > 1 }

	withoutPods.WaitLog("could not act", "grant list pods")
	withoutPods.WaitLog("could not act", "grant get /metrics")

	// A holder that is refused exits, and the kubelet starts it again.
	stop()
	causesWithheld(withoutPods, "list pods")
	pod := r.Pod(controlplane.Pod{Name: "operator", Labels: map[string]string{"app": "manager"}})
	causesWithheld(d, "only one of 3 apiservers")
	causesSparedFor(t, 12*time.Second, restarted)

	pod.Status.ContainerStatuses[0].State.Running.StartedAt = metav1.NewTime(time.Now().Add(-time.Hour))
	_, err := r.Client.CoreV1().Pods(r.Namespace).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	harness.Must(t, err)
	causesRestarted(t, restarted)
}

func TestADiscoveredTargetLooksForTheCauseBeforeItRestarts(t *testing.T) {
	t.Parallel()
	r := newCausesRig(t)
	r.Deployment("manager", 1)
	stop := r.leadIn(r.Namespace, "operator", causesAs(r.Client))
	backend := r.hookLeases()
	fleetSecret(r.Cluster, "prod-kubeconfig", "tenant: prod", map[string][]byte{"value": r.Admin.Kubeconfig(r.URL)})
	d := harness.Start(t, harness.Config(`
management: {kubeconfig: %s}
targets:
- name: tenants
  discover: {secrets: {name: prod-kubeconfig}, namespaces: [%[2]s]}
  internal: {secret: {name: prod-kubeconfig, key: value}}
  interval: 500ms
  initialDelay: 0s
  probes: [{name: manager, controllerLease: {name: operator, namespace: %[2]s, staleAfter: 9s}}]
  dependents: [{name: manager, workload: {kind: Deployment, name: manager}, dependsOn: [manager], restart: {when: Black}}]`,
		r.admin, r.Namespace))
	d.WaitLog("probe=manager", "state=Up")
	restarted := func() bool { return r.GetDeployment("manager").Generation > 1 }

	backend.Set(controlplane.WebhookRefuse)
	d.WaitLog("not restarting", "fails at webhook")
	causesSpared(t, restarted)
	stop()
	backend.Set(controlplane.WebhookAllow)
	causesRestarted(t, restarted)
}
