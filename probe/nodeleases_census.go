package probe

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/census"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/policy"
	"github.com/blackwatch-dev/blackwatch/internal/queue"
)

const (
	// censusLife is how long a list of nodes serves while nothing changes.
	censusLife = 5 * time.Minute
	// longestEnquiry leaves room for a lost packet, and longestRecount is all that a hold may wait for a newer list.
	longestEnquiry, longestRecount = 3 * time.Second, 500 * time.Millisecond
)

var (
	listRequests     = kube.Access{Verb: "list", Resource: census.SigningRequests}
	getNodeNamespace = kube.Access{Verb: "get", Resource: kube.Namespaces, Namespace: corev1.NamespaceNodeLease, Name: corev1.NamespaceNodeLease}
)

// nodeList describes the latest list of nodes: when it was made, how long it took, and the Leases of that moment.
type nodeList struct {
	at     time.Time
	took   time.Duration
	leases int
	late   sets.Set[string]
	// backlog is set if the lists of a fleet's other targets were waiting then. What a hold can do without is put off.
	backlog bool
}

// missesALateNode reports whether some node has fallen silent since the list, for the first time or once more.
func (l nodeList) missesALateNode(r reading) bool {
	return slices.ContainsFunc(r.late.UnsortedList(), func(name string) bool { return !l.late.Has(name) || r.ages[name].Renewed.After(l.at) })
}

// enquiry describes the latest round of questions beyond that list.
type enquiry struct {
	at time.Time
	// askErr is why some node could not be asked.
	askErr error
	// seesRequests is set if the signing requests could be listed.
	seesRequests bool
	// requestsPutOff is set if a backlog left no time for them.
	requestsPutOff bool
}

// UseCensus implements [census.User].
func (p *nodeLeases) UseCensus(opts census.Options) {
	p.census, p.quorum.CountDead = opts, opts.CountDead
}

// listIsStale takes the judgement by the old list. In an outage the nodes are listed as soon as enough of them are
// overdue, which is seconds before the hold.
func (p *nodeLeases) listIsStale(ctx context.Context, r reading, j policy.Judgement) bool {
	life := censusLife
	switch {
	case p.list.at.IsZero(), p.list.at.Before(j.Alarm), j.State.Working() && p.quorum.Recovering(r.at), j.Cause == policy.AwaitingReady:
		return true
	case p.quorum.Last() == model.Black && queue.Full(ctx, queue.Recounting):
		// Waiting in line would keep us from seeing the kubelets return.
		life = 2 * p.tracker.Threshold
	case !j.State.Working(), !j.Alarm.IsZero(), j.Cause == policy.NoneSelected, len(r.ages) != p.list.leases, p.list.missesALateNode(r):
		life = p.tracker.Threshold * 2 / 3
	case j.State == model.Degraded:
		life = 2 * p.tracker.Threshold
	}
	// A list must not get in the way of the hold that it was made for.
	firstBlack := j.State == model.Black && p.quorum.Last() != model.Black
	return time.Since(p.list.at) >= life && (!firstBlack || time.Since(p.list.at) >= p.tracker.Threshold)
}

func (p *nodeLeases) listNodes(ctx context.Context, r reading) error {
	backlog := p.census.Fleet && queue.Full(ctx, p.censusPriority())
	ctx, done := queue.Turn(ctx, p.censusPriority())
	defer done()
	ctx, cancel := p.readContext(ctx)
	defer cancel()
	began := time.Now()
	nodes, err := p.eligibleNodes(ctx)
	if err == nil {
		p.quorum.SetNodes(nodes, began)
		p.list = nodeList{at: began, took: time.Since(began), leases: len(r.ages), late: r.late, backlog: backlog}
	}
	return err
}

func (p *nodeLeases) censusPriority() queue.Priority {
	if p.mayLeadToHold() {
		return queue.Counting
	}
	return queue.Recounting
}

func (p *nodeLeases) eligibleNodes(ctx context.Context) (nodes []policy.Node, err error) {
	ctx, query := kube.Urgent(ctx), census.Query{Selector: p.spec.NodeSelector, GroupBy: p.spec.GroupBy}
	if list := p.census.Nodes; list != nil {
		return list(ctx, query)
	}
	if p.opts.EligibleNodes == nil {
		return census.Nodes(ctx, p.conn, query, func(*corev1.Node) bool { return true })
	}
	names, err := p.opts.EligibleNodes(ctx, query.Selector)
	if err == nil && (query.GroupBy != "" || p.spec.AskNodes != "" || p.spec.WaitForReady > 0) {
		eligible := sets.New(names...)
		return census.Nodes(ctx, p.conn, query, func(node *corev1.Node) bool { return eligible.Has(node.Name) })
	}
	for _, name := range names {
		nodes = append(nodes, policy.Node{Name: name})
	}
	return nodes, err
}

// startRecount lists the nodes once more, beside the read of the Leases that is due to make a hold. If that is not
// quick, or would be in the way of a fleet's holds, the list of a few seconds ago serves.
func (p *nodeLeases) startRecount(ctx context.Context) (finish func()) {
	limit := min(longestRecount, p.spec.GracePeriod/16)
	if p.holdDue.IsZero() || time.Until(p.holdDue) > limit || p.list.backlog || p.list.took > limit {
		return func() {}
	}
	done := func() {}
	if p.census.Fleet {
		var hasRoom bool
		if done, hasRoom = queue.TryTurn(ctx, queue.Counting); !hasRoom {
			return func() {}
		}
	}
	p.holdDue = time.Time{}
	ctx, cancel := context.WithTimeout(ctx, limit)
	var lists loop.Group
	lists.Go(func() error {
		began := time.Now()
		nodes, err := p.eligibleNodes(ctx)
		if err == nil {
			p.quorum.SetNodes(nodes, began)
		}
		return err
	})
	if p.enquiry.seesRequests {
		lists.Go(func() error { return p.listRequests(ctx) })
	}
	return func() {
		defer done()
		defer cancel()
		_ = lists.Wait()
	}
}

// enquire follows each list that finds nodes overdue with a look at signing requests and a question to a few nodes,
// and reports whether it did. It waits for a later look if it could make this one, or the next, late.
func (p *nodeLeases) enquire(ctx context.Context, j policy.Judgement) bool {
	limit := min(longestEnquiry, p.spec.GracePeriod/8)
	// A hold that waits for an answer gets a last round when it is due.
	decisive := (j.Cause == policy.Unasked || j.Cause == policy.NoSignOfLife) && p.enquiry.at.Before(j.Tally.Crossing.SilentAt)
	inTheWay := j.State == model.Black && p.quorum.Last() != model.Black || j.State != model.Black && time.Until(j.LookAt) < limit
	held := p.quorum.Last() == model.Black
	due := p.enquiry.at.Before(p.list.at) || held && p.enquiry.requestsPutOff
	switch {
	case len(j.Overdue) == 0:
		p.quorum.SetRequests(nil)
		return false
	case p.opts.OneRound:
		limit = longestEnquiry
	case !decisive && (inTheWay || !due):
		return false
	}
	p.enquiry.at = time.Now()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	var questions loop.Group
	// Under a backlog, a fleet's signing requests can wait until its holds are made.
	p.enquiry.requestsPutOff = p.list.backlog && !held && !p.enquiry.seesRequests
	if !j.Alarm.IsZero() && !p.enquiry.requestsPutOff && (!decisive || p.opts.OneRound) {
		questions.Go(func() error {
			ctx, done := queue.Turn(ctx, p.censusPriority())
			defer done()
			p.enquiry.seesRequests = p.may(ctx, listRequests) && (p.listRequests(ctx) == nil || p.enquiry.seesRequests)
			return nil
		})
	}
	switch {
	case len(j.Ask) == 0:
		p.enquiry.askErr = errors.New("they have no IP address")
	case p.spec.AskNodes == config.AskByPort:
		p.ask(ctx, census.AskPort, j.Ask, decisive)
	case p.spec.AskNodes == config.AskByProxy, p.opts.OneRound && p.may(ctx, census.NodeProxy):
		p.ask(ctx, census.AskThrough(p.conn), j.Ask, decisive)
	}
	_ = questions.Wait()
	return true
}

func (p *nodeLeases) listRequests(ctx context.Context) error {
	requests, err := census.Requests(kube.Urgent(ctx), p.conn)
	if err == nil {
		p.quorum.SetRequests(requests)
	}
	return err
}

// ask asks the nodes side by side. In a hurry it stops as soon as most have answered.
func (p *nodeLeases) ask(ctx context.Context, asker census.Asker, nodes []policy.Node, hurry bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		mu      sync.Mutex
		answers = policy.Answers{Asked: len(nodes)}
	)
	p.enquiry.askErr = nil
	p.quorum.Asking(nodes, time.Now())
	loop.Each(nodes, loop.Unlimited, func(_ int, node policy.Node) {
		answer, err := asker(ctx, node)
		mu.Lock()
		defer mu.Unlock()
		p.quorum.Hear(node.Name, answer, time.Now())
		if answer == policy.Answered {
			answers.Alive++
		} else if err != nil && !errors.Is(err, context.Canceled) {
			p.enquiry.askErr = err
		}
		if hurry && answers.MostlyAlive() && !p.opts.OneRound {
			cancel()
		}
	})
}

// may asks for a permission that the probe can do without, so that it sends no request that would be refused.
func (p *nodeLeases) may(ctx context.Context, access kube.Access) bool {
	allowed, _ := p.conn.Permitted(ctx, access)
	return allowed
}

// leaseNamespaceEnding reports whether kube-node-lease is seen to be Terminating.
func (p *nodeLeases) leaseNamespaceEnding(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, longestEnquiry)
	defer cancel()
	if !p.may(ctx, getNodeNamespace) {
		return false
	}
	namespace, err := kube.Get[corev1.Namespace](ctx, p.conn, kube.Namespaces.Path("", corev1.NamespaceNodeLease))
	return err == nil && namespace.DeletionTimestamp != nil
}
