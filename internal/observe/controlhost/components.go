package controlhost

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/blackwatch-dev/blackwatch/internal/decide/diagnosis"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/running"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const (
	// readyzTimeout outlasts the 2 s for which an apiserver's /readyz waits for etcd.
	readyzTimeout = 3 * time.Second
	// kubeletHealthPort is the default of the kubelet's healthzPort.
	kubeletHealthPort = 10248
)

func answers(name string) diagnosis.Component {
	return diagnosis.Component{Name: name, Health: diagnosis.Answering}
}

func fails(name, state, detail string) diagnosis.Component {
	return diagnosis.Component{Name: name, Health: diagnosis.Failing, State: state, Detail: detail}
}

func cannotAsk(name, why string) diagnosis.Component {
	return diagnosis.Component{Name: name, State: "cannot be asked", Detail: why}
}

// askComponents asks them all side by side. Each is returned after those that it needs, so the kubelet comes first.
func (h *Host) askComponents(ctx context.Context, cluster *rest.Config) []diagnosis.Component {
	if h.IsK3s() {
		return []diagnosis.Component{h.askAPIServer(ctx, diagnosis.K3s, cluster)}
	}
	var looks []func() diagnosis.Component
	if port, ok := h.kubeletPort(); ok {
		looks = append(looks, func() diagnosis.Component { return askPort(ctx, diagnosis.Kubelet, port) })
	}
	if port, ok := h.etcdPort(); ok {
		looks = append(looks, func() diagnosis.Component { return askPort(ctx, diagnosis.Etcd, port) })
	}
	looks = append(looks, func() diagnosis.Component { return h.askAPIServerPod(ctx, cluster) })
	for _, pod := range h.Pods {
		switch broken, isBroken := manifestFault(pod); {
		case pod.Name == APIServer: // asked above
		case isBroken:
			looks = append(looks, func() diagnosis.Component { return broken })
		case pod.Name != diagnosis.Etcd: // etcdPort has covered one whose manifest is in order
			looks = append(looks, func() diagnosis.Component { return askPod(ctx, pod) })
		}
	}
	found := make([]diagnosis.Component, len(looks))
	loop.Each(looks, loop.Unlimited, func(i int, look func() diagnosis.Component) { found[i] = look() })
	return found
}

func manifestFault(pod StaticPod) (_ diagnosis.Component, found bool) {
	if pod.Parked {
		return fails(pod.Name, "is stopped by Blackwatch", ""), true
	}
	return fails(pod.Name, "has a manifest that is no valid pod", pod.Path), pod.Invalid
}

func (h *Host) askAPIServerPod(ctx context.Context, cluster *rest.Config) diagnosis.Component {
	pod := h.Pod(APIServer)
	if pod.Path == "" {
		return fails(APIServer, "has no manifest", "in "+h.Dir)
	}
	if broken, isBroken := manifestFault(pod); isBroken {
		return broken
	}
	return h.askAPIServer(ctx, APIServer, cluster)
}

func askPod(ctx context.Context, pod StaticPod) diagnosis.Component {
	port, err := running.ReadHealthPort(pod.text, running.IsOwnAddress)
	if err != nil {
		return cannotAsk(pod.Name, "no health port")
	}
	return askPort(ctx, pod.Name, port)
}

func askPort(ctx context.Context, name string, port running.HealthPort) diagnosis.Component {
	socket, err := port.Listener()
	if err != nil {
		return cannotAsk(name, err.Error())
	}
	if socket == (running.Listener{}) {
		return fails(name, "is not running", fmt.Sprintf("nothing listens on port %d", port.Port))
	}
	began := time.Now()
	switch passed := port.Answers(ctx, socket); {
	case port.Get == nil:
		return diagnosis.Component{Name: name, State: "listens"}
	case passed:
		return answers(name)
	case time.Since(began) >= running.AnswerTimeout || ctx.Err() != nil:
		return fails(name, "does not answer", fmt.Sprintf("on port %d", port.Port))
	}
	return fails(name, "fails its health check", fmt.Sprintf("%s on port %d", port.Get.Path, port.Port))
}

// askAPIServer uses our credential and the cluster's CA, since kops, RKE2 and k3s turn anonymous requests away.
func (h *Host) askAPIServer(ctx context.Context, name string, cluster *rest.Config) diagnosis.Component {
	if !running.IsOwnAddress(h.Address.Addr()) {
		return fails(name, "cannot listen", h.Address.Addr().String()+" is no address of this host")
	}
	if socket := askPort(ctx, name, running.HealthPort{Address: h.Address.Addr(), Port: h.Address.Port()}); socket.Health == diagnosis.Failing {
		return socket
	}
	direct := rest.CopyConfig(cluster)
	direct.Host, direct.ServerName = h.Server(), h.ServerName
	direct.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	conn := kube.ConnectTo(direct)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, readyzTimeout)
	defer cancel()

	result := probe.APIServer(conn).Probe(ctx)
	turnsUsAway := slices.Contains([]string{model.ReasonUnauthorized, model.ReasonNotPermitted, model.ReasonThrottled}, result.Reason)
	switch {
	case result.State.Working():
		return answers(name)
	case turnsUsAway:
		return diagnosis.Component{Name: name, State: "runs, and turns us away", Detail: result.Message}
	case result.State == probe.Unknown:
		return cannotAsk(name, result.Message)
	case len(result.Culprits) > 0:
		return diagnosis.Component{Name: name, Health: diagnosis.NotReady, State: "is not ready", Detail: "these checks fail: " + evidence.List(result.Culprits, 3)}
	case ctx.Err() != nil:
		return fails(name, "does not answer", fmt.Sprintf("on port %d", h.Address.Port()))
	}
	return fails(name, "fails", result.Message)
}

// etcdPort is the health port of its static pod or else, as for an etcd under systemd or kops' etcd-manager, the port
// on this host that the apiserver is told to use.
func (h *Host) etcdPort() (_ running.HealthPort, ok bool) {
	pod := h.Pod(diagnosis.Etcd)
	if _, broken := manifestFault(pod); broken {
		return running.HealthPort{}, false
	}
	if port, err := running.ReadHealthPort(pod.text, running.IsOwnAddress); err == nil {
		return port, true
	}
	for server := range strings.SplitSeq(h.Pod(APIServer).Flag("etcd-servers"), ",") {
		if address, ok := addressOf(server); ok && running.IsOwnAddress(address.Addr()) {
			return running.HealthPort{Address: address.Addr(), Port: address.Port()}, true
		}
	}
	return running.HealthPort{}, false
}

func (h *Host) kubeletPort() (_ running.HealthPort, ok bool) {
	var settings struct {
		HealthzPort *uint16 `json:"healthzPort"`
	}
	if text, err := os.ReadFile(h.kubeletConfig); err == nil {
		_ = yaml.Unmarshal(text, &settings) // a kubelet that cannot read it either is found not running
	}
	port := *cmp.Or(settings.HealthzPort, new(uint16(kubeletHealthPort)))
	return running.HealthPort{Port: port, Get: &corev1.HTTPGetAction{Path: "/healthz"}}, h.kubeletConfig != "" && port != 0
}
