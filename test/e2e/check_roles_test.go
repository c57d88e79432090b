package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// dependentsBinding lets the group that deploy/rbac binds hold the Deployment "web".
const dependentsBinding = `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: blackwatch}
rules: [{apiGroups: [apps], resources: [deployments], resourceNames: [web], verbs: [get, list, watch, patch, write]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: blackwatch}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: blackwatch}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: blackwatch}]`

// shippedIdentity returns the kubeconfig of a member of the group that deploy/rbac binds.
func shippedIdentity(t *testing.T, c *harness.Cluster) string {
	certificate := c.CA.Issue(controlplane.CertificateRequest{User: "blackwatch", Groups: []string{"blackwatch"}})
	identity := c.Admin.KubeconfigObject(c.URL)
	identity.AuthInfos[controlplane.KubeconfigName] = &clientcmdapi.AuthInfo{ClientCertificateData: certificate.CertPEM, ClientKeyData: certificate.KeyPEM}
	return checkKubeconfig(t, identity)
}

func applyShippedRoles(t *testing.T, c *harness.Cluster) {
	files, err := filepath.Glob(harness.RepoPath(t, "deploy/rbac/*.yaml"))
	harness.Must(t, err)
	for _, file := range files {
		manifests, err := os.ReadFile(file)
		harness.Must(t, err)
		harness.Must(t, c.Apply(t.Context(), "", string(manifests)))
	}
}

// testShippedRoles applies deploy/rbac, and acts as a member of the group that it binds.
func testShippedRoles(t *testing.T, c *harness.Cluster) {
	ctx := t.Context()
	applyShippedRoles(t, c)
	kubeconfig := shippedIdentity(t, c)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	harness.Must(t, err)
	config.QPS = -1
	client := kubernetes.NewForConfigOrDie(config)

	c.Deployment("web", 2)
	c.Pod(controlplane.Pod{Name: "web"})
	meta := metav1.ObjectMeta{Name: "real"}
	patch := []byte(`{"metadata":{"labels":{"real":"yes"}}}`)
	for name, write := range map[string]func(dryRun []string) error{
		"create a ConfigMap": func(dryRun []string) error {
			_, err := client.CoreV1().ConfigMaps(c.Namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "real-"}}, metav1.CreateOptions{DryRun: dryRun})
			return err
		},
		"create a Lease": func(dryRun []string) error {
			_, err := client.CoordinationV1().Leases(c.Namespace).Create(ctx, &coordinationv1.Lease{ObjectMeta: meta}, metav1.CreateOptions{DryRun: dryRun})
			return err
		},
		"create a node": func(dryRun []string) error {
			_, err := client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: meta}, metav1.CreateOptions{DryRun: dryRun})
			return err
		},
		"patch a namespace": func(dryRun []string) error {
			_, err := client.CoreV1().Namespaces().Patch(ctx, c.Namespace, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
			return err
		},
		"patch a pod's status": func(dryRun []string) error {
			_, err := client.CoreV1().Pods(c.Namespace).Patch(ctx, "web", types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun}, "status")
			return err
		},
		"patch a Deployment": func(dryRun []string) error {
			_, err := client.AppsV1().Deployments(c.Namespace).Patch(ctx, "web", types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun})
			return err
		},
	} {
		// The policy takes a moment to come into force, which a patch that changes nothing can wait for.
		harness.Eventually(t, func() error {
			_, err := client.CoreV1().Namespaces().Patch(ctx, c.Namespace, types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
			return refusedAsNoDryRun(err)
		})
		if err := refusedAsNoDryRun(write(nil)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if err := write([]string{metav1.DryRunAll}); err != nil {
			t.Errorf("%s as a dry run: %v", name, err)
		}
	}

	closed, open := c.Webhook(), c.Webhook().Validating("open.example.com", controlplane.WebhookRule("UPDATE", "apps", "deployments"))
	webhookFailsOpen(&open)
	c.Register(open)
	c.Register(closed.Validating("closed.example.com", controlplane.WebhookRule("CREATE", "", "pods")))
	checkSays(t, checkWith("--kubeconfig", kubeconfig), 0, `2 of 2 webhooks answered`)

	// The daemon's real writes get past the policy where a role says "write".
	c.Manifest(dependentsBinding)
	c.Workloads()
	d := harness.Start(t, harness.Config(`
leaderElection: {namespace: kube-system, name: blackwatch}
targets:
- name: c
  internal: {kubeconfig: %s}
  interval: 200ms
  failureThreshold: 1
  probes: [{name: admission, webhooks: {}}, {name: renewal, leaseRenewal: {}}]
  dependents:
  - {workload: {kind: Deployment, namespace: %s, name: web}, dependsOn: [admission], scaleDown: {level: 0}, scaleUp: {level: 0}}`, kubeconfig, c.Namespace))
	d.WaitProbe("c", "renewal", "Up")
	closed.Set(controlplane.WebhookRefuse)
	c.WaitReplicas("web", 0)
	closed.Set(controlplane.WebhookAllow)
	c.WaitReplicas("web", 2)
	d.Stop()
}

func refusedAsNoDryRun(err error) error {
	if err == nil || !strings.Contains(err.Error(), "may send only dry runs") {
		return errors.Join(errors.New("the policy did not refuse a real write"), err)
	}
	return nil
}
