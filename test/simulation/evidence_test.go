package simulation

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// verdicts is a set of what a probe could rightly say.
type verdicts uint8

const (
	up verdicts = 1 << iota
	black
	unknown
)

// dryRunProbe stands for the dry runs by which the bypass learns that its webhook is back.
const dryRunProbe = "dry run"

// conflictRetries outlasts the retries of a renewal that has lost a race with the roster.
const conflictRetries = 60 * time.Millisecond

// An answer is what one request showed a process of a probe's subject. The checkers trust these, and no verdict.
type answer struct {
	shows verdicts
	// The request was sent at asked, and answered at at. From binds on, the daemon must have taken it in.
	asked, at, binds time.Duration
	// retriable names the path of a failure that a second try could overcome.
	retriable *timeline[mode]
	// unready is set if /readyz failed on an apiserver that works, which is still no ground to trust an external failure.
	unready bool
}

func (c *connection) noteAnswer(r *request, got reply) {
	if !c.exposed() || errors.Is(got.err, context.Canceled) {
		return
	}
	ok, turnedAway := got.ok() && c.mode() != nonsense, got.code == http.StatusUnauthorized || got.code == http.StatusForbidden
	note := func(probe string, shows verdicts) {
		a := answer{shows: shows, asked: r.sent, at: now(), binds: now(), unready: r.resource == "readyz" && c.mode() == notReady}
		switch {
		case shows == unknown && !turnedAway:
			a.retriable, a.binds = &c.internalPath, max(a.at, a.asked+c.timeout())
			if c.external {
				a.retriable = &c.externalPath
			}
		case c.troubled(span{a.asked, a.at}), c.external && c.externalPath.ever(span{a.asked - c.timeout(), a.asked}, equals(hanging)):
			// A check of the path or a list of the nodes may have to follow, or an earlier dial of the same look to end.
			a.binds += c.timeout()
		}
		if earlier := c.process.answers[probe]; len(earlier) > 0 {
			switch last := &earlier[len(earlier)-1]; {
			// A look at a path that fails dials many times. If a later dial is answered, the path works.
			case c.external && shows != up && (last.shows == shows && a.asked <= last.at || last.shows == up && a.asked < last.asked),
				// One look is one answer, though the roster, or the bypass in a dry run, may write in the same instant.
				probe == renewalProbe && last.shows == shows && (a.asked-last.asked).Abs() < conflictRetries:
				last.binds = max(last.binds, a.binds)
				return
			}
		}
		c.process.answers[probe] = append(c.process.answers[probe], a)
	}
	either := func(isBlack bool) verdicts {
		switch {
		case !ok:
			return unknown
		case isBlack:
			return black
		}
		return up
	}

	switch ownLease := r.resource == "leases" && r.namespace == metav1.NamespaceSystem && r.method != http.MethodGet; {
	case r.resource == "readyz" && c.external && !ok && !turnedAway && got.code != http.StatusTooManyRequests:
		note(outsideProbe, black)
	case r.resource == "readyz" && (c.external || !ok):
		note(outsideProbe, either(false))
	// The probe asks for protobuf, and the list behind its watch does not.
	case r.isList("endpointslices") && r.protobuf:
		note(dbProbe, either(c.down[c.main]))
	case r.listsNodeLeases() && !r.protobuf: // the renewal probe's sample
	case r.listsNodeLeases() && ok:
		earlier := c.process.answers[kubeletsProbe]
		note(kubeletsProbe, c.nodeVerdicts(r.sent, len(earlier) > 0 && earlier[len(earlier)-1].shows&black != 0))
	case r.listsNodeLeases():
		note(kubeletsProbe, unknown)
	case r.name == scheduler && r.method == http.MethodGet:
		c.process.discountSample(r.sent)
	case r.name == controllerManager && r.method == http.MethodGet && c.process.samples[r.sent] > 0:
		c.process.samples[r.sent]--
	case r.name == controllerManager && r.method == http.MethodGet:
		// The Lease may have turned stale while the request was on its way.
		note(controllerProbe, either(now()-c.controller.renewed >= staleAfter)|either(r.sent-c.controller.renewed >= staleAfter))
	case r.resource == "leases" && r.namespace == metav1.NamespaceSystem && strings.HasPrefix(r.name, "blackwatch-") && r.method == http.MethodGet:
		c.process.renewalBegan = now()
	case ownLease && !r.isDryRun() && r.sent != c.process.renewalBegan: // the roster's, which follows a list
	case ownLease && r.method != http.MethodDelete && got.code != http.StatusNotFound && got.code != http.StatusConflict:
		probe := renewalProbe
		// A silent controller's probe sends the same dry run, but does not begin with a read of our own Lease.
		began := c.process.renewalBegan
		answered := slices.ContainsFunc(c.process.answers[renewalProbe], func(a answer) bool { return began <= a.asked && a.asked < r.sent })
		if r.isDryRun() && (!c.DryRun || r.sent < began || answered) {
			probe = dryRunProbe
		}
		// A write that hangs is a slow renewal.
		if c.controller.webhookDead && got.code == http.StatusInternalServerError || now() > r.sent {
			note(probe, black)
		} else {
			note(probe, either(false))
		}
	}
}

// discountSample takes one read of the controller's Lease, answered or yet to be, for part of a search's sample. A sample
// asks for the scheduler's Lease in the same instant. It is not retried, and tells the controller's probe nothing.
func (p *process) discountSample(sent time.Duration) {
	reads := p.answers[controllerProbe]
	for i, read := range slices.Backward(reads) {
		if read.asked == sent {
			p.answers[controllerProbe] = slices.Delete(reads, i, i+1)
			return
		}
	}
	p.samples[sent]++
}

// troubled reports whether any request of the daemon's could have failed or hung during s.
func (h *history) troubled(s span) bool {
	return h.internalPath.ever(s, differs(working)) || h.away.ever(s, differs(working)) || s.overlapsAny(h.hiccups)
}

// blinds reports whether a failure lasted for all the time that a probe has to try again.
func (h *history) blinds(a answer) bool {
	tries := span{a.asked, a.asked + h.timeout()}
	overcomes := func(m mode) bool { return m == slicesRefused || m.usable() && (m != notReady || !a.unready) }
	return a.retriable == nil || !a.retriable.ever(tries, overcomes) || !h.away.ever(tries, equals(working))
}

// shelfLife is how long an answer may be acted on: two rounds, or for healthy Leases until they could be silent.
// The limits are those that the list of checkers states for NoWriteOnAnOldVerdict.
func (h *history) shelfLife(probe string, verdict verdicts) time.Duration {
	// A look may be this overdue before its verdict is void. Silent Leases are also read this far apart.
	const margin = 3 * time.Second
	// The look that finds a controller silent may go on to search for the cause.
	const searchForCause = 15 * time.Second
	switch {
	case probe == kubeletsProbe && verdict == up:
		return h.threshold() + 2*h.timeout() + margin
	case probe == kubeletsProbe:
		return 2 * (margin + h.timeout())
	case probe == dbProbe:
		return interval + 2*h.timeout() + margin // it has no streak, and a look may begin with a check of the path
	case probe == controllerProbe && verdict == black:
		return interval + 2*h.timeout() + searchForCause + margin
	}
	return 2*(interval+h.timeout()) + margin
}

// supported returns the verdicts that a process could rightly hold at a time. It follows the documented rule: a verdict
// moves on an unbroken streak of answers, and ends with one that is blind. Those that have come back and do not bind
// yet may or may not have been taken in. With fresh, a verdict also ends when its last answer is too old.
func (h *history) supported(p *process, probe string, at time.Duration, fresh bool) verdicts {
	needed := map[verdicts]int{}
	if probe == outsideProbe || probe == renewalProbe {
		needed[black], needed[up] = h.Failures, h.Successes
	}
	var (
		possible, verdict, last = unknown, unknown, unknown
		streak                  int
	)
	awake := p.awakeUntil(at)
	for _, a := range p.answers[probe] {
		if a.at > at || a.shows == unknown && !h.blinds(a) {
			continue
		}
		if streak++; a.shows != last {
			streak = 1
		}
		if last = a.shows; streak >= needed[last] {
			verdict = last
		}
		if a.binds < awake {
			possible = 0
		}
		for _, v := range []verdicts{up, black, unknown} {
			if !fresh || at-a.at <= h.shelfLife(probe, v) {
				possible |= verdict & v
			}
		}
	}
	return possible
}

// grounds returns what the writer could rightly take a dependent's probes to say: Black if any does, Up if all do.
func (h *history) grounds(w *write, fresh bool) (isBlack, isUp bool) {
	says := func(v verdicts) func(string) bool {
		return func(probe string) bool { return h.supported(w.process, probe, w.sent, fresh)&v != 0 }
	}
	probes := h.dependsOn(w.dependent)
	return slices.ContainsFunc(probes, says(black)), !slices.ContainsFunc(probes, func(probe string) bool { return !says(up)(probe) })
}
