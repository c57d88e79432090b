package diagnosis

import (
	"errors"
	"testing"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

func TestAHostNamesTheCauseAndChangesNoVerdict(t *testing.T) {
	up := func(name string) Component { return Component{Name: name, Health: Answering} }
	down := func(name string) Component { return Component{Name: name, Health: Failing, State: "is down"} }
	unready := Component{Name: APIServer, Health: NotReady, State: "is not ready"}
	behindAnAddress := func(components ...Component) HostLook { return HostLook{Components: components} }
	direct := func(components ...Component) HostLook { return HostLook{Components: components, Direct: true} }

	for name, tc := range map[string]struct {
		look HostLook
		want string
	}{
		"another machine":                 {HostLook{}, "it fails"},
		"a host that cannot be read":      {HostLook{Err: errors.New("read")}, "it fails"},
		"the load balancer":               {behindAnAddress(up(APIServer), down("kube-scheduler")), "it fails, but this host's own apiserver answers"},
		"an apiserver that is back":       {direct(up(APIServer)), "it fails"},
		"etcd comes before the apiserver": {direct(up(Kubelet), down(Etcd), unready), "it fails; on this host etcd is down"},
		"an apiserver has said why":       {direct(up(Etcd), unready), "it fails"},
		"but not through the path":        {behindAnAddress(up(Etcd), unready), "it fails; on this host kube-apiserver is not ready"},
		"nothing will start it":           {direct(down(Kubelet), down(APIServer)), "it fails; on this host kube-apiserver is down, and the kubelet is down"},
		"k3s":                             {direct(down(K3s)), "it fails; on this host k3s is down"},
	} {
		own := verdict.Result{State: model.Black, Reason: model.ReasonEtcdUnavailable}
		own.Evidence.Faults = []evidence.Fault{{Summary: "it fails"}}
		got := tc.look.AddTo(own)
		if summary := got.Evidence.Faults[0].Summary; summary != tc.want || got.State != own.State || got.Reason != own.Reason {
			t.Errorf("%s: got %s, %s, %q; want %q", name, got.State, got.Reason, summary, tc.want)
		}
		if own.Evidence.Faults[0].Summary != "it fails" {
			t.Errorf("%s: the probe's own fault was changed", name)
		}
	}
}
