// Package gardener reads what Gardener knows of a shoot: where it is in its life, and which of its nodes count.
package gardener

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// The seed's resources.
var (
	Clusters = kube.Resource{Group: "extensions.gardener.cloud", Version: "v1alpha1", Name: "clusters", ClusterScoped: true}
	Machines = kube.Resource{Group: "machine.sapcloud.io", Version: "v1alpha1", Name: "machines"}
)

// Cluster is the little that we keep of a Cluster object, which embeds a whole Shoot, Seed and CloudProfile.
type Cluster struct {
	// Name is also the namespace of the shoot's control plane.
	Name      string
	Lifecycle policy.Lifecycle
	// GracePeriod is zero unless the shoot sets its own.
	GracePeriod time.Duration
	// Err says why the Shoot cannot be read. The Lifecycle is then Waiting.
	Err error

	// unhealthy lists, for the pools that name their own, the conditions on which a machine is replaced.
	unhealthy map[string][]string
}

type clusterObject struct {
	Metadata metadata
	Spec     struct{ Shoot *shootObject }
}

type metadata struct {
	Name              string
	DeletionTimestamp string
}

type shootObject struct {
	Metadata metadata
	Spec     struct {
		Hibernation struct{ Enabled bool }
		Kubernetes  struct {
			KubeControllerManager struct{ NodeMonitorGracePeriod *metav1.Duration }
		}
		Provider struct {
			Workers []struct {
				Name                     string
				MachineControllerManager struct{ NodeConditions []string }
			}
		}
	}
	Status struct {
		Hibernated    bool
		LastOperation struct{ Type, State string }
		LastErrors    []struct{}
	}
}

// ParseCluster cuts the JSON of a Cluster object down.
func ParseCluster(raw []byte) Cluster {
	var object clusterObject
	if err := json.Unmarshal(raw, &object); err != nil {
		// Decoding may have stopped short of the name.
		var named struct{ Metadata metadata }
		_ = json.Unmarshal(raw, &named)
		return unreadable(named.Metadata.Name, fmt.Errorf("decode spec.shoot: %w", err))
	}
	shoot := object.Spec.Shoot
	if shoot == nil {
		return unreadable(object.Metadata.Name, errors.New("it has no spec.shoot"))
	}

	cluster := Cluster{Name: object.Metadata.Name, Lifecycle: object.lifecycle()}
	if grace := shoot.Spec.Kubernetes.KubeControllerManager.NodeMonitorGracePeriod; grace != nil {
		cluster.GracePeriod = max(grace.Duration, 0)
	}
	for _, pool := range shoot.Spec.Provider.Workers {
		if conditions := pool.MachineControllerManager.NodeConditions; len(conditions) > 0 {
			if cluster.unhealthy == nil {
				cluster.unhealthy = map[string][]string{}
			}
			cluster.unhealthy[pool.Name] = conditions
		}
	}
	return cluster
}

func unreadable(name string, err error) Cluster {
	return Cluster{Name: name, Err: err, Lifecycle: policy.Lifecycle{Phase: policy.Waiting, Reason: "its Cluster object cannot be read"}}
}

func (c clusterObject) lifecycle() policy.Lifecycle {
	shoot := c.Spec.Shoot
	last := shoot.Status.LastOperation
	succeeded := last.State == "Succeeded"
	phase, reason := c.phase()
	return policy.Lifecycle{
		Phase:      phase,
		Reason:     reason,
		Hibernated: shoot.Spec.Hibernation.Enabled || shoot.Status.Hibernated,
		Pardon: last.Type == "" ||
			(last.Type == "Create" || last.Type == "Delete") && !succeeded ||
			last.State == "Processing" && len(shoot.Status.LastErrors) == 0,
	}
}

func (c clusterObject) phase() (phase policy.Phase, reason string) {
	shoot := c.Spec.Shoot
	last := shoot.Status.LastOperation
	switch {
	case shoot.Metadata.DeletionTimestamp != "" || c.Metadata.DeletionTimestamp != "":
		return policy.Stopped, "the shoot is being deleted"
	case shoot.Spec.Hibernation.Enabled:
		return policy.Stopped, "the shoot is hibernated"
	case last.Type == "Migrate":
		return policy.Stopped, "the shoot is moving to another seed"
	case len(shoot.Spec.Provider.Workers) == 0:
		return policy.Stopped, "the shoot has no workers"
	case shoot.Status.Hibernated:
		return policy.Waiting, "the shoot is waking up"
	case last.Type == "Reconcile", (last.Type == "Create" || last.Type == "Restore") && last.State == "Succeeded":
		return policy.Active, ""
	case last.Type == "Restore":
		return policy.Waiting, "the shoot is being restored"
	case last.Type == "Create", last.Type == "":
		return policy.Waiting, "the shoot is being created"
	}
	return policy.Waiting, fmt.Sprintf("the shoot's last operation is %q", last.Type)
}
