package watchdog

import (
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/blackwatch-dev/blackwatch/internal/report"
	"github.com/blackwatch-dev/blackwatch/internal/verdict"
	"github.com/blackwatch-dev/blackwatch/probe"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

const keptActions = 20

// A journal logs a target's changes, never its ticks, and keeps its latest actions for the status.
type journal struct {
	log logrus.FieldLogger

	mu      sync.Mutex
	probes  map[string]string
	states  map[string]scaler.State
	actions []report.Action
	counts  []report.ActionCount
}

func newJournal(log logrus.FieldLogger) *journal {
	return &journal{log: log, probes: map[string]string{}, states: map[string]scaler.State{}}
}

func (j *journal) verdicts(verdicts []verdict.Verdict) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, v := range verdicts {
		gist := v.State.String() + v.Reason
		if v.Kind != "nodeLeases" { // silent nodes come and go one by one
			gist += strings.Join(v.Culprits, ",")
		}
		if !v.Seen || j.probes[v.Name] == gist {
			continue
		}
		j.probes[v.Name] = gist
		log := j.log.WithFields(logrus.Fields{"probe": v.Name, "state": v.State.String(), "reason": v.Reason})
		if v.State == probe.Up {
			log.Info(v.Message)
		} else {
			log.Warn(v.Message)
		}
	}
}

func (j *journal) dependent(name string, status scaler.Status) {
	j.mu.Lock()
	defer j.mu.Unlock()
	before, known := j.states[name]
	j.states[name] = status.State
	if before == status.State || !known && status.State == scaler.Normal {
		return
	}
	log := j.log.WithFields(logrus.Fields{"dependent": name, "state": string(status.State)})
	if status.State == scaler.Failed {
		log.Warn(status.Message)
	} else {
		log.Info(status.Message)
	}
}

func (j *journal) action(a report.Action) {
	log := j.log.WithFields(logrus.Fields{"dependent": a.Dependent, "action": a.Action, "outcome": string(a.Outcome)})
	if a.Outcome == report.Failed {
		log.Error(a.Message)
	} else {
		log.Warn(a.Message)
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	j.actions = slices.Insert(j.actions[:min(len(j.actions), keptActions-1)], 0, a)
	i := slices.IndexFunc(j.counts, func(c report.ActionCount) bool { return c.Action == a.Action && c.Outcome == a.Outcome })
	if i < 0 {
		i, j.counts = len(j.counts), append(j.counts, report.ActionCount{Action: a.Action, Outcome: a.Outcome})
	}
	j.counts[i].Count++
}

func (j *journal) report() ([]report.Action, []report.ActionCount) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.actions), slices.Clone(j.counts)
}
