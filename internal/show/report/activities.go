package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/findings"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// ReleaseWarning says what the command that stops Blackwatch does.
func (t rankedTarget) ReleaseWarning() string {
	const warning = "It undoes all this and keeps Blackwatch off for an hour, so pods may be evicted."
	if t.ReleasesOthers {
		return warning + " With the config refused, it also releases whatever else is held in the same place."
	}
	return warning
}

// An activity is one thing that Blackwatch is doing to a target, or has held back from.
type activity struct {
	// State is a word or two, and Subject what they are said of.
	State, Subject string
	// Since and Until are worded already. They, Note and Undo may be empty.
	Since, Until string
	Note         string
	// Undo is a command that ends just this.
	Undo string
}

// Activities returns what is in force, and then what else came of the present trouble.
func (t rankedTarget) Activities() []activity {
	return slices.Concat(t.keeping(), t.holding(), t.bypassing(), t.marking(), t.otherOutcomes())
}

// Idle says why there is no activity.
func (t rankedTarget) Idle() string {
	if len(t.Reasons()) > 0 {
		return "Nothing, and this target is not protected."
	}
	return "Nothing: no action is due for this so far."
}

func (t rankedTarget) keeping() (all []activity) {
	keep := t.KeepAlive
	if t.KeepsNodes() {
		names := Names(keep.Nodes)
		if len(keep.Nodes) < keep.Kept {
			named := keep.Nodes[:min(len(keep.Nodes), 3)]
			names = fmt.Sprintf("%s and %d more", Names(named), keep.Kept-len(named))
		}
		until := t.Until(keep.Until)
		if keep.Kept > 1 { // each has its own time, counted from its own silence
			until = "the first of them " + until
		}
		all = append(all, activity{
			State: "Kept Ready", Subject: evidence.Count(keep.Kept, "node"), Since: "silent " + t.Since(keep.Since), Until: until, Note: names,
		})
	}
	if keep != nil && keep.Failing {
		all = append(all, activity{State: "Failed", Subject: "keeping nodes Ready", Note: keep.Message})
	}
	return all
}

func (t rankedTarget) holding() (all []activity) {
	for _, d := range t.Dependents {
		a := activity{State: d.State, Subject: d.Name, Note: d.Message}
		if d.Held() {
			a.Since, a.Until = t.Since(d.HeldSince), t.Until(d.HeldUntil)
		}
		if causeSaysWhy := d.Is(scaler.Held) && t.Standing == standingBlack && d.Undone == 0; causeSaysWhy {
			a.Note = ""
		}
		if d.Held() || d.Is(scaler.Releasing) || d.Is(scaler.Failed) {
			all = append(all, a)
		} else if len(d.HeldOn) > 0 {
			all = append(all, activity{State: string(scaler.Held), Subject: d.Name + " on " + Names(d.HeldOn), Note: "It is not held on this host."})
		}
	}
	return all
}

func (t rankedTarget) bypassing() (all []activity) {
	for _, b := range t.Bypasses {
		switch {
		case b.Active:
			all = append(all, activity{
				State: "Bypassed", Subject: "webhook " + b.Webhook, Since: t.Since(b.Since), Until: t.Until(b.Until), Note: b.Message, Undo: t.undoOf(b),
			})
		case b.Message != "":
			all = append(all, activity{State: "Not bypassed", Subject: "webhook " + b.Webhook, Note: b.Message})
		}
	}
	return all
}

func (t rankedTarget) undoOf(b model.Bypass) string {
	subject := findings.FaultOfBypass(b).Subject.String()
	for _, root := range t.Findings {
		for f := range root.All() {
			if f.Subject == subject {
				return f.Undo
			}
		}
	}
	return ""
}

func (t rankedTarget) marking() []activity {
	if z := t.Zombies; z != nil && (z.Marked > 0 || z.Message != "") {
		return []activity{{State: "Marked", Subject: evidence.Count(z.Marked, "object") + " as zombies", Note: z.Message}}
	}
	return nil
}

// otherOutcomes returns each dependent's latest action in the present trouble, if nothing in force shows it: a restart,
// or what was withheld or only rehearsed.
func (t rankedTarget) otherOutcomes() (all []activity) {
	began := t.troubleBegan()
	seen := map[string]bool{}
	for _, a := range t.Actions {
		isLatest := !seen[a.Dependent]
		seen[a.Dependent] = true
		if !isLatest || began.IsZero() || a.Time.Before(began) {
			continue
		}
		outcome := activity{Subject: a.Action + " " + a.Dependent, Since: fmt.Sprintf("at %s (%s ago)", t.At(a.Time), t.Age(a.Time))}
		switch {
		case a.Outcome == model.DryRun:
			outcome.State, outcome.Subject = "Dry run", "would "+outcome.Subject
		case a.Outcome == model.Withheld && !t.isHeld(a.Dependent):
			outcome.State, outcome.Note = "Withheld", a.Message
		case a.Outcome == model.Done && a.Action == "restart":
			outcome.State, outcome.Subject = "Restarted", a.Dependent
		default:
			continue
		}
		all = append(all, outcome)
	}
	return all
}

func (t rankedTarget) isHeld(dependent string) bool {
	return slices.ContainsFunc(t.Dependents, func(d Dependent) bool { return d.Name == dependent && d.Held() })
}

// troubleBegan is zero if nothing is wrong.
func (t rankedTarget) troubleBegan() (began time.Time) {
	for _, c := range t.Causes() {
		for f := range c.All() {
			if !f.Since.IsZero() && (began.IsZero() || f.Since.Before(began)) {
				began = f.Since
			}
		}
	}
	return began
}

// InForce sums up in a few words what is held, kept or bypassed.
func (t rankedTarget) InForce() string {
	var parts []string
	if t.KeepsNodes() {
		parts = append(parts, evidence.Count(t.KeepAlive.Kept, "node")+" kept Ready")
	}
	if held := count(t.Dependents, Dependent.Held); held > 0 {
		parts = append(parts, fmt.Sprintf("%d held", held))
	}
	if bypassed := count(t.Bypasses, func(b model.Bypass) bool { return b.Active }); bypassed > 0 {
		parts = append(parts, fmt.Sprintf("%d bypassed", bypassed))
	}
	return strings.Join(parts, ", ")
}
