package probe

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/observe/nodelist"
)

// This file has the reads of nodeLeases besides that of the Leases.

const (
	namespaceTimeout = 3 * time.Second
	// timeToLineUp is the part of its time that a fleet's recount waits before it looks for a free slot. Otherwise the first
	// of many targets that fall due together would find the line empty, and their lists would delay every hold behind them.
	timeToLineUp = 20 * time.Millisecond
)

var (
	listRequests     = kube.Access{Verb: "list", Resource: nodelist.SigningRequests}
	getNodeNamespace = kube.Access{Verb: "get", Resource: kube.Namespaces, Namespace: corev1.NamespaceNodeLease, Name: corev1.NamespaceNodeLease}
)

func censusPriority(step policy.NodeStep) queue.Priority {
	if step.MayLeadToHold {
		return queue.Counting
	}
	return queue.Recounting
}

func (p *nodeLeases) listNodesInTurn(ctx context.Context, step policy.NodeStep) (*policy.NodeList, error) {
	priority := censusPriority(step)
	behindFleet := p.opts.Census.Fleet && p.opts.Census.Queue.Full(priority)
	done := p.opts.Census.Queue.Turn(ctx, priority)
	defer done()
	ctx, cancel := p.readContext(ctx)
	defer cancel()
	list, err := p.listNodes(ctx, priority)
	list.BehindFleet = behindFleet
	return list, err
}

func (p *nodeLeases) listNodes(ctx context.Context, priority queue.Priority) (*policy.NodeList, error) {
	var (
		query = nodelist.Query{Selector: p.spec.NodeSelector, GroupBy: p.spec.GroupKeys()}
		list  = &policy.NodeList{Sent: time.Now()}
		err   error
	)
	if eligibleNodes := p.opts.Census.Nodes; eligibleNodes != nil {
		list.Nodes, err = eligibleNodes(ctx, query, priority)
	} else {
		list.Nodes, err = nodelist.Nodes(ctx, p.conn.UrgentAt(priority), query, func(*corev1.Node) bool { return true })
	}
	list.Took, list.Failure = time.Since(list.Sent), readFailure(err)
	return list, err
}

func (p *nodeLeases) listRequests(ctx context.Context, priority queue.Priority) *policy.RequestList {
	requests, err := nodelist.Requests(ctx, p.conn.UrgentAt(priority))
	return &policy.RequestList{ByNode: requests, Failure: readFailure(err)}
}

// recount lists the nodes once more. It reads nothing if that would be in the way of a fleet's holds.
func (p *nodeLeases) recount(ctx context.Context, query policy.LeaseQuery) (nodes *policy.NodeList, requests *policy.RequestList) {
	ctx, cancel := context.WithTimeout(ctx, query.RecountWithin)
	defer cancel()
	if p.opts.Census.Fleet {
		loop.Sleep(ctx, timeToLineUp) // if ctx ends meanwhile, the lists fail and say so
		done, hasRoom := p.opts.Census.Queue.TryTurn(queue.Counting)
		if !hasRoom {
			return nil, nil
		}
		defer done()
	}
	// The lists are Urgent at their cluster, since a hold is waiting for them.
	var background loop.Group
	if query.RecountRequests {
		background.Go(func() error {
			requests = p.listRequests(ctx, queue.Urgent)
			return nil
		})
	}
	nodes, _ = p.listNodes(ctx, queue.Urgent) // each list says whether it failed
	_ = background.Wait()
	return nodes, requests
}

// diagnose lists the signing requests and asks the nodes, side by side.
func (p *nodeLeases) diagnose(ctx context.Context, step policy.NodeStep) policy.NodeReadings {
	questions := step.Diagnose
	ctx, cancel := context.WithTimeout(ctx, questions.Timeout)
	defer cancel()
	var (
		read       policy.NodeReadings
		background loop.Group
	)
	if questions.ListRequests {
		priority := censusPriority(step)
		background.Go(func() error {
			read.Requests = p.listRequestsIfPermitted(ctx, priority)
			return nil
		})
	}
	if asker := p.asker(ctx, questions); asker != nil {
		background.Go(func() error {
			read.WitnessReplies, _ = nodelist.AskAll(ctx, asker, questions.Witnesses, questions.Patience)
			return nil
		})
		read.Replies, p.askErr = nodelist.AskAll(ctx, asker, questions.Ask, questions.Patience)
	}
	_ = background.Wait()
	return read
}

func (p *nodeLeases) listRequestsIfPermitted(ctx context.Context, priority queue.Priority) *policy.RequestList {
	done := p.opts.Census.Queue.Turn(ctx, priority)
	defer done()
	if !p.may(ctx, listRequests) {
		return &policy.RequestList{NotPermitted: true}
	}
	return p.listRequests(ctx, priority)
}

// asker returns nil if there are no nodes to ask, or we have no way to.
func (p *nodeLeases) asker(ctx context.Context, questions policy.NodeQuestions) nodelist.Asker {
	switch {
	case len(questions.Ask)+len(questions.Witnesses) == 0:
		return nil
	case p.spec.AskNodes == config.AskByPort:
		return nodelist.AskByPort()
	case p.spec.AskNodes == config.AskByProxy, p.opts.OneRound && p.may(ctx, nodelist.NodeProxy):
		return nodelist.AskThrough(p.conn)
	}
	return nil
}

// may asks for a permission that the probe can do without, so that it sends no request that would be refused.
func (p *nodeLeases) may(ctx context.Context, access kube.Access) bool {
	allowed, _ := p.conn.Permitted(ctx, access)
	return allowed
}

// leaseNamespaceEnding reports whether kube-node-lease is seen to be Terminating. That only adds to a message.
func (p *nodeLeases) leaseNamespaceEnding(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, namespaceTimeout)
	defer cancel()
	if !p.may(ctx, getNodeNamespace) {
		return false
	}
	namespace, err := kube.Get[corev1.Namespace](ctx, p.conn, kube.Namespaces.Path("", corev1.NamespaceNodeLease))
	return err == nil && namespace.DeletionTimestamp != nil
}
