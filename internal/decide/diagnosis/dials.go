package diagnosis

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/expiry"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

// SlowDial is longer than an apiserver that is well takes to answer on a new connection.
const SlowDial = time.Second

// A Dial is one request for /readyz on a connection of its own.
type Dial struct {
	verdict.Result
	// Address is zero if the choice was left to the dialler.
	Address netip.Addr
	// Confirms is set in the last wave, which is sent once some dials have worked and others not.
	Confirms bool
	Took     time.Duration
	// TimedOut is set if it ended only because the look did.
	TimedOut bool
}

// failed counts a refusal of our credential too: beside a dial that works, that is the fault of one apiserver.
func (d Dial) failed() bool { return d.State == model.Black || d.Reason == model.ReasonUnauthorized }

// Dials are those of one look at a path that may lead to several apiservers.
type Dials []Dial

// Any reports whether one of them is in a state.
func (dials Dials) Any(state model.State) bool { return len(dials.in(state)) > 0 }

// AnyFailed reports whether one is Black, or was refused our credential.
func (dials Dials) AnyFailed() bool { return slices.ContainsFunc(dials, Dial.failed) }

func (dials Dials) in(state model.State) Dials {
	return slices.DeleteFunc(slices.Clone(dials), func(d Dial) bool { return d.State != state })
}

// Latency is that of the slowest that worked.
func (dials Dials) Latency() (slowest time.Duration) {
	for _, d := range dials.in(model.Up) {
		slowest = max(slowest, d.Took)
	}
	return slowest
}

// Overloaded reports whether even a dial that worked was slow. One that hangs then says nothing of any single
// apiserver, and more dials would only add to the load.
func (dials Dials) Overloaded() bool { return dials.Latency() > SlowDial }

// Judge is Black only if no dial worked.
func (dials Dials) Judge(now time.Time) (result verdict.Result) {
	// A dial that was begun too late to be sent says nothing against those that were.
	if sent := slices.DeleteFunc(slices.Clone(dials), func(d Dial) bool { return d.Reason == model.ReasonNoTimeLeft }); len(sent) > 0 {
		dials = sent
	}
	switch {
	case dials.Any(model.Up):
		result = dials.judgeWorkingPath()
	case dials.Any(model.Unknown):
		result = dials.in(model.Unknown)[0].Result
	default:
		// An apiserver that says what is wrong knows more than one that is silent.
		result = slices.MaxFunc(dials.in(model.Black), func(a, b Dial) int { return len(a.Culprits) - len(b.Culprits) }).Result
	}

	var certificates []evidence.Certificate
	for _, d := range dials {
		certificates = append(certificates, d.Evidence.Certificates...)
	}
	result.Evidence.Certificates = expiry.FirstOfEachRole(certificates)
	result.Warnings = expiry.Warnings(result.Evidence.Certificates, now)
	return result
}

func (dials Dials) judgeWorkingPath() verdict.Result {
	faults := dials.partialFaults()
	if len(faults) == 0 {
		return dials.in(model.Up)[0].Result
	}
	result := verdict.Result{State: model.Degraded, Reason: faults[0].Reason, Message: faults[0].Summary + ": " + faults[0].Details[0]}
	result.Evidence.Faults = faults
	for _, f := range faults {
		result.Culprits = append(result.Culprits, strings.Fields(f.Subject.Name)...)
	}
	return result
}

// A tally is how the last wave went at one address.
type tally struct {
	dials, failed int
	lastFailure   string
}

func (dials Dials) tallyLastWave() map[netip.Addr]tally {
	tallies, overloaded := map[netip.Addr]tally{}, dials.Overloaded()
	for _, d := range dials {
		if !d.Confirms {
			continue
		}
		t := tallies[d.Address]
		t.dials++
		if wasOnlyQueued := d.TimedOut && overloaded; d.failed() && !wasOnlyQueued {
			t.failed, t.lastFailure = t.failed+1, d.Message
		}
		tallies[d.Address] = t
	}
	return tallies
}

// partialFaults has one fault for each address at which the last wave failed, in whole or in part.
func (dials Dials) partialFaults() (faults []evidence.Fault) {
	tallies := dials.tallyLastWave()
	// If only the dialler's own choice works, this machine has IPv6 alone.
	namedAddressWorks := slices.ContainsFunc(dials.in(model.Up), func(d Dial) bool { return d.Address.IsValid() })
	for _, address := range slices.SortedFunc(maps.Keys(tallies), netip.Addr.Compare) {
		t := tallies[address]
		if t.failed == 0 || address.IsValid() && !namedAddressWorks {
			continue
		}
		fault := evidence.Fault{
			Subject: evidence.Subject{Kind: evidence.APIServer}, Reason: model.ReasonSomeConnectionsFail, Degraded: true,
			Summary:     fmt.Sprintf("%d of %d connections to the apiserver fail", t.failed, t.dials),
			Details:     []string{t.lastFailure},
			Consequence: "clients fail or hang at random, and kubelets that land there miss their renewals",
			Look:        evidence.Kubectl("get", "leases", "-n", "kube-system", "-l", policy.IdentityLabel, "-o", "yaml"),
		}
		if address.IsValid() {
			fault.Subject.Name, fault.Summary = address.String(), fault.Summary+" at its address "+address.String()
		}
		faults = append(faults, fault)
	}
	return faults
}
