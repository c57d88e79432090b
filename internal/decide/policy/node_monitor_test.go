package policy

import (
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

// A stubProbe carries out a monitor's steps at once. Every node last renewed at readAt.
type stubProbe struct {
	nodes                 []Node
	requests              map[string]SigningRequest
	answers               map[string]Answer
	leasesFail, nodesFail *ReadFailure
	storageRefused        bool
	resourceVersion       string
	// restamp, if not nil, renews Leases after all.
	restamp func(stamp *leaseage.Stamp, now time.Time)
}

func newStubProbe(names ...string) *stubProbe {
	p := &stubProbe{resourceVersion: "1"}
	for _, name := range names {
		p.nodes = append(p.nodes, Node{Name: name, Ready: true, Kubelet: netip.MustParseAddrPort("127.0.0.1:10250")})
	}
	return p
}

func newTestMonitor(opts NodeMonitorOptions) *NodeMonitor {
	return NewNodeMonitor(config.NodeLeasesProbe{GracePeriod: 40 * time.Second, FailureFraction: 0.6, MinNodes: 2}, opts, readAt)
}

func (p *stubProbe) look(m *NodeMonitor, now time.Time) (actions []NodeAction, _ NodeVerdict) {
	step := m.Begin(now)
	for step.Action != GiveVerdict {
		actions = append(actions, step.Action)
		step = m.Step(p.read(step, now), now)
	}
	return actions, *step.Verdict
}

func (p *stubProbe) read(step NodeStep, now time.Time) (read NodeReadings) {
	switch step.Action {
	case ListLeases:
		read.Leases = LeaseList{
			Read:    leaseage.Read{Sent: now, Received: now, Date: now},
			Failure: p.leasesFail, StorageRefused: p.storageRefused, ResourceVersion: p.resourceVersion,
		}
		for _, n := range p.nodes {
			stamp := leaseage.Stamp{Name: n.Name, Renewed: readAt, Written: readAt}
			if p.restamp != nil {
				p.restamp(&stamp, now)
			}
			read.Leases.Stamps = append(read.Leases.Stamps, stamp)
		}
	case ListNodes:
		read.Nodes = &NodeList{Nodes: p.nodes, Sent: now, Failure: p.nodesFail}
	default:
		if step.Diagnose.ListRequests {
			read.Requests = &RequestList{ByNode: p.requests}
		}
		for _, n := range step.Diagnose.Ask {
			read.Replies = append(read.Replies, NodeReply{Node: n.Name, Answer: p.answers[n.Name], At: now})
		}
	}
	return read
}

func TestTheReadsOfAnOutage(t *testing.T) {
	m, p, now := newTestMonitor(NodeMonitorOptions{}), newStubProbe("a", "b", "c"), readAt.Add(time.Second)
	for _, want := range []struct {
		at       time.Duration
		actions  []NodeAction
		recounts bool
		state    model.State
	}{
		{at: time.Second, actions: []NodeAction{ListLeases}, state: model.Up},
		{at: 22700 * time.Millisecond, actions: []NodeAction{ListLeases, ListNodes, Diagnose}, state: model.Up},
		{at: 30 * time.Second, actions: []NodeAction{ListLeases}, recounts: true, state: model.Black},
		{at: 31500 * time.Millisecond, actions: []NodeAction{ListLeases}, state: model.Black},
	} {
		recounts := m.Begin(now).ListLeases.RecountWithin > 0
		actions, v := p.look(m, now)
		if at := now.Sub(readAt); at != want.at || !slices.Equal(actions, want.actions) || recounts != want.recounts || v.State != want.state {
			t.Fatalf("at %s the actions %v (with a recount: %t) came to %s, want %+v", at, actions, recounts, v.State, want)
		}
		now = v.Next
	}
}

func TestTheSurveyHasEachSilentNodeThatCounts(t *testing.T) {
	p := newStubProbe("alive", "dark", "refusing", "unasked", "leaving", "off", "long dead")
	p.answers = map[string]Answer{"alive": Answered, "dark": Unanswered, "refusing": Refused, "leaving": Answered}
	p.nodes[4].Leaving, p.nodes[5].Off, p.nodes[6].UnknownSince = true, true, before(2*DeadAfter)

	_, v := p.look(newTestMonitor(NodeMonitorOptions{OneRound: true, KeepAlive: true}), readAt.Add(time.Minute))
	got := map[string]model.Life{}
	for _, node := range v.Survey.Silent {
		got[node.Name] = node.Life
	}
	want := map[string]model.Life{"alive": model.Alive, "dark": model.Unproven, "refusing": model.Unproven, "unasked": model.Unproven}
	if !maps.Equal(got, want) {
		t.Errorf("they stand as %v, want %v", got, want)
	}
}

func TestWhatKeepsSilentNodesFromBlack(t *testing.T) {
	for name, test := range map[string]struct {
		change     func(*stubProbe)
		state      model.State
		cause      Cause
		looksAgain bool
	}{
		"nothing":               {func(*stubProbe) {}, model.Black, CutOff, true},
		"the Leases time out":   {func(p *stubProbe) { p.leasesFail = &ReadFailure{Transient: true} }, model.Unknown, LeasesUnread, true},
		"the Leases are denied": {func(p *stubProbe) { p.leasesFail = &ReadFailure{OnlyUs: true} }, model.Unknown, LeasesUnread, false},
		"the nodes time out":    {func(p *stubProbe) { p.nodesFail = &ReadFailure{Transient: true} }, model.Unknown, NodesUnread, true},
		"the nodes are denied":  {func(p *stubProbe) { p.nodesFail = &ReadFailure{OnlyUs: true} }, model.Unknown, NodesUnread, false},
		"storage is full":       {func(p *stubProbe) { p.storageRefused = true }, model.Unknown, AwaitingRenewal, true},
	} {
		p := newStubProbe("a", "b")
		test.change(p)
		_, v := p.look(newTestMonitor(NodeMonitorOptions{OneRound: true}), readAt.Add(time.Minute))
		if v.State != test.state || v.Cause != test.cause || v.Next.IsZero() == test.looksAgain {
			t.Errorf("%s: %s for cause %d, with the next look at %s", name, v.State, v.Cause, v.Next)
		}
	}
}

func TestTheThresholdStartsAfreshWhenStorageTakesAWriteAgain(t *testing.T) {
	m, p := newTestMonitor(NodeMonitorOptions{}), newStubProbe("a", "b")
	p.storageRefused = true
	const writeAt = time.Minute
	for at := time.Second; at <= writeAt+m.Threshold(); at += time.Second {
		if at == writeAt {
			p.resourceVersion = "2"
		}
		_, v := p.look(m, readAt.Add(at))
		p.storageRefused = false
		if isBlack := v.State == model.Black; isBlack != (at == writeAt+m.Threshold()) || v.StorageRefuses != (at < writeAt) {
			t.Fatalf("at %s it is %s, and storage refuses: %t", at, v.State, v.StorageRefuses)
		}
	}
}

func TestAKeptNodeIsSaidToBeReleasedOnlyWhileTheReleaseLasts(t *testing.T) {
	now := readAt.Add(35 * time.Second)
	for left, want := range map[time.Duration]bool{time.Minute: true, -time.Second: false} {
		p := newStubProbe("a", "b", marks.KeepAliveRelease)
		p.restamp = func(stamp *leaseage.Stamp, now time.Time) {
			if stamp.KeptAt = now; stamp.Name == marks.KeepAliveRelease {
				stamp.Renewed = now.Add(left)
			}
		}
		if _, v := p.look(newTestMonitor(NodeMonitorOptions{OneRound: true}), now); v.Kept != 2 || v.KeptAreReleased != want {
			t.Errorf("with %s of the release left, %d nodes are kept and released is %t; want 2 and %t", left, v.Kept, v.KeptAreReleased, want)
		}
	}
}
