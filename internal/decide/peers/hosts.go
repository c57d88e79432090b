package peers

import (
	"cmp"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

const (
	// hostSilence is three renewals of a kubelet or an apiserver.
	hostSilence = 30 * time.Second
	// DownAfter is for how long a host must look down. After an outage of the apiserver each needs that long to renew.
	DownAfter = 10 * time.Second
)

// A Heartbeat is the Lease of a kubelet or of an apiserver.
type Heartbeat struct {
	Host string
	Age  time.Duration
}

// Silent reports whether its holder has stopped renewing it.
func (h Heartbeat) Silent() bool { return h.Age > hostSilence }

// APIServerGone reports whether a host's apiserver is silent while another's is not. A host is down if its kubelet and
// our daemon are silent too. The kubelet alone says little, since it goes through the load balancer like any other.
// An apiserver need not have its Node's name, so none is gone while as many renew as there are hosts.
func APIServerGone(host model.ControlPlaneHost, hosts int, apiservers []Heartbeat) bool {
	renewing := map[string]bool{}
	for _, h := range apiservers {
		if h.Silent() {
			continue
		}
		if SameHost(h.Host, host) {
			return false
		}
		renewing[h.Host] = true
	}
	return len(renewing) > 0 && len(renewing) < hosts
}

// Suspects has, by host, the time since which it has seemed down at every look.
type Suspects map[string]time.Time

// Confirm takes a look that found when each of the silent hosts was last heard from. It gives a DownSince to those that
// have looked down for long enough, takes it from those that are back, and returns the suspects for the next look.
func (s Suspects) Confirm(hosts []model.ControlPlaneHost, lastHeard map[string]time.Time, after time.Duration, now time.Time) Suspects {
	next := Suspects{}
	for i, host := range hosts {
		heard, silent := lastHeard[host.Name]
		if !silent {
			hosts[i].DownSince = time.Time{}
			continue
		}
		next[host.Name] = cmp.Or(s[host.Name], now)
		if now.Sub(next[host.Name]) >= after {
			hosts[i].DownSince = cmp.Or(host.DownSince, heard)
		}
	}
	return next
}
