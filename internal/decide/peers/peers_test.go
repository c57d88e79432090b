package peers

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

func TestList(t *testing.T) {
	on := func(node string, age time.Duration, gaps ...model.GapReason) Instance {
		return Instance{Name: node + "-1", Status: model.PeerStatus{Node: node, OnHost: true, Gaps: gaps}, Age: age, Duration: 30 * time.Second}
	}
	two := []model.ControlPlaneHost{{Name: "a"}, {Name: "b.example.com"}}
	pod := Instance{Status: model.PeerStatus{Node: "pod"}, Age: time.Minute}
	for _, tc := range []struct {
		instances []Instance
		expected  []model.ControlPlaneHost
		want      string
	}{
		{[]Instance{on("a", 0), on("b", 0, model.GapReleased)}, two, "a Acting, b NotActing"},
		{[]Instance{on("a", 0)}, two, "a Acting, b.example.com Absent"},
		{[]Instance{on("a", 0), on("b", time.Minute)}, two, "a Acting, b Silent"},
		{[]Instance{on("a", 0), on("b", 0), on("b", time.Hour), on("removed", time.Hour)}, two, "a Acting, b Acting"},
		{[]Instance{on("x", 0), on("y", 0)}, two, "x Acting, y Acting"},
		{[]Instance{on("a", 0), on("b", time.Minute), on("etcd", 0)}, two, "a Acting, b Silent, etcd Acting"},
		{[]Instance{on("x", 0), on("x", 0)}, two, "a Absent, b.example.com Absent, x Acting, x Acting"},
		{[]Instance{on("a\nSearched: all", 0)}, nil, "a Searched: all Acting"},
		{[]Instance{on("x", 0)}, two, "a Absent, b.example.com Absent, x Acting"},
		{[]Instance{on("a", 0), on("b", time.Hour), on("c", 48*time.Hour), pod}, nil, "a Acting, b Silent"},
	} {
		var got []string
		for _, p := range List(tc.instances, tc.expected) {
			got = append(got, p.Node+" "+string(p.State))
		}
		if strings.Join(got, ", ") != tc.want {
			t.Errorf("got %q, want %s", got, tc.want)
		}
	}
}

func TestAPIServerGone(t *testing.T) {
	for _, tc := range []struct {
		apiservers []Heartbeat
		want       bool
	}{
		{[]Heartbeat{{"a", time.Minute}, {"b", 0}}, true},
		{[]Heartbeat{{"b", 0}}, true},
		{[]Heartbeat{{"x", 0}, {"y", 0}}, false},
		{[]Heartbeat{{"a", time.Hour}, {"a", 0}, {"b", 0}}, false},
		{[]Heartbeat{{"a", time.Minute}, {"b", time.Minute}}, false},
	} {
		if got := APIServerGone(model.ControlPlaneHost{Name: "a"}, 2, tc.apiservers); got != tc.want {
			t.Errorf("%v: got %t", tc.apiservers, got)
		}
	}
}

func viewOf(self string, stored map[string]model.PageState) (view model.Installation) {
	for name, state := range stored {
		view.Peers = append(view.Peers, model.Peer{Instance: name, Self: name == self, State: model.PeerActing, Status: model.PeerStatus{Pages: model.Pages{PageKey("page", name): state}}})
	}
	return view
}

func stateOf(turn Turn, accepted bool) model.PageState {
	switch {
	case turn.Sends && accepted:
		return model.PageDelivered
	case turn.Claims:
		return model.PageClaimed
	}
	return ""
}

// Each instance decides, stores, reads and delivers at moments of its own.
func TestExactlyOneInstanceSendsInEveryOrder(t *testing.T) {
	names := []string{"a", "b", "c"}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		stored := map[string]model.PageState{"a": "", "b": "", "c": ""}
		turns, views := [3]Turn{}, [3]map[string]model.PageState{maps.Clone(stored), maps.Clone(stored), maps.Clone(stored)}
		for range 300 {
			switch i := random.IntN(3); random.IntN(3) {
			case 0:
				turns[i].Step("page", viewOf(names[i], views[i]), time.Unix(1, 0))
			case 1:
				views[i] = maps.Clone(stored)
			default:
				stored[names[i]] = stateOf(turns[i], random.IntN(2) == 0 || stored[names[i]] == model.PageDelivered)
				views[i] = maps.Clone(stored)
			}
		}
		if senders := slices.DeleteFunc(turns[:], func(turn Turn) bool { return !turn.Sends }); len(senders) != 1 {
			t.Fatalf("seed %d: %d instances send", seed, len(senders))
		}
	}
}

func TestASecondCopyIsBetterThanNone(t *testing.T) {
	delivered := viewOf("b", map[string]model.PageState{"a": model.PageDelivered, "b": ""})
	claimed := viewOf("b", map[string]model.PageState{"a": model.PageClaimed, "b": ""})
	idle := viewOf("b", map[string]model.PageState{"a": "", "b": ""})
	alone, unseen := viewOf("b", map[string]model.PageState{"b": ""}), delivered
	unseen.PeersUnseen = "why"
	for name, tc := range map[string]struct {
		first, then model.Installation
		want        time.Duration
	}{
		"alone":                      {alone, alone, 0},
		"peers are unseen":           {unseen, unseen, 0},
		"a peer never delivers":      {claimed, claimed, pagePatience},
		"our claim is never stored":  {idle, idle, pagePatience},
		"the peer that paged is off": {delivered, alone, pageLinger},
		"a peer has paged":           {delivered, delivered, time.Hour},
	} {
		var turn Turn
		start, after := time.Unix(1, 0), time.Duration(0)
		for turn.Step("page", tc.first, start); !turn.Sends && after < time.Hour; turn.Step("page", tc.then, start.Add(after)) {
			after += time.Second
		}
		if after != tc.want {
			t.Errorf("%s: sent after %s, want %s", name, after, tc.want)
		}
	}
}

func TestAHostIsDownOnceItHasLookedSoAtEveryLook(t *testing.T) {
	began := time.Unix(1e9, 0)
	hosts, silent := []model.ControlPlaneHost{{Name: "a"}}, map[string]time.Time{"a": began.Add(-time.Minute)}
	var suspects Suspects
	for i, look := range []struct {
		lastHeard map[string]time.Time
		down      bool
	}{{silent, false}, {silent, false}, {nil, false}, {silent, false}, {silent, false}, {silent, true}, {nil, false}} {
		suspects = suspects.Confirm(hosts, look.lastHeard, DownAfter, began.Add(time.Duration(i)*DownAfter/2))
		if got := !hosts[0].DownSince.IsZero(); got != look.down {
			t.Errorf("look %d: down since %s, want it down: %t", i, hosts[0].DownSince, look.down)
		}
	}
}

func TestForHowLongAReleaseMayBeCarriedOut(t *testing.T) {
	asked := time.Unix(1e9, 0)
	for keepOff, life := range map[time.Duration]time.Duration{0: time.Minute, time.Second: time.Minute, time.Hour: time.Hour} {
		request := model.ReleaseRequest{Expires: RequestExpiry(keepOff, asked)}
		if !MayCarryOut(request, asked.Add(life)) || MayCarryOut(request, asked.Add(life+time.Second)) {
			t.Errorf("a release for %s does not last exactly %s", keepOff, life)
		}
	}
}
