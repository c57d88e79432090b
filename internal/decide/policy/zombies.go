package policy

import (
	"cmp"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
)

// ForeignPatience is how long we must have seen Up before we remove what another instance made.
// That instance may be looking through another apiserver, and be right.
const ForeignPatience = 5 * time.Minute

// BlindMarkLife is how long marks outlast our sight of their cause. After that nobody vouches for what they say.
const BlindMarkLife = time.Hour

const (
	// blackRounds is how many probe intervals pass between looks for new objects to mark.
	blackRounds = 6
	// quietSweep is how often a healthy cluster is searched for marks that another instance left.
	quietSweep = 30 * time.Minute
)

// MarkSituation is what the probes mean for a target's zombie marks.
type MarkSituation struct {
	// State is Black, Up or Unknown.
	State model.State
	// WasBlack is set if it came from Black.
	WasBlack bool
	Bar      model.Bar

	// since is when it became Up or Unknown. It is zero before the first verdicts.
	since time.Time
	// silence says who has been silent since when, and cause why, if that is known.
	silence, cause string
}

// Next returns the situation that the verdicts give.
func (s MarkSituation) Next(spec config.Target, verdicts []verdict.Verdict, bar model.Bar, now time.Time) MarkSituation {
	var silent []string
	working := true
	for _, name := range spec.Zombies.DependsOn {
		found := verdict.Named(verdicts, name)
		working = working && found.State.Working()
		if found.State == model.Black {
			silent = append(silent, describeSilence(spec, found))
		}
	}
	switch {
	case len(silent) > 0:
		next := MarkSituation{State: model.Black, silence: strings.Join(silent, "; "), cause: likelyCause(spec, verdicts), Bar: bar}
		if s.State == model.Black {
			// Messages carry durations and ports. If each new wording were a change, no pass would ever finish.
			next.silence, next.cause = s.silence, cmp.Or(s.cause, next.cause)
		}
		return next
	case working:
		return s.enter(model.Up, now)
	}
	return s.enter(model.Unknown, now)
}

func (s MarkSituation) enter(state model.State, now time.Time) MarkSituation {
	if s.State == state && !s.since.IsZero() {
		return s
	}
	return MarkSituation{State: state, since: now, WasBlack: s.State == model.Black}
}

// Markable is how one object stands that can be marked.
type Markable struct {
	Marked, HasCause bool
	// Owner is the instance that made the mark. It is empty if there is none, or the mark is not Blackwatch's.
	Owner string
	// OffUntil is set by `release`. One such record keeps marks off all of a target's objects.
	OffUntil time.Time
}

func (o Markable) isMarkedBy(instance string) bool { return o.Marked && o.Owner == instance }

// An Edit is what becomes of one stored record: a zombie mark, or what a `release` leaves to keep a remedy off.
type Edit int

// The edits.
const (
	NoEdit Edit = iota
	Write
	Remove
)

// A MarkStep is the write that one object needs. The zero value is none.
type MarkStep struct {
	// Mark is written with Message, and the record of a `release` with OffUntil.
	Mark, KeepOff Edit
	Message       string
	OffUntil      time.Time
}

// Step returns the write that an object needs. keptOff is set while a `release` keeps marks away.
func (s MarkSituation) Step(o Markable, instance string, keptOff bool, now time.Time) MarkStep {
	step := MarkStep{Mark: s.editOfMark(o, instance, keptOff, now)}
	if step.Mark == Write {
		step.Message = s.Message()
	}
	if Reached(o.OffUntil, now) {
		step.KeepOff = Remove
	}
	return step
}

// editOfMark goes by the first row that is true.
func (s MarkSituation) editOfMark(o Markable, instance string, keptOff bool, now time.Time) Edit {
	var (
		blind, up      = s.State == model.Unknown, s.State == model.Up
		byAnyInstance  = o.Owner != ""
		byThisInstance = o.isMarkedBy(instance)
		lasted         = now.Sub(s.since)
		causeIsFound   = byThisInstance && !o.HasCause && s.cause != ""
	)
	switch {
	case blind && byAnyInstance && lasted >= BlindMarkLife:
		return Remove
	case blind:
		return NoEdit
	case byThisInstance && (keptOff || up), byAnyInstance && up && lasted >= ForeignPatience:
		return Remove
	case up, keptOff, s.Bar.Applies():
		return NoEdit
	case !o.Marked, causeIsFound:
		return Write
	}
	return NoEdit
}

// Released returns the write that `release` makes. It keeps marks off until the given time, or with zero leaves no record.
// evenIfUnmarked is set for one object, if the record is wanted although nothing is marked.
func (o Markable) Released(until time.Time, evenIfUnmarked bool) (step MarkStep) {
	if o.Owner != "" {
		step.Mark = Remove
	}
	switch {
	case o.OffUntil.Equal(until):
	case until.IsZero():
		step.KeepOff = Remove
	case o.Owner != "", !o.OffUntil.IsZero(), evenIfUnmarked:
		step.KeepOff, step.OffUntil = Write, until
	}
	return step
}

// Unclaimed returns the write for an object that an instance's config no longer covers. The marks of others stay.
func (o Markable) Unclaimed(instance string) MarkStep {
	if o.isMarkedBy(instance) {
		return MarkStep{Mark: Remove}
	}
	return MarkStep{}
}

// BlindFor returns for how much longer no object is written to, since the cause is out of sight. That may be negative.
func (s MarkSituation) BlindFor(now time.Time) time.Duration {
	if s.State != model.Unknown {
		return 0
	}
	return BlindMarkLife - now.Sub(cmp.Or(s.since, now))
}

// A MarkPass is the outcome of going through the objects once.
type MarkPass struct {
	Began time.Time
	// Unfinished is set when there is more to do after another list.
	Unfinished, Failed, MarksRemain bool
}

// NextPass returns how long the objects may be left alone after a pass. interval is that of the quickest probe.
func (s MarkSituation) NextPass(last MarkPass, interval time.Duration, now time.Time) time.Duration {
	lasted := last.Began.Sub(s.since)
	// A mark that an earlier process sent may land just after our first list.
	markMayStillLand := lasted < blackRounds*interval
	switch {
	case last.Unfinished:
		return time.Second
	case s.State == model.Unknown && !last.Failed:
		// Another instance may see Black and mark again. It is not fought more often than this.
		return BlindMarkLife
	case s.State == model.Up && last.Failed && last.MarksRemain:
		return interval
	case s.State == model.Black, last.Failed, markMayStillLand:
		return blackRounds * interval
	case lasted < ForeignPatience:
		return s.since.Add(ForeignPatience).Sub(now)
	}
	return quietSweep
}
