package check

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// advice is what a failure means, and the arguments of a kubectl command that shows more.
type advice struct{ consequence, try string }

var adviceByKind = map[string]advice{
	"apiserver":       {"whoever comes in this way cannot read or change the cluster", "get --raw '/readyz?verbose' -v=6"},
	"discovery":       {"clients of this API fail, and namespaces cannot finish deleting", "get apiservices"},
	"webhooks":        {"every write that it covers is refused", "get validatingwebhookconfigurations,mutatingwebhookconfigurations"},
	"leaseRenewal":    {"controllers lose their leadership and stop", "get validatingwebhookconfigurations,mutatingwebhookconfigurations"},
	"controllerLease": {"its work has stopped, and the status that it wrote is out of date", "get leases --all-namespaces"},
	"nodeLeases":      {"nodes will be marked NotReady, and may be drained or replaced although they are well", "get leases -n kube-node-lease -o yaml"},
	"endpoints":       {"its clients cannot connect", "get endpointslices --all-namespaces"},
	"nodes":           {"pods there may be unreachable or evicted", "get nodes -o wide"},
	"workloads":       {"fewer pods are running than were asked for", "get events --all-namespaces --field-selector type=Warning"},
	"resources":       {"what these objects stand for is not working", "get events --all-namespaces --field-selector type=Warning"},
	"tunnel":          {"logs, exec, port-forward and webhooks behind the tunnel fail", "get pods -n kube-system -o wide"},
}

// A command is made only of names that mean nothing to a shell, since people paste it into one.
const plainName = `[a-z0-9][a-z0-9.-]*`

var (
	webhookPlace = regexp.MustCompile(`\(fails \w+, ((?:\w+webhookconfiguration|customresourcedefinition)/` + plainName + `), at (?:Service (` + plainName + `)/(` + plainName + `)\))?`)
	apiVersion   = regexp.MustCompile(`^API (` + plainName + `)/(` + plainName + `) `)
	workload     = regexp.MustCompile(`^` + workloadsPrefix + `(` + plainName + `) (\w+/` + plainName + `)$`)
	objectName   = regexp.MustCompile(`^(?:(` + plainName + `)/)?(` + plainName + `)$`)
)

func advise(p report.Probe) advice {
	a := adviceByKind[p.Kind]
	var namespace, name string
	if len(p.Culprits) > 0 {
		if match := objectName.FindStringSubmatch(p.Culprits[0]); match != nil {
			namespace, name = match[1], match[2]
		}
	}
	switch {
	case p.Kind == "webhooks":
		return adviseWebhook(p, a)
	case p.Reason == "EtcdUnavailable":
		a = advice{"nothing can be written, and what is read may be old", "get --raw /readyz/etcd"}
	case p.Reason == "CoreDiscoveryBroken":
		a = advice{"kubectl and most controllers cannot start", "get --raw /api/v1"}
	case p.Kind == "discovery":
		if match := apiVersion.FindStringSubmatch(p.Message); match != nil {
			a.try = "describe apiservice " + match[2] + "." + match[1]
		}
	case p.Kind == "workloads" && len(p.Culprits) > 0:
		if match := workload.FindStringSubmatch(p.Name + " " + strings.ToLower(p.Culprits[0])); match != nil {
			a.try = "describe -n " + match[1] + " " + match[2]
		}
	case name == "":
	case p.Kind == "controllerLease" && strings.HasPrefix(name, "kube-"):
		a.try = "logs -n kube-system -l component=" + name + " --tail=20"
	case p.Kind == "nodes" && p.Reason == "NodeUnhealthy":
		a.try = "describe node " + name
	case p.Kind == "endpoints" && namespace != "":
		a.try = "describe service -n " + namespace + " " + name
	}
	return a
}

func adviseWebhook(p report.Probe, a advice) advice {
	switch {
	case strings.HasPrefix(p.Message, "conversion webhook"):
		a.consequence = "objects of this kind cannot be read or written in other versions, and garbage collection may stall"
	case p.State == probe.Degraded && p.Reason == "WebhookTimeout":
		a.consequence = "its policy is not enforced, and every write that it covers waits for its timeout"
	case p.State == probe.Degraded:
		a.consequence = "its policy is not enforced"
	}
	match := webhookPlace.FindStringSubmatch(p.Message)
	switch {
	case match == nil:
	case match[2] == "" || p.Reason == "WebhookTLSError" || p.Reason == "WebhookServiceMissing":
		a.try = "get " + match[1] + " -o yaml"
	default:
		a.try = "get pods,endpointslices -n " + match[2] + " -o wide"
	}
	return a
}

var plainWord = regexp.MustCompile(`^[\w@:./+-]+$`)

// Kubectl returns the start of a kubectl command that goes to the same cluster.
func (c Cluster) Kubectl() string {
	command := "kubectl"
	for _, flag := range [][2]string{{"kubeconfig", c.Kubeconfig}, {"context", c.Context}} {
		if value := flag[1]; value != "" {
			command += " --" + flag[0] + "=" + cmp.Or(plainWord.FindString(value), "'"+strings.ReplaceAll(value, "'", `'\''`)+"'")
		}
	}
	return command
}
