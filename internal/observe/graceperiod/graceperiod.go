// Package graceperiod reads kube-controller-manager's --node-monitor-grace-period from what a cluster shows of its flags.
package graceperiod

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/podspec"
)

// k3s and RKE2 put their arguments on the Node as a JSON list, with those of their config file.
const (
	K3sNodeArgs  = "k3s.io/node-args"
	rke2NodeArgs = "rke2.io/node-args"
)

const graceFlag = "node-monitor-grace-period"

// A CommandLine is that of one kube-controller-manager, and where it was found.
type CommandLine struct {
	source     string
	containers []corev1.Container
}

// serverCommandLine returns what a Node says of the controller-manager that its k3s or RKE2 server runs.
func serverCommandLine(node *metav1.PartialObjectMetadata) (_ CommandLine, found bool) {
	for _, key := range []string{K3sNodeArgs, rke2NodeArgs} {
		var args []string
		if json.Unmarshal([]byte(node.Annotations[key]), &args) != nil || !slices.Contains(args, "server") {
			continue
		}
		if i := slices.Index(args, "--disable-controller-manager"); i >= 0 && (i+1 == len(args) || args[i+1] != "false") {
			continue
		}
		for i, arg := range args {
			// A flag that is passed on needs no dashes.
			if strings.HasPrefix(arg, graceFlag+"=") {
				args[i] = "--" + arg
			}
		}
		return CommandLine{key + " of Node " + node.Name, []corev1.Container{{Args: args}}}, true
	}
	return CommandLine{}, false
}

// OfPod returns that of a kube-controller-manager's pod.
func OfPod(pod *corev1.Pod) CommandLine {
	return CommandLine{"its flags", pod.DeepCopy().Spec.Containers}
}

// Servers collects the command lines of k3s and RKE2 servers from their Nodes.
type Servers struct {
	labelled, unlabelled []CommandLine
	hasControlPlane      bool
}

// Add takes any Node.
func (s *Servers) Add(node *metav1.PartialObjectMetadata) {
	_, isControlPlane := node.Labels[config.ControlPlaneLabel]
	s.hasControlPlane = s.hasControlPlane || isControlPlane
	if server, found := serverCommandLine(node); found && isControlPlane {
		s.labelled = append(s.labelled, server)
	} else if found {
		s.unlabelled = append(s.unlabelled, server)
	}
}

// CommandLines goes by the control plane's Nodes if there are any. Any kubelet can write the annotation, but not the label.
func (s *Servers) CommandLines() []CommandLine {
	if s.hasControlPlane {
		return s.labelled
	}
	return s.unlabelled
}

// OfServers returns the grace period of a k3s or RKE2 cluster, or byDefault if its Nodes show none.
func OfServers(ctx context.Context, conn *kube.Connection, byDefault time.Duration) time.Duration {
	const timeout, fewNodes = 2 * time.Second, 50
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var servers Servers
	for _, selector := range []string{config.ControlPlaneLabel, ""} {
		query := kube.Query{Resource: kube.Nodes, Labels: selector, PageSize: fewNodes, FirstPage: selector == ""}
		if _, err := kube.ListMetadata(ctx, conn, query, servers.Add); err != nil || servers.hasControlPlane {
			break
		}
	}
	period, _ := Shortest(servers.CommandLines(), byDefault)
	return period
}

// Shortest returns the shortest grace period, since any of them may lead and we have to be in time for the quickest.
func Shortest(controllerManagers []CommandLine, byDefault time.Duration) (shortest time.Duration, source string) {
	shortest, source = byDefault, "the default of this version, since its flags cannot be seen"
	for i, c := range controllerManagers {
		period, err := time.ParseDuration(cmp.Or(podspec.Flag(graceFlag, c.containers...), byDefault.String()))
		if err != nil || period <= 0 {
			return min(shortest, byDefault), "a guess, since its flag is no plain duration: check it"
		}
		if i > 0 && period >= shortest {
			continue
		}
		if shortest, source = period, "from "+c.source; period == byDefault {
			source = "the default of this version, which its flags do not change"
		}
	}
	return shortest, source
}
