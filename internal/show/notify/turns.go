package notify

import (
	"fmt"
	"maps"
	"slices"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/peers"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

// A Source is a daemon, which can also tell its peers what it sends.
type Source interface {
	report.Source
	SetPages(byTarget map[string]model.Pages)
}

// turns leaves to the peers those of one receiver's alerts that they send.
type turns struct {
	receiver config.Notify
	box      *outbox
	byAlert  map[string]turn
}

// A turn keeps the page that its alert had at first, since a description can change at every look.
type turn struct {
	peers.Turn
	page string
}

// put hands the outbox the alerts that are ours to send, and adds our claims to pages.
func (t *turns) put(d report.Document, firing alerts, pages map[string]model.Pages) {
	views := map[string]model.Installation{}
	for _, target := range d.Targets {
		if len(target.Peers) > 0 || target.PeersUnseen != "" {
			views[target.Name] = target.Installation
		}
	}
	ours, next := alerts{}, map[string]turn{}
	for key, a := range firing {
		target := a.Labels["target"]
		view, shared := views[target]
		if !shared || d.DryRun {
			ours[key] = a
			continue
		}
		turn, known := t.byAlert[key]
		if !known {
			turn.page = t.pageOf(a)
		}
		turn.Step(turn.page, view, d.Time)
		if next[key] = turn; turn.Sends {
			ours[key] = a
		}
		if !turn.Claims {
			continue
		}
		if pages[target] == nil {
			pages[target] = model.Pages{}
		}
		page := peers.PageKey(turn.page, d.Instance)
		if pages[target][page] = model.PageClaimed; t.box.hasDelivered(key) {
			pages[target][page] = model.PageDelivered
		}
	}
	t.byAlert = next
	t.box.put(d, ours)
}

// hasClaim reports whether some page is claimed, and not yet delivered.
func hasClaim(byTarget map[string]model.Pages) bool {
	for _, pages := range byTarget {
		if slices.Contains(slices.Collect(maps.Values(pages)), model.PageClaimed) {
			return true
		}
	}
	return false
}

// ofOneInstance are the alerts whose cause may lie with the instance. Only their descriptions tell one cause from two.
var ofOneInstance = []string{"BlackwatchBlind", "BlackwatchCannotAct", "BlackwatchActionFailing"}

// pageOf is the same for an alert to this receiver from any instance.
func (t *turns) pageOf(a alert) string {
	facts := maps.Clone(a.Labels)
	delete(facts, "instance")
	if slices.Contains(ofOneInstance, a.Labels["alertname"]) {
		facts["description"] = a.Annotations["description"]
	}
	// Headers may choose a tenant or a team behind one address.
	return fmt.Sprintf("%q %q %q", t.receiver.Webhook+t.receiver.Alertmanager, t.receiver.HeadersFile, facts)
}
