// Package gardener makes a test control plane look like a Gardener seed, with
// exactly the grants, config and flags that Gardener gives dependency-watchdog.
// The same apiserver plays every shoot, so all shoots have the same nodes. A
// prober sees every Cluster, so a seed needs a control plane of its own.
//
//	seed, err := gardener.NewSeed(ctx, cp)
//	shoot := gardener.Shoot{Namespace: "shoot--dev--one", Nodes: kubelets.Names, Grace: 8 * time.Second}
//	user, err := seed.AddShoot(ctx, shoot)
//	args := gardener.ProberArgs(configFile, seedKubeconfig) // of seed.Prober
package gardener

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
)

const (
	// Namespace is where the prober and the weeder run, and keep their Leases.
	Namespace = "garden"

	// ProbeGroup holds the user of every shoot's probe token.
	ProbeGroup     = "system:serviceaccounts:" + probeNamespace
	probeNamespace = "shoot-probes"
)

// A Seed is a control plane with Gardener's resources and identities.
type Seed struct {
	Prober, Weeder     *controlplane.User
	Clusters, Machines schema.GroupVersionResource

	cp *controlplane.ControlPlane
}

// A probe token can get and list, but not watch.
const probeGrants = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: shoot-probe}
rules: [{apiGroups: [""], resources: [nodes], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: shoot-probe}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shoot-probe}
subjects: [{kind: Group, name: "` + ProbeGroup + `"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: shoot-probe}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: shoot-probe}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shoot-probe}
subjects: [{kind: Group, name: "` + ProbeGroup + `"}]
`

// NewSeed installs the resources and grants. It adds no shoots.
func NewSeed(ctx context.Context, cp *controlplane.ControlPlane) (*Seed, error) {
	if err := errors.Join(cp.CreateNamespace(ctx, Namespace), cp.CreateNamespace(ctx, probeNamespace), cp.Apply(ctx, "kube-node-lease", probeGrants)); err != nil {
		return nil, fmt.Errorf("set up a seed: %w", err)
	}
	s := &Seed{cp: cp}
	var errs [4]error
	s.Clusters, errs[0] = cp.InstallCRD(ctx, controlplane.CRD{Group: "extensions.gardener.cloud", Version: "v1alpha1", Kind: "Cluster", ClusterScoped: true})
	s.Machines, errs[1] = cp.InstallCRD(ctx, controlplane.CRD{Group: "machine.sapcloud.io", Version: "v1alpha1", Kind: "Machine"})
	s.Prober, errs[2] = cp.NewUser(ctx, "prober", leaderGrant(ProberLease), controlplane.Allow("",
		controlplane.Rule("get list watch", "extensions.gardener.cloud", "clusters"),
		controlplane.Rule("get list watch", "", "namespaces secrets"),
		controlplane.Rule("get list watch", "machine.sapcloud.io", "machines"),
		controlplane.Rule("get list watch update patch", "apps", "deployments deployments/scale")))
	s.Weeder, errs[3] = cp.NewUser(ctx, "weeder", leaderGrant(WeederLease), controlplane.Allow("",
		controlplane.Rule("get list watch", "discovery.k8s.io", "endpointslices"),
		controlplane.Rule("get list watch delete", "", "pods")))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("set up a seed: %w", err)
	}
	return s, nil
}

func leaderGrant(lease string) controlplane.Grant {
	return controlplane.Allow(Namespace,
		controlplane.Rule("create", "coordination.k8s.io", "leases"),
		controlplane.Rule("get watch update", "coordination.k8s.io", "leases", lease),
		controlplane.Rule("create get update patch", "", "events"))
}
