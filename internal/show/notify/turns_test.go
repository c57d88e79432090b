package notify

import (
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// A peer is a world whose target has peers.
type peer struct {
	*world
	name      string
	leases    *leases
	cannotAct []string
}

// leases have what each peer has stored, by its name.
type leases struct {
	sync.Mutex
	pages map[string]model.Pages
	// reportTime passes between a peer's reading of the Leases and its next step.
	reportTime time.Duration
}

func (l *leases) start(t *testing.T, name string, receivers ...config.Notify) *peer {
	log, hook := test.NewNullLogger()
	p := &peer{world: &world{t: t, log: hook, state: probe.Up}, name: name, leases: l}
	done := make(chan struct{})
	go func() { run(t.Context(), receivers, p, &p.status, log, p); close(done) }()
	t.Cleanup(func() { <-done })
	time.Sleep(time.Millisecond)
	return p
}

func (p *peer) SetPages(byTarget map[string]model.Pages) {
	p.leases.Lock()
	defer p.leases.Unlock()
	p.leases.pages[p.name] = byTarget["prod"]
}

func (p *peer) Report() report.Document {
	defer time.Sleep(p.leases.reportTime)
	d := p.world.Report()
	target := &d.Targets[0]
	p.mu.Lock()
	d.Instance, target.CanAct, target.CannotAct = p.name, len(p.cannotAct) == 0, p.cannotAct
	p.mu.Unlock()
	p.leases.Lock()
	defer p.leases.Unlock()
	for name, pages := range p.leases.pages {
		target.Peers = append(target.Peers, model.Peer{Instance: name, Self: name == p.name, State: model.PeerActing, Status: model.PeerStatus{Pages: pages}})
	}
	return d
}

var alertmanager = config.Notify{Alertmanager: "http://alertmanager"}

// twoPeers returns one that has paged for an outage, and one that is yet to see it.
func twoPeers(t *testing.T, ofSecond config.Notify) (first, second *peer) {
	l := &leases{pages: map[string]model.Pages{}}
	first, second = l.start(t, "a", alertmanager), l.start(t, "b", ofSecond)
	if len(first.after(5*time.Second, func() { first.state = probe.Black })) != 1 {
		t.Fatal("the first has not paged")
	}
	return first, second
}

// Alertmanager lets an alert lapse after five minutes with no repeat.
func TestAPeerTakesOverRepeatsThatFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := twoPeers(t, alertmanager)
		if sent := second.after(time.Hour, func() { second.state = probe.Black }); len(sent) > 0 {
			t.Fatalf("both page: %q", sent)
		}
		first.after(0, func() { first.refuse = http.StatusBadGateway })
		if len(second.after(3*time.Minute, func() {})) == 0 {
			t.Error("nobody keeps the alert firing")
		}
	})
}

// On a busy host a report is slow, and so reports are read less often.
func TestBusyPeersThatClaimAtOnceStillPageOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &leases{pages: map[string]model.Pages{}, reportTime: 100 * time.Millisecond}
		first, second := l.start(t, "a", alertmanager), l.start(t, "b", alertmanager)
		first.after(0, func() { first.state = probe.Black })
		sent := second.after(30*time.Second, func() { second.state = probe.Black })
		first.mu.Lock()
		defer first.mu.Unlock()
		if sent = append(sent, first.bodies...); len(sent) != 1 {
			t.Errorf("sent %q, want one page", sent)
		}
	})
}

func TestAnotherTenantAtOneAddressIsAnotherReceiver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		headers := filepath.Join(t.TempDir(), "headers")
		if err := os.WriteFile(headers, []byte("X-Scope-OrgID: other\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		_, second := twoPeers(t, config.Notify{Alertmanager: alertmanager.Alertmanager, HeadersFile: headers})
		if len(second.after(5*time.Second, func() { second.state = probe.Black })) == 0 {
			t.Error("it is never paged")
		}
	})
}

func TestACopyOfAPeersMarkSilencesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, _ := twoPeers(t, alertmanager)
		first.leases.Lock()
		first.leases.pages["stranger"] = first.leases.pages["a"]
		first.leases.Unlock()
		first.after(time.Hour, func() { first.state = probe.Up })
		if len(first.after(5*time.Second, func() { first.state = probe.Black })) == 0 {
			t.Error("the next outage is not paged")
		}
	})
}

func TestOneHostsTroubleDoesNotHideAnothers(t *testing.T) {
	for why, wantSent := range map[string]bool{"a grant is missing": false, "the manifest is missing": true} {
		synctest.Test(t, func(t *testing.T) {
			first, second := twoPeers(t, alertmanager)
			first.after(2*settle, func() { first.cannotAct = []string{"a grant is missing"} })
			if sent := second.after(2*settle, func() { second.cannotAct = []string{why} }); (len(sent) > 0) != wantSent {
				t.Errorf("when %s, the second sends %q", why, sent)
			}
		})
	}
}
