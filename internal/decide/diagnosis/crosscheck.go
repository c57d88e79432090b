// Package diagnosis says what is broken. It judges what observe/diagnose and observe/controlhost have read beside a
// probe's own request, and the nodes' clocks. It returns faults; package findings then says which cause the others.
package diagnosis

import (
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

// A CrossCheckLook is what was read to learn whether the apiservers agree, and whether pods can use them.
type CrossCheckLook struct {
	Replicas []Replica
	// TwoPaths is set if the external path was read too, and OneCredential if we showed the same on both.
	TwoPaths, OneCredential bool
	// Service is zero if there are two paths.
	Service KubernetesService
	// MissingGrants are those for want of which something was not read.
	MissingGrants []string
}

// A CrossCheck is the outcome of a look. The zero value has found nothing.
type CrossCheck struct {
	faults          []evidence.Fault
	warnings, notes []string
	// hadEndpoints is set once the kubernetes Service has been seen with an EndpointSlice.
	hadEndpoints bool
}

// Judge rules on a look, given the outcome of the one before.
func (look CrossCheckLook) Judge(before CrossCheck, now time.Time) CrossCheck {
	found := CrossCheck{hadEndpoints: before.hadEndpoints || look.Service.Slices > 0}
	found.compareReplicas(look.Replicas, look.OneCredential)
	found.judgeEndpoints(look.Service, look.Replicas)
	found.judgeTrust(look.Service.Trust, look.Replicas, now)

	// Each path's own probe speaks of its grants. Only someone who has named two paths has asked for a comparison.
	switch grants := strings.Join(look.MissingGrants, ", "); {
	case grants == "":
	case look.TwoPaths:
		found.warnings = append(found.warnings, "the two paths were not fully compared: grant "+grants)
	default:
		found.notes = append(found.notes, "the apiservers were not fully cross-checked: grant "+grants)
	}
	return found
}

// Confirm rules on a second look, and keeps only the faults whose subject the first found broken too.
func (look CrossCheckLook) Confirm(first CrossCheck, now time.Time) CrossCheck {
	found := look.Judge(first, now)
	found.faults = slices.DeleteFunc(found.faults, func(f evidence.Fault) bool {
		return !slices.ContainsFunc(first.faults, func(earlier evidence.Fault) bool { return earlier.Subject == f.Subject })
	})
	return found
}

// HasFaults reports whether more was found than warnings and notes.
func (found *CrossCheck) HasFaults() bool { return len(found.faults) > 0 }

// AddTo adds what was found to a newer result of the path's own probe, which either works or was rejected.
// Holds go by that result, so the most that a fault does to its state is to make Up Degraded.
func (found *CrossCheck) AddTo(result verdict.Result) verdict.Result {
	result.Warnings = slices.Concat(result.Warnings, found.warnings)
	result.Evidence.Notes = slices.Concat(result.Evidence.Notes, found.notes)

	// A result that works contradicts a rejection, and a rejection is explained by nothing else.
	isRejected := !result.State.Working()
	faults := slices.DeleteFunc(slices.Clone(found.faults), func(f evidence.Fault) bool {
		explainsRejection := f.Reason == model.ReasonCredentialsDiffer
		return explainsRejection != isRejected
	})
	if len(faults) == 0 {
		return result
	}
	result.Evidence.Faults = slices.Concat(result.Evidence.Faults, faults)
	// A Degraded result has a fault of its own to tell of.
	if result.State != model.Degraded {
		result.Reason, result.Message = faults[0].Reason, faults[0].Summary
	}
	if result.State == model.Up {
		result.State = model.Degraded
	}
	return result
}
