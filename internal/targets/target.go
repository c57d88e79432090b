// Package targets turns a config entry into the targets that it stands for: itself, or a changing set found in the
// management cluster.
package targets

import (
	"context"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/verdict"
)

// Target is one control plane, ready to be probed. It is never changed: the engine keeps a target's state for as
// long as its Source lists the same pointer.
type Target struct {
	// Name is unique among all entries.
	Name string
	// Namespace is where a discovered target lives in the management cluster.
	Namespace string
	// Spec has its placeholders and namespaces filled in. Template is the entry that it came from.
	Spec     config.Target
	Template *config.Target

	// Each connection is nil where the config has none. Management has the scope that suits the entry.
	Internal, External, Management *kube.Connection

	// Shoot is nil unless Gardener runs the target.
	Shoot Shoot
}

// Shoot is what Gardener knows of a target and the cluster itself does not.
type Shoot interface {
	// Lifecycle returns the latest state seen, without I/O.
	Lifecycle() verdict.Lifecycle
	// LifecycleNow asks the management cluster, for the moment before a write that could wake a shoot.
	LifecycleNow(ctx context.Context) (verdict.Lifecycle, error)
	// EligibleNodes returns the names of the nodes that match a label selector and whose Leases count.
	EligibleNodes(ctx context.Context, selector string) ([]string, error)
}

// A Source keeps the targets of one config entry.
type Source interface {
	// Run follows the management cluster until ctx ends, and then closes the targets' own connections.
	// It calls changed, which does not block, whenever Targets, Synced or a Lifecycle may have changed.
	Run(ctx context.Context, changed func())
	// Synced reports whether the first search has ended, well or not.
	Synced() bool
	// Targets returns the targets, ordered by name. While the search fails, they are the last ones known.
	Targets() []*Target
	// Err says why the search fails.
	Err() error
	// Warnings name objects that were passed over.
	Warnings() []string
}

// Cluster returns the connection for objects in the given place.
func (t *Target) Cluster(in config.Place) *kube.Connection {
	if in == config.InManagement {
		return t.Management
	}
	return t.Internal
}
