package gardener

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
)

// The Deployments in a shoot's namespace.
const (
	ControllerManager = "kube-controller-manager"
	MachineController = "machine-controller-manager"
	Autoscaler        = "cluster-autoscaler"
)

const (
	// ProbeSecret holds a shoot's probe kubeconfig, under the key "kubeconfig".
	ProbeSecret = "shoot-access-dependency-watchdog-probe"

	// PoolLabel is the label of a Node that names its worker pool.
	PoolLabel = "worker.gardener.cloud/pool"

	// Pool is every shoot's one worker pool.
	Pool = "workers"
)

// Replicas returns each Deployment's count. They differ, so that a mix-up shows.
func Replicas() map[string]int32 {
	return map[string]int32{ControllerManager: 2, MachineController: 3, Autoscaler: 1}
}

// A Shoot describes a cluster that is up and reconciled.
type Shoot struct {
	Namespace string        // in the seed, and the name of the Cluster
	Nodes     []string      // each gets a Running Machine of its name
	Server    string        // in the probe kubeconfig; default: the control plane's URL
	Grace     time.Duration // its nodeMonitorGracePeriod; zero leaves that out
}

// AddShoot creates a shoot's namespace, Deployments, Machines and probe Secret,
// and last its Cluster. It returns the user of the probe token.
func (s *Seed) AddShoot(ctx context.Context, shoot Shoot) (*controlplane.User, error) {
	if err := s.cp.CreateNamespace(ctx, shoot.Namespace); err != nil {
		return nil, err
	}
	for name, replicas := range Replicas() {
		deployment := controlplane.Deployment(shoot.Namespace, name, replicas)
		deployment.Labels["gardener.cloud/role"] = "controlplane"
		if _, err := s.cp.Client.AppsV1().Deployments(shoot.Namespace).Create(ctx, deployment, metav1.CreateOptions{}); err != nil {
			return nil, fmt.Errorf("create %s in %s: %w", name, shoot.Namespace, err)
		}
	}
	for _, node := range shoot.Nodes {
		if err := s.AddMachine(ctx, shoot.Namespace, node, "Running"); err != nil {
			return nil, err
		}
	}
	user, err := s.cp.ServiceAccount(ctx, probeNamespace, shoot.Namespace)
	if err != nil {
		return nil, err
	}
	if err := s.SetProbeKubeconfig(ctx, shoot.Namespace, user.Kubeconfig(cmp.Or(shoot.Server, s.cp.URL))); err != nil {
		return nil, err
	}
	return user, s.addCluster(ctx, shoot)
}

// SetProbeKubeconfig creates or replaces a shoot's probe Secret.
func (s *Seed) SetProbeKubeconfig(ctx context.Context, namespace string, kubeconfig []byte) error {
	secrets := s.cp.Client.CoreV1().Secrets(namespace)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: ProbeSecret}, Data: map[string][]byte{"kubeconfig": kubeconfig}}
	_, err := secrets.Create(ctx, secret, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write the probe Secret of %s: %w", namespace, err)
	}
	return nil
}

const machineManifest = `
apiVersion: machine.sapcloud.io/v1alpha1
kind: Machine
metadata:
  name: %[1]s
  labels: {node: %[1]s, name: workers-z1}
spec:
  class: {kind: MachineClass, name: workers-z1}
  providerID: local:///%[1]s
status:
  currentStatus: {phase: %[2]s}
  lastOperation: {type: Create, state: Successful, description: Machine joined the cluster}
`

// AddMachine creates the Machine behind a node, in a phase such as Running, Failed or Terminating.
func (s *Seed) AddMachine(ctx context.Context, namespace, node, phase string) error {
	machine, err := decode(machineManifest, node, phase)
	if err == nil {
		_, err = s.cp.Dynamic.Resource(s.Machines).Namespace(namespace).Create(ctx, machine, metav1.CreateOptions{})
	}
	if err != nil {
		return fmt.Errorf("create Machine %s/%s: %w", namespace, node, err)
	}
	return nil
}

const clusterManifest = `
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Cluster
metadata: {name: %[1]s}
spec:
  cloudProfile: {apiVersion: core.gardener.cloud/v1beta1, kind: CloudProfile, metadata: {name: local}}
  seed: {apiVersion: core.gardener.cloud/v1beta1, kind: Seed, metadata: {name: local}}
  shoot:
    apiVersion: core.gardener.cloud/v1beta1
    kind: Shoot
    metadata: {name: %[1]s, namespace: garden-test}
    spec:
      kubernetes: {version: 1.34.3, kubeControllerManager: {%[2]s}}
      provider:
        type: local
        workers: [{name: ` + Pool + `, minimum: 1, maximum: 10000, machine: {type: local}}]
    status:
      technicalID: %[1]s
      hibernated: false
      lastOperation: {type: Reconcile, state: Succeeded, progress: 100}
`

func (s *Seed) addCluster(ctx context.Context, shoot Shoot) error {
	grace := ""
	if shoot.Grace > 0 {
		grace = "nodeMonitorGracePeriod: " + shoot.Grace.String()
	}
	cluster, err := decode(clusterManifest, shoot.Namespace, grace)
	if err == nil {
		_, err = s.cp.Dynamic.Resource(s.Clusters).Create(ctx, cluster, metav1.CreateOptions{})
	}
	if err != nil {
		return fmt.Errorf("create Cluster %s: %w", shoot.Namespace, err)
	}
	return nil
}

// PatchShoot merges JSON into the Shoot that a Cluster embeds, such as {"spec":{"hibernation":{"enabled":true}}}.
func (s *Seed) PatchShoot(ctx context.Context, namespace, patch string) error {
	body := []byte(`{"spec":{"shoot":` + patch + `}}`)
	if _, err := s.cp.Dynamic.Resource(s.Clusters).Patch(ctx, namespace, types.MergePatchType, body, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("patch Cluster %s: %w", namespace, err)
	}
	return nil
}

// DeleteCluster removes a shoot's Cluster, and leaves its namespace.
func (s *Seed) DeleteCluster(ctx context.Context, namespace string) error {
	if err := s.cp.Dynamic.Resource(s.Clusters).Delete(ctx, namespace, metav1.DeleteOptions{}); err != nil {
		return fmt.Errorf("delete Cluster %s: %w", namespace, err)
	}
	return nil
}

func decode(format string, args ...any) (*unstructured.Unstructured, error) {
	var object unstructured.Unstructured
	return &object, yaml.Unmarshal(fmt.Appendf(nil, format, args...), &object)
}
