package diagnosis

import (
	"fmt"
	"slices"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

// The components of a host that can be the cause. K3s is all of them in one process.
const (
	APIServer = "kube-apiserver"
	Etcd      = "etcd"
	Kubelet   = "kubelet"
	K3s       = "k3s"
)

// Health is how a component was found.
type Health int

// The kinds of health.
const (
	Unseen Health = iota
	Answering
	NotReady // an apiserver that answers, and names the checks that fail
	Failing
)

// A Component is one program of the control plane, as it was found.
type Component struct {
	Name   string
	Health Health
	// State completes a sentence that begins with the name, and Detail says more.
	State, Detail string
}

func (c Component) fails() bool { return c.Health == Failing || c.Health == NotReady }

func (c Component) String() string {
	if c.Detail == "" {
		return c.Name + " " + c.State
	}
	return fmt.Sprintf("%s %s (%s)", c.Name, c.State, c.Detail)
}

// A HostLook is what this machine shows while a path to its cluster fails. It is zero unless this is a control-plane host.
type HostLook struct {
	// Err is why the host could not be looked at.
	Err        error
	Components []Component
	// Server is the URL of the host's own apiserver, and ServerName the name to verify there, if that needs one.
	Server, ServerName string
	// Direct is set if the path that fails leads straight to that apiserver.
	Direct bool
}

// AddTo says in the path's Black result what the host shows. Its state, reason and subjects never change.
func (l HostLook) AddTo(result verdict.Result) verdict.Result {
	detail := l.describe()
	if detail == "" {
		return result
	}
	faults := slices.Clone(result.Evidence.Faults)
	if len(faults) == 0 {
		faults = []evidence.Fault{{
			Subject: evidence.Subject{Kind: evidence.APIServer}, Reason: result.Reason, Summary: result.Message, Stops: evidence.Reads,
		}}
	}
	fault := &faults[0]
	// A terse text shows two details, and the first says how the path fails.
	fault.Details = slices.Insert(slices.Clone(fault.Details), min(len(fault.Details), 1), detail)
	switch own := l.component(APIServer, K3s); {
	case own.Health == Answering && !l.Direct:
		l.blameThePath(fault)
	case own.fails():
		l.blameAComponent(fault, own)
	}
	result.Message += "; " + detail
	result.Evidence.Faults = faults
	return result
}

func (l HostLook) blameThePath(fault *evidence.Fault) {
	fault.Summary += ", but this host's own apiserver answers"
	fault.Consequence = "the fault is on the way there: in a virtual IP, a load balancer or DNS, or an apiserver behind it. " + l.Server + " works from here"
	fault.Look = evidence.Kubectl("get", "nodes", "--server="+l.Server)
	if l.ServerName != "" {
		fault.Look = append(fault.Look, "--tls-server-name="+l.ServerName)
	}
}

// blameAComponent names etcd or the apiserver, since the controllers fail for want of those.
func (l HostLook) blameAComponent(fault *evidence.Fault, apiServer Component) {
	cause := apiServer
	if etcd := l.component(Etcd); etcd.fails() {
		cause = etcd
	}
	if cause.Health == NotReady && l.Direct {
		return // the fault already has the apiserver's own account
	}
	fault.Summary += "; on this host " + cause.Name + " " + cause.State
	if cause.Name == K3s {
		fault.Look = evidence.Command{"journalctl", "--unit", K3s, "--lines", "50"}
		return
	}
	fault.Look = evidence.Command{"crictl", "ps", "--all", "--name", cause.Name}
	// A kubelet is needed only to start what has stopped.
	if kubelet := l.component(Kubelet); kubelet.fails() {
		fault.Summary += ", and the kubelet " + kubelet.State
	}
}

// component returns the first that has one of the names, or else one that is Unseen.
func (l HostLook) component(names ...string) Component {
	if i := slices.IndexFunc(l.Components, func(c Component) bool { return slices.Contains(names, c.Name) }); i >= 0 {
		return l.Components[i]
	}
	return Component{}
}

// describe gives the components that fail first, and those that answer together. It is "" on any other machine.
func (l HostLook) describe() string {
	if l.Err != nil {
		return "cannot " + l.Err.Error()
	}
	if len(l.Components) == 0 {
		return ""
	}
	var failures, working, others []string
	for _, c := range l.Components {
		switch c.Health {
		case Failing, NotReady:
			failures = append(failures, c.String())
		case Answering:
			working = append(working, c.Name)
		case Unseen:
			others = append(others, c.String())
		}
	}
	switch len(working) {
	case 0:
	case 1:
		working = []string{working[0] + " answers"}
	default:
		working = []string{strings.Join(working, ", ") + " answer"}
	}
	return "on this host: " + strings.Join(slices.Concat(failures, working, others), "; ")
}
