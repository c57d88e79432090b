// Package findings turns what the probes saw into causes: one finding for each, with what follows from it, worst first.
// It does no I/O and keeps nothing, so every view of one report agrees.
//
// Each broken subject becomes a vertex (causes.go). graph.go lists what needs what, proofs.go what the cluster must show
// before such an edge counts, and link.go gives each vertex its cause. Those that have none are the findings.
package findings

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

// A Finding is one cause, or one of its effects.
type Finding struct {
	// ID stays the same for as long as the subject is broken, in whatever way.
	ID string `json:"id"`
	// State is the worst of its own and its effects', except that a hold is meant to have them.
	State   model.State `json:"state"`
	Reason  string      `json:"reason"`
	Subject string      `json:"subject"`
	Summary string      `json:"summary"`
	// Probe saw it, and is of that Kind. A hold or a bypass has neither.
	Probe string    `json:"probe,omitempty"`
	Kind  string    `json:"kind,omitempty"`
	Since time.Time `json:"since,omitzero"`

	Consequence string   `json:"consequence,omitempty"`
	Blocks      []string `json:"blocks,omitempty"`
	Culprits    []string `json:"culprits,omitempty"`
	Evidence    []string `json:"evidence,omitempty"`

	// These are commands, quoted for a POSIX shell.
	Look   string `json:"look,omitempty"`
	Repair string `json:"repair,omitempty"`
	Undo   string `json:"undo,omitempty"`

	Effects []Finding `json:"effects,omitempty"`
}

// All yields the finding and all that follows from it.
func (f Finding) All() iter.Seq[Finding] {
	return func(yield func(Finding) bool) {
		for queue := []Finding{f}; len(queue) > 0 && yield(queue[0]); {
			queue = append(queue[1:], queue[0].Effects...)
		}
	}
}

// NewEffects returns the effects that are news to a reader. What a second probe says of the same kubelets is not, so that
// finding is replaced by its own effects.
func (f Finding) NewEffects() (effects []Finding) {
	for _, effect := range f.Effects {
		if f.Kind == kindNodeLeases && effect.Kind == kindNodeLeases && effect.Reason == f.Reason {
			effects = append(effects, effect.NewEffects()...)
		} else {
			effects = append(effects, effect)
		}
	}
	return effects
}

// Chain returns the summaries from f down its longest line of effects.
func (f Finding) Chain() []string {
	var longest []string
	for _, effect := range f.NewEffects() {
		if chain := effect.Chain(); len(chain) > len(longest) {
			longest = chain
		}
	}
	return append([]string{f.Summary}, longest...)
}

// Story tells the finding from its cause to its furthest effect.
func (f Finding) Story() string { return strings.Join(f.Chain(), " → ") }

// An Observation is where one probe stands.
type Observation struct {
	Probe, Kind string
	// Management is set if it looks at the management cluster.
	Management bool
	// Access replaces the Input's for a probe that takes another way: the external path, or the management cluster.
	Access Access
	Since  time.Time
	verdict.Result
}

// A Hold is one of ours that is in force.
type Hold struct {
	// Name is what the held thing is called, and Subject says in full what it is.
	Name, Subject string
	Message       string
	Since         time.Time
	// DependsOn names the probes that it is held for, if that is known.
	DependsOn []string
	// Controller names the leader Lease that the held thing renews, if that is known.
	Controller string
}

// Input is all that is known of one target.
type Input struct {
	Observations []Observation
	Holds        []Hold
	// Bypasses are those in force, whoever made them.
	Bypasses []evidence.Fault
	// Hosts are the control-plane Nodes, if they are known.
	Hosts []model.ControlPlaneHost
	// Paused is set while nobody expects the probes to see.
	Paused bool
	// Access makes a command go to this cluster.
	Access Access
}

// Diagnose returns one finding for each root cause, worst first. It is never nil.
func Diagnose(in Input) []Finding {
	working := seenWorking(in.Observations)
	vertices := gather(in, working)
	roots := link(vertices, working)
	if network, found := sharedNetwork(roots, working); found {
		roots = link(append(vertices, network), working)
	}
	found := render(slices.DeleteFunc(roots, (*vertex).isTransient), in)
	if !in.Paused {
		found = append(found, unknowns(in.Observations)...)
	}
	slices.SortStableFunc(found, func(a, b Finding) int { return cmp.Compare(urgency(b.State), urgency(a.State)) })
	return found[:min(len(found), mostFindings)]
}

// mostFindings bounds the series and alerts that one cluster can cause.
const mostFindings = 50

// urgency follows the exit codes of check, where a named fault counts for more than a gap.
func urgency(s model.State) int {
	return slices.Index([]model.State{model.Up, model.Unknown, model.Degraded, model.Black}, s)
}

// render ranks vertices by harm, and turns them into findings.
func render(vertices []*vertex, in Input) []Finding {
	slices.SortFunc(vertices, func(a, b *vertex) int {
		return cmp.Or(
			cmp.Compare(b.worstState(), a.worstState()),
			cmp.Compare(b.harm(), a.harm()),
			cmp.Compare(len(b.Blocks), len(a.Blocks)),
			cmp.Compare(a.id(), b.id()))
	})
	found := make([]Finding, 0, len(vertices))
	for _, v := range vertices {
		usual := adviceFor(v.Subject)
		f := Finding{
			ID: v.id(), State: v.worstState(), Reason: v.Reason, Subject: v.Subject.String(), Summary: oneLine(v.Summary),
			Probe: v.seenBy.Probe, Kind: v.seenBy.Kind, Since: v.Since,
			Consequence: cmp.Or(v.Consequence, usual.consequence), Blocks: v.Blocks, Evidence: v.Details,
		}
		f.Culprits = pathsOf(v.Parts)
		look, access := v.Look, in.Access
		if look == nil {
			look = usual.look
		}
		if v.seenBy.Management || !v.seenBy.Access.IsZero() {
			access = v.seenBy.Access
		}
		repair, undo := v.remedy()
		f.Look, f.Repair, f.Undo = access.quoteLook(look), access.Quote(repair), access.Quote(undo)
		if len(v.effects) > 0 {
			f.Effects = render(v.effects, in)
		}
		for _, effect := range f.Effects {
			f.Blocks = evidence.Union(f.Blocks, effect.Blocks...)
		}
		found = append(found, f)
	}
	return found
}

// pathsOf returns the subjects' paths without repeats: a Service and a Deployment may have the same path.
func pathsOf(subjects []evidence.Subject) []string {
	paths := make([]string, len(subjects))
	for i, subject := range subjects {
		paths[i] = subject.Path()
	}
	return evidence.Union(nil, paths...)
}

// unknowns returns a finding for each reason that keeps probes from seeing, and for each probe that sees only in part.
func unknowns(observations []Observation) (found []Finding) {
	outageNamed := slices.ContainsFunc(observations, func(o Observation) bool { return o.Kind == kindAPIServer && o.State == model.Black })
	for _, o := range observations {
		id, unseen := "untried/"+o.Probe, o.Evidence.Unseen
		if unseen == nil && o.State == model.Unknown {
			id, unseen = "unknown/"+o.Reason, &evidence.Unseen{Reason: o.Reason, Message: o.Message}
		}
		if unseen == nil || o.Evidence.PathDown && outageNamed {
			continue
		}
		i := slices.IndexFunc(found, func(f Finding) bool { return f.ID == id })
		if i < 0 {
			i, found = len(found), append(found, Finding{
				ID: id, Reason: unseen.Reason, Summary: oneLine(unseen.Message), Probe: o.Probe, Kind: o.Kind, Since: o.Since,
				Subject: evidence.Subject{Kind: evidence.Probe, Name: o.Probe}.String(),
			})
		} else {
			found[i].Subject += ", " + o.Probe
		}
		found[i].Evidence = evidence.Union(found[i].Evidence, unseen.Message)
	}
	return found
}
