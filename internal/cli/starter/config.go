package starter

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/blackwatch-dev/blackwatch/config"
)

// Config returns a commented config that fits the facts. It has passed the loader.
func (f Facts) Config() (string, error) {
	text := configYAML(f)
	if _, err := config.Parse([]byte(text), "config.yaml"); err != nil {
		return "", fmt.Errorf("what was found in the cluster makes no valid config: %w", err)
	}
	return text, nil
}

// ChartValues returns the config as the chart's values. Its pods have the cluster's own credentials, and no access to a host.
func (f Facts) ChartValues() (string, error) {
	f.ForChart, f.Connection, f.Host, f.LeftOutOnHost = true, config.Connection{}, nil, nil
	text, err := f.Config()
	if err != nil {
		return "", err
	}
	return "config:\n" + lineStart.ReplaceAllString(text, "  $0"), nil
}

var lineStart = regexp.MustCompile(`(?m)^.`)

// way returns the keys of a connection to the cluster, for a flow mapping. In a pod there are none.
func (f Facts) way() string {
	var keys []string
	if c := f.Connection; c.Kubeconfig != "" {
		keys = append(keys, "kubeconfig: "+strconv.Quote(c.Kubeconfig))
	}
	if c := f.Connection; c.Context != "" {
		keys = append(keys, "context: "+strconv.Quote(c.Context))
	}
	return strings.Join(keys, ", ")
}

// directWay is way, but to this host's own apiserver if it has one.
func (f Facts) directWay() string {
	if f.Host == nil || f.Host.Server == "" {
		return f.way()
	}
	keys := f.way() + ", server: " + strconv.Quote(f.Host.Server)
	if f.Host.ServerName != "" {
		keys += ", serverName: " + f.Host.ServerName
	}
	return strings.TrimPrefix(keys, ", ")
}

// holdsAddOns reports whether a controller in the cluster is held through the API.
func (f Facts) holdsAddOns() bool {
	return f.Autoscaler || f.Karpenter || len(f.Deschedulers) > 0 || len(f.Kureds) > 0
}

// keepsNodes reports whether the cluster's own nodes are kept Ready. A seed is left to Gardener's way of protecting nodes.
func (f Facts) keepsNodes() bool { return f.SeesKubelets && !f.Gardener }

// hasProbeForAddOns reports whether they depend on a probe of their own. Theirs is Black for a single zone, which
// may really have died: that must neither stop the controller-manager nor keep nodes Ready that cannot be asked.
func (f Facts) hasProbeForAddOns() bool {
	return f.holdsControllerManager() || f.keepsNodes() && f.Zones > 1
}

// holdsControllerManager reports whether this host's is held while kubelets are cut off.
func (f Facts) holdsControllerManager() bool {
	return f.Host != nil && f.Host.ControllerManager != "" && f.SeesKubelets
}

// restartsControllerManager reports whether this host's is restarted when it is wedged. Only a renewal of our own
// tells that from a controller that a dead webhook keeps from its Lease.
func (f Facts) restartsControllerManager() bool {
	return f.Host != nil && f.renewsBesideControllers() && f.ControllerManager && f.Host.ControllerManager != ""
}

// restartsScheduler is the same for the scheduler.
func (f Facts) restartsScheduler() bool {
	return f.Host != nil && f.renewsBesideControllers() && f.Scheduler && f.Host.Scheduler != ""
}

// manages reports whether the cluster runs others.
func (f Facts) manages() bool { return f.HealthChecks != "" || f.Gardener }

// hasLoadBalancer reports whether other machines reach this host's cluster by another way than its own apiserver.
func (f Facts) hasLoadBalancer() bool { return f.Host != nil && f.Host.LoadBalancer }
