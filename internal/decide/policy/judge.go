package policy

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// A Cause is the rule by which the nodes were judged.
type Cause int

// The causes.
const (
	Renewing        Cause = iota // Up
	TooFew                       // Up, or Degraded if those few are silent
	NoneSelected                 // Degraded
	PartlySilent                 // Degraded: a fifth of the nodes, or a zone
	Rejoining                    // Degraded: it would be Black, but for the signing requests
	NoSignOfLife                 // Degraded: it would be Black, had the nodes answered
	CutOff                       // Black
	AwaitingRenewal              // Unknown
	AwaitingReady                // Unknown
	Unasked                      // Unknown: it is Black if the nodes answer, but they could not be asked
	LeasesMissing                // Unknown

	// These need no list of the nodes.
	AllLeasesRenewed // Up
	LeasesUnread     // Unknown
	NodesUnread      // Unknown
)

// A Judgement is the verdict on the nodes at one read of their Leases. Its lists are sorted.
type Judgement struct {
	State model.State
	Cause Cause
	// Tally is that of the Group which decided, or of all the nodes if that is empty.
	Tally Tally
	Group string

	// Nodes is how many count. Of those, Overdue ones have missed a renewal, and Stale ones are past the threshold.
	Nodes          int
	Overdue, Stale []string
	// Zones have only stale nodes.
	Zones []string
	// Applying nodes are overdue or new, and are asking for a certificate. Unready ones are what a release waits for.
	Applying, Unready []string
	// These do not count.
	Departing, Dead, Leaseless []string

	// Ask are the nodes worth asking, and Answers what those behind the verdict have said.
	Ask     []Node
	Answers Answers
	// Alarm is since when enough nodes have been overdue for a hold, whatever excuses them. It is zero if they are not.
	Alarm time.Time
	// LookAt is when the verdict can next get worse.
	LookAt time.Time
}

// judge applies every rule about nodes to the latest census, and to the Leases as they were read at now.
func (q *Quorum) judge(ages map[string]leaseage.Age, now time.Time) Judgement {
	j := Judgement{LookAt: now.Add(q.Threshold())}
	counted := q.sort(&j, ages, now)
	whole := q.count(counted, now)
	for name := range q.requests {
		switch _, leased := ages[name]; {
		case leased && q.nodes[name].Name == "":
			delete(q.requests, name) // it is not selected, and must not pass for a new machine once its Lease is gone
		// A machine that is joining in the place of a dead one counts as if it had been let in.
		case !leased && whole.State == model.Black && q.applying(name, whole.Crossing.Renewed, now):
			j.Applying = append(j.Applying, name)
		}
	}
	slices.Sort(j.Applying)

	groups := q.groups(counted)
	groups[""] = counted
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		q.judgeGroup(&j, name, groups[name], now)
	}
	q.judgePartialOutage(&j, counted, now)

	switch {
	case j.State == model.Black || j.State == model.Unknown:
		q.unsettle(now)
	case len(q.nodes) == 0 && q.Selective:
		j.State, j.Cause = model.Degraded, NoneSelected
	case len(j.Leaseless) > 0 && (j.Nodes == 0 || whole.TooFew && j.Nodes+len(j.Leaseless) >= q.MinNodes):
		j.State, j.Cause = model.Unknown, LeasesMissing
	// Nodes that are dead, or wait for their signer, get no better by our waiting.
	case q.recovering(now) && len(j.Unready) > 0 && j.Cause != Rejoining && j.Cause != NoSignOfLife:
		j.State, j.Cause = model.Unknown, AwaitingReady
	}
	return j
}

// sort fills in the lists of nodes, and returns the ages of those that count.
func (q *Quorum) sort(j *Judgement, ages map[string]leaseage.Age, now time.Time) map[string]leaseage.Age {
	counted := make(map[string]leaseage.Age, len(q.nodes))
	for _, name := range slices.Sorted(maps.Keys(q.nodes)) {
		n := q.nodes[name]
		age, leased := ages[name]
		switch q.eligibilityOf(n, age, leased, now) {
		case departing:
			j.Departing = append(j.Departing, name)
		case dead:
			j.Dead = append(j.Dead, name)
		case leaseless:
			j.Leaseless = append(j.Leaseless, name)
		case counts:
			counted[name] = age
			overdue := q.overdue(age, now)
			if overdue {
				j.Overdue = append(j.Overdue, name)
			}
			if age.Stale(now) {
				j.Stale = append(j.Stale, name)
			}
			if overdue && q.applying(name, age.Renewed, now) {
				j.Applying = append(j.Applying, name)
			}
			if overdue || !n.Ready {
				j.Unready = append(j.Unready, name)
			}
		}
	}
	j.Nodes = len(counted)
	return counted
}

// groups leaves out the nodes that are in none.
func (q *Quorum) groups(ages map[string]leaseage.Age) map[string]map[string]leaseage.Age {
	groups := map[string]map[string]leaseage.Age{}
	for name, age := range ages {
		key := q.nodes[name].Group
		if key == "" {
			continue
		}
		if groups[key] == nil {
			groups[key] = map[string]leaseage.Age{}
		}
		groups[key][name] = age
	}
	return groups
}

// gravity orders the states by which of several groups speaks for all.
var gravity = map[model.State]int{model.Up: 0, model.Degraded: 1, model.Unknown: 2, model.Black: 3}

// judgeGroup must be called for all the nodes, whose name is empty, before any other group.
func (q *Quorum) judgeGroup(j *Judgement, name string, ages map[string]leaseage.Age, now time.Time) {
	plain := q.count(ages, now)
	alarming := !plain.TooFew && q.overdue(plain.Crossing, now)
	if alarm := plain.Crossing.Renewed.Add(q.overdueAfter()); alarming && alarm.After(j.Alarm) {
		j.Alarm = alarm
	}

	tally := plain
	if len(j.Applying) > 0 {
		ages = maps.Clone(ages)
		for _, node := range j.Applying {
			// A new machine's group is not known yet.
			if _, member := ages[node]; member || name == "" || q.nodes[node].Name == "" {
				ages[node] = leaseage.Age{Standing: leaseage.Alive, Renewed: now, SilentAt: now.Add(q.Threshold()), LookAt: now.Add(q.Threshold() / 2)}
			}
		}
		tally = q.count(ages, now)
	}
	if !tally.TooFew && tally.State != model.Black {
		j.lookBy(tally.Crossing.LookAt)
	}
	var overdue []string
	for node, age := range ages {
		if q.overdue(age, now) {
			overdue = append(overdue, node)
		}
	}
	slices.Sort(overdue)
	if name == "" || alarming {
		j.Ask = q.sample(j.Ask, overdue)
	}

	answers := q.answers(overdue, ages)
	state, cause := model.Up, Renewing
	switch unproven := q.RequireAlive && !answers.MostlyAlive(); {
	case tally.TooFew:
		cause = TooFew
	case tally.State == model.Black && unproven && answers.Asked == 0:
		state, cause = model.Unknown, Unasked
	case tally.State == model.Black && unproven:
		state, cause = model.Degraded, NoSignOfLife
	case tally.State == model.Black:
		state, cause = model.Black, CutOff
	case tally.State == model.Unknown:
		state, cause = model.Unknown, AwaitingRenewal
	case plain.State != model.Up:
		state, cause = model.Degraded, Rejoining
	}
	if name == "" || gravity[state] > gravity[j.State] {
		j.State, j.Cause, j.Tally, j.Group, j.Answers = state, cause, tally, name, answers
	}
}

// judgePartialOutage needs no benefit of the doubt, since nothing is done about Degraded.
func (q *Quorum) judgePartialOutage(j *Judgement, counted map[string]leaseage.Age, now time.Time) {
	if len(counted) == 0 {
		return
	}
	staleAts, zoneStaleAt := make([]time.Time, 0, len(counted)), map[string]time.Time{}
	for name, age := range counted {
		staleAts = append(staleAts, age.StaleAt)
		if zone := q.nodes[name].Zone; zone != "" && age.StaleAt.After(zoneStaleAt[zone]) {
			zoneStaleAt[zone] = age.StaleAt
		}
	}
	slices.SortFunc(staleAts, time.Time.Compare)
	due := []time.Time{staleAts[(len(counted)-1)/5]}
	for zone, at := range zoneStaleAt {
		if due = append(due, at); !now.Before(at) {
			j.Zones = append(j.Zones, zone)
		}
	}
	slices.Sort(j.Zones)
	for _, at := range due {
		switch stale := !now.Before(at); {
		case stale && j.State == model.Up:
			j.State, j.Cause = model.Degraded, cmp.Or(j.Cause, PartlySilent)
		// Just before a hold, a look for the sake of Degraded would only be in the way of a fleet's holds.
		case !stale && j.Alarm.IsZero():
			j.lookBy(at)
		}
	}
}

func (j *Judgement) lookBy(at time.Time) {
	if at.Before(j.LookAt) {
		j.LookAt = at
	}
}

// unsettle says that the nodes may have been marked NotReady up to now.
func (q *Quorum) unsettle(now time.Time) { q.unsettledAt = now }

// settle says that a list made since then showed every node Ready.
func (q *Quorum) settle() { q.unsettledAt = time.Time{} }

// recovering reports whether a release still waits for the nodes to be Ready.
func (q *Quorum) recovering(now time.Time) bool { return now.Before(q.unsettledAt.Add(q.WaitForReady)) }
