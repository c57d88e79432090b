// Package journal takes every change of a target's verdicts, intents and dependents, and every action.
// It records changes, never ticks, and does no I/O that could make its caller wait.
package journal

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/verdict"
	"github.com/blackwatch-dev/blackwatch/internal/show/history"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

const keptActions = 20

// A Journal is safe for concurrent use.
type Journal struct {
	// Log must not block.
	Log *logrus.Entry
	// History is told too, with the faults that Probes show whenever one turns Black or gets worse.
	History *history.Log
	Target  string
	Probes  func() []report.Probe
	// Controllers has every dependent, with the leader Lease that it renews where that is known.
	Controllers map[string]string

	mu                                  sync.Mutex
	probes, intents, dependents, pauses loop.Once
	// holds has the dependents that were last seen held, and whether this instance has since released them.
	holds map[string]bool
	// mostSilent has the greatest share of silent nodes that each Black probe has seen, and mostKept the most kept nodes.
	mostSilent map[string]float64
	mostKept   int
	// earlyRenewals are the actions that kept nodes while no incident was open. One opens only when a list of Leases
	// shows a kept node, and they are added to it then.
	earlyRenewals []history.Entry
	// sawNodes is set once the kept nodes have been counted.
	sawNodes, standingBy bool
	// installation is the latest view of the peers and hosts, and lostHosts what was last recorded of the latter.
	installation model.Installation
	lostHosts    loop.Once

	actions []model.Action
	counts  []report.ActionCount
}

// Inputs takes the verdicts and the rest of what the policy decides by.
func (j *Journal) Inputs(verdicts []verdict.Verdict, in policy.Inputs) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for i, v := range verdicts {
		// One node that is not ready for weeks must not be an incident, which would swallow every outage in that time.
		if v.Tolerated {
			v.State = probe.Degraded
		}
		gist := v.State.String() + v.Reason
		if in.Verdicts[i].Probe.NodeLeases == nil { // silent nodes come and go one by one
			gist += strings.Join(v.Culprits, ",")
		}
		changed := v.Seen && j.probes.News(v.Name, gist)
		if changed {
			j.Log.WithFields(logrus.Fields{"probe": v.Name, "state": v.State.String(), "reason": v.Reason}).Log(level(v.State != probe.Up), v.Message)
		}
		if spread := j.hasSpread(v); changed || spread {
			j.recordProbe(v)
		}
		if v.Nodes != nil {
			j.recordKeptNodes(v)
		}
	}
	j.standingBy = !in.Leading
	const over = "the maintenance window has ended"
	if in.Maintenance && j.pauses.News("", policy.InMaintenance) {
		j.Log.Info(policy.InMaintenance)
	} else if !in.Maintenance && j.pauses.Said("") && j.pauses.News("", over) {
		j.Log.Info(over)
	}
}

func level(warn bool) logrus.Level {
	if warn {
		return logrus.WarnLevel
	}
	return logrus.InfoLevel
}

// Intent takes what the policy wants of a dependent, and logs a change together with its inputs at the debug level.
func (j *Journal) Intent(dependent string, intent model.Intent, in policy.Inputs) {
	if !j.Log.Logger.IsLevelEnabled(logrus.DebugLevel) {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.intents.News(dependent, intent.Want.String()+string(intent.AnyBar().Code)) {
		return
	}
	var verdicts []string
	for _, v := range in.Verdicts {
		verdicts = append(verdicts, fmt.Sprint(v.Probe.Name, "=", v.State))
	}
	j.Log.WithFields(logrus.Fields{
		"dependent": dependent, "want": intent.Want.String(), "cause": intent.Cause, "bar": intent.AnyBar().Why,
		"verdicts": strings.Join(verdicts, " "), "leading": in.Leading, "maintenance": in.Maintenance,
		"lifecycle": in.Lifecycle.Reason, "etcdFails": in.EtcdFails,
	}).Debug("the intent has changed")
}

// Dependent takes the state of a dependent that can be held.
func (j *Journal) Dependent(name string, status scaler.Status) {
	j.mu.Lock()
	defer j.mu.Unlock()
	first := !j.dependents.Said(name)
	if !j.dependents.News(name, string(status.State)) {
		return
	}
	if !first || status.State != scaler.Normal {
		j.Log.WithFields(logrus.Fields{"dependent": name, "state": string(status.State)}).Log(level(status.State == scaler.Failed), status.Message)
	}

	entry := history.Entry{Time: time.Now(), Kind: history.Dependent, Name: name, State: string(status.State), Message: status.Message}
	switch releasedHere, wasHeld := j.holds[name]; status.State {
	case scaler.Holding, scaler.Held:
		if j.holds == nil {
			j.holds = map[string]bool{}
		}
		entry.Effect, entry.Began, entry.Onset, j.holds[name] = history.Opens, status.HeldSince, status.Onset, false
	case scaler.Releasing, scaler.Failed:
	default:
		entry.Effect = history.Clears
		// A standby leaves the release to the leader, and both are to tell the same story.
		if byLeader := wasHeld && j.standingBy && status.State == scaler.Normal && !status.StoppedByOwner; releasedHere || byLeader {
			entry.ReleasedBy = cmp.Or(status.ReleasedBy, "Blackwatch")
		} else if wasHeld {
			entry.ReleasedBy = cmp.Or(status.ReleasedBy, "someone else: another instance, or a person")
		}
		delete(j.holds, name)
	}
	j.History.Record(j.Target, entry)
}

// Action takes something that was done, tried or refused.
func (j *Journal) Action(a model.Action) {
	log := j.Log.WithFields(logrus.Fields{"dependent": a.Dependent, "action": a.Action, "outcome": string(a.Outcome)})
	if a.Outcome == model.Failed {
		log.Error(a.Message)
	} else {
		log.Warn(a.Message)
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	entry := history.Entry{Time: a.Time, Kind: history.Action, Name: a.Dependent, Action: a.Action, State: string(a.Outcome), Message: a.Message}
	// Kept nodes open an incident of their own. Their first renewal is no aftermath of the one before.
	keepsNodes := a.Outcome == model.Done && a.Action == model.ActionKeepAlive
	if a.Outcome == model.Done && !keepsNodes || a.Outcome == model.DryRun {
		entry.Effect = history.Stands
	}
	if dropped := j.History.Record(j.Target, entry); dropped && keepsNodes {
		j.earlyRenewals = append(j.earlyRenewals[max(len(j.earlyRenewals)-keptActions, 0):], entry)
	}
	if _, held := j.holds[a.Dependent]; held && a.Action == scaler.ActionRelease && a.Outcome == model.Done {
		j.holds[a.Dependent] = true
	}
	j.actions = slices.Insert(j.actions[:min(len(j.actions), keptActions-1)], 0, a)
	i := slices.IndexFunc(j.counts, func(c report.ActionCount) bool { return c.Action == a.Action && c.Outcome == a.Outcome })
	if i < 0 {
		i, j.counts = len(j.counts), append(j.counts, report.ActionCount{Action: a.Action, Outcome: a.Outcome})
	}
	j.counts[i].Count++
}

// Actions returns the latest actions, newest first, and the counts of all.
func (j *Journal) Actions() ([]model.Action, []report.ActionCount) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.actions), slices.Clone(j.counts)
}
