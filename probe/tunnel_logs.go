package probe

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/observe/nodelist"
)

const (
	// A look reads one page of pods and asks a few kubelets, however large the cluster is.
	podsPerLook, kubeletsPerLook = 60, 8

	logTimeout = 3 * time.Second
	// renewalWait is a little over a kubelet's period.
	renewalWait = 12 * time.Second
	retryPause  = time.Second
	// joinTime is how long a new kubelet may go without its serving certificate.
	joinTime = time.Minute
	// reviewTimeout bounds an access review, which a hanging webhook holds up.
	reviewTimeout = 2 * time.Second

	// LongestLogsCheck is how much longer than its timeout a look of a tunnel probe may take, to be sure of a kubelet.
	LongestLogsCheck = 2*logTimeout + renewalWait
)

// logsProbe asks kubelets for an empty piece of a log. That takes the apiserver's address, tunnel and certificates for
// each kubelet, as exec and port-forward do, but the grant for it runs no command.
type logsProbe struct {
	cluster *kube.Connection
	spec    config.TunnelProbe
	// blamed are the nodes that the last look found at fault. They are tried first, so that a finding stays.
	blamed []string
}

// A logSource is a container whose log is on some node.
type logSource struct{ namespace, pod, container string }

// A kubeletTry is what one look found of one node.
type kubeletTry struct {
	node string
	// source is zero if there is no log to ask for.
	source logSource
	// request is zero unless the kubelet is waiting for a serving certificate.
	request nodelist.ServingRequest
	logReply
	// excused is set if the node is not expected to answer, and joining if it is new.
	excused, joining bool
}

func (p *logsProbe) Probe(ctx context.Context) Result {
	// A request that hangs must not cost other probes their connection.
	conn := p.cluster.Fresh()
	defer conn.Close()

	var requests map[string]nodelist.ServingRequest
	if p.may(ctx, listRequests) {
		requests, _ = nodelist.UnsignedServingRequests(ctx, conn) // they only add to what the kubelets show
	}
	sources, blind := p.findSources(ctx, conn)
	nodes := p.choose(sources, requests)
	tries := make([]kubeletTry, len(nodes))
	loop.Each(nodes, loop.Unlimited, func(i int, node string) {
		source, found := sources[node]
		if !found && blind == nil {
			onNode, _ := listSources(ctx, conn, kube.Query{Namespace: p.spec.Namespace, Labels: p.spec.Selector, Fields: "spec.nodeName=" + node})
			source = onNode[node]
		}
		tries[i] = kubeletTry{node: node, source: source, request: requests[node]}
		tries[i].run(ctx, conn)
	})
	result := judgeKubelets(tries, blind, time.Now())
	p.blamed = result.Culprits
	return result
}

// may takes a permission for granted if we cannot ask, as when admission refuses everything.
func (p *logsProbe) may(ctx context.Context, access kube.Access) bool {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	allowed, err := p.cluster.Permitted(ctx, access)
	return allowed || err != nil
}

// findSources returns a log on each of some nodes, or else the result that says why we cannot look.
func (p *logsProbe) findSources(ctx context.Context, conn *kube.Connection) (map[string]logSource, *Result) {
	need := "list pods and get pods/log in " + p.spec.Namespace
	mayRead := func(namespace string) bool {
		return p.may(ctx, kube.Access{Verb: "get", Resource: kube.Pods, Subresource: "log", Namespace: namespace}) &&
			p.may(ctx, kube.Access{Verb: "list", Resource: kube.Pods, Namespace: namespace})
	}
	if !mayRead(p.spec.Namespace) {
		return nil, new(notPermitted(need))
	}
	query := kube.Query{Namespace: p.spec.Namespace, Labels: p.spec.Selector, Fields: "spec.nodeName!="}
	sources, err := listSources(ctx, conn, query)
	if err == nil && len(sources) == 0 && p.spec.Selector == "" && mayRead(corev1.NamespaceAll) {
		query.Namespace = corev1.NamespaceAll
		sources, err = listSources(ctx, conn, query)
	}
	if err != nil {
		return nil, new(couldNotLook(err, need))
	}
	return sources, nil
}

// listSources leaves out pods that are not ready, since those of a dead node would make every look wait.
func listSources(ctx context.Context, conn *kube.Connection, query kube.Query) (map[string]logSource, error) {
	sources := map[string]logSource{}
	// Those that have ended could fill the page.
	query.Fields += ",status.phase!=Succeeded,status.phase!=Failed"
	query.Resource, query.PageSize, query.FirstPage = kube.Pods, podsPerLook, true
	_, err := kube.ListBuiltIn(ctx, conn, query, func(pod *corev1.Pod) {
		unready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue
		})
		if !unready && pod.DeletionTimestamp == nil && len(pod.Spec.Containers) > 0 {
			sources[pod.Spec.NodeName] = logSource{pod.Namespace, pod.Name, pod.Spec.Containers[0].Name}
		}
	})
	return sources, err
}

// choose returns the nodes that are under suspicion, and then others at random.
func (p *logsProbe) choose(sources map[string]logSource, requests map[string]nodelist.ServingRequest) (nodes []string) {
	others := slices.Collect(maps.Keys(sources))
	rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	longestWaiting := slices.SortedFunc(maps.Keys(requests), func(a, b string) int {
		return cmp.Or(requests[a].Since.Compare(requests[b].Since), cmp.Compare(a, b))
	})
	// When many nodes join at once, some of the old ones must still be heard.
	if len(others) > 0 {
		longestWaiting = longestWaiting[:min(len(longestWaiting), kubeletsPerLook-2)]
	}
	others = slices.DeleteFunc(others, func(node string) bool { _, waits := requests[node]; return waits })
	for _, node := range slices.Concat(p.blamed, longestWaiting, others) {
		if len(nodes) < kubeletsPerLook && !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// run asks the kubelet, and once more if that fails.
func (t *kubeletTry) run(ctx context.Context, conn *kube.Connection) {
	t.logReply = t.source.ask(ctx, conn)
	if t.failure == nil && t.request.Status == "" {
		return
	}
	t.readNode(ctx, conn)
	switch {
	case t.excused || t.failure == nil:
		return
	case t.failure.likeDeadNode:
		t.excused = !renewsLease(ctx, conn, t.node)
	default:
		loop.Sleep(ctx, retryPause)
	}
	if !t.excused {
		t.logReply = t.source.ask(ctx, conn)
	}
}

// readNode excuses a node that is gone, not ready, cut off, drained or being removed. Other probes speak of those.
func (t *kubeletTry) readNode(ctx context.Context, conn *kube.Connection) {
	var node corev1.Node
	list, err := kube.ListBuiltIn(ctx, conn, kube.Query{Resource: kube.Nodes, Name: t.node}, func(found *corev1.Node) { node = *found })
	if err != nil {
		return
	}
	standing := policy.NodeOf(&node, "")
	t.excused = !standing.Ready || standing.Tainted || standing.Leaving || standing.Off || node.Spec.Unschedulable
	t.joining = list.At().Sub(node.CreationTimestamp.Time) < joinTime
}

// renewsLease waits for a kubelet's next renewal. One that has just died or been cut off still has a fresh Lease.
func renewsLease(ctx context.Context, conn *kube.Connection, node string) bool {
	ctx, cancel := context.WithTimeout(ctx, renewalWait)
	defer cancel()
	var first time.Time
	for {
		var stamp leaseage.Stamp
		query := kube.Query{Resource: kube.Leases, Namespace: corev1.NamespaceNodeLease, Name: node}
		list, err := kube.ListBuiltIn(ctx, conn, query, func(lease *coordinationv1.Lease) { stamp = leaseage.StampOf(lease) })
		if err != nil || !stamp.KeptAt.IsZero() || list.At().Sub(cmp.Or(stamp.Written, stamp.Renewed)) > renewalWait {
			return false
		}
		if first = cmp.Or(first, stamp.Renewed); !stamp.Renewed.Equal(first) {
			return true
		}
		loop.Sleep(ctx, retryPause)
	}
}

func (s logSource) ask(ctx context.Context, conn *kube.Connection) logReply {
	if s.pod == "" {
		return logReply{}
	}
	request, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	_, err := conn.Do(request, kube.Request{
		Path: kube.Pods.Path(s.namespace, s.pod, "log"), Accept: "application/json, */*",
		Query: url.Values{"container": {s.container}, "tailLines": {"0"}, "limitBytes": {"1"}},
	})
	if err != nil && ctx.Err() != nil {
		return logReply{err: err} // it is our own time that ran out
	}
	return readLogReply(err)
}
