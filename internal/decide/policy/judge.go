package policy

import (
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
	PartlySilent                 // Degraded: a fifth of the nodes, a zone, or a dead node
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
	Nodes                    int
	Renewing, Overdue, Stale []string
	// Dead nodes are among those, but count toward no hold.
	Dead []string
	// Zones have only stale nodes.
	Zones []string
	// Applying nodes are asking for a certificate. They are overdue, or else Joining: they have no Lease yet.
	Applying, Joining []string
	// Unready nodes are what a release waits for.
	Unready []string
	// These do not count.
	Departing, LongDead, Leaseless []string

	// Answers are those of the nodes behind the verdict.
	Answers Answers
	// Nearest is the tally of the NearestGroup, in which the fewest further nodes need to fall silent for a hold.
	Nearest      Tally
	NearestGroup string
	// Alarm is since when enough nodes have been overdue for a hold, whatever excuses them. It is zero if they are not.
	Alarm time.Time
	// LookAt is when the verdict can next get worse, and HoldLookAt the next look that must be on time for a hold.
	LookAt, HoldLookAt time.Time
}

// judge applies every rule about nodes to the latest census, and to the Leases as they were read at now.
func (q *Quorum) judge(ages map[string]leaseage.Age, now time.Time) Judgement {
	j := Judgement{LookAt: now.Add(q.Threshold())}
	counted := q.classify(&j, ages, now)
	whole := q.count(counted, now)
	q.dropUnselectedRequests(ages)
	if whole.State == model.Black {
		j.Joining = q.joiningMachines(ages, whole.Crossing.Renewed, now)
		j.Applying = slices.Sorted(slices.Values(slices.Concat(j.Applying, j.Joining)))
	}

	all := q.countGroup(&j, counted, now)
	j.Nearest = all.cutOff
	j.adopt(q.judgeGroup(&j, all, now), "")
	groups := q.groups(counted)
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		group := q.countGroup(&j, groups[name], now)
		if !group.cutOff.TooFew && group.cutOff.shortfall() < j.Nearest.shortfall() {
			j.Nearest, j.NearestGroup = group.cutOff, name
		}
		if v := q.judgeGroup(&j, group, now); severity[v.state] > severity[j.State] {
			j.adopt(v, name)
		}
	}
	j.HoldLookAt = j.LookAt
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

// dropUnselectedRequests keeps a node that is not selected from passing for a new machine, once its Lease is gone.
func (q *Quorum) dropUnselectedRequests(ages map[string]leaseage.Age) {
	maps.DeleteFunc(q.requests, func(name string, _ SigningRequest) bool {
		_, leased := ages[name]
		_, selected := q.nodes[name]
		return leased && !selected
	})
}

// joiningMachines returns those that have asked to join since an outage began. Each counts as if it had been let in.
func (q *Quorum) joiningMachines(ages map[string]leaseage.Age, since, now time.Time) (joining []string) {
	for name := range q.requests {
		if _, leased := ages[name]; !leased && q.applying(name, since, now) {
			joining = append(joining, name)
		}
	}
	slices.Sort(joining)
	return joining
}

// classify fills in the lists of nodes, and returns the ages of those that count.
func (q *Quorum) classify(j *Judgement, ages map[string]leaseage.Age, now time.Time) map[string]leaseage.Age {
	counted := make(map[string]leaseage.Age, len(q.nodes))
	for _, name := range slices.Sorted(maps.Keys(q.nodes)) {
		n := q.nodes[name]
		age, leased := ages[name]
		switch q.eligibilityOf(n, age, leased, now) {
		case departing:
			j.Departing = append(j.Departing, name)
		case longDead:
			j.LongDead = append(j.LongDead, name)
		case leaseless:
			j.Leaseless = append(j.Leaseless, name)
		case counts:
			counted[name] = age
			overdue := q.overdue(age, now)
			if overdue {
				j.Overdue = append(j.Overdue, name)
			} else {
				j.Renewing = append(j.Renewing, name)
			}
			if q.isDead(name) {
				j.Dead = append(j.Dead, name)
			}
			if age.Stale(now) {
				j.Stale = append(j.Stale, name)
			}
			if overdue && q.applying(name, age.Renewed, now) {
				j.Applying = append(j.Applying, name)
			}
			if (overdue || !n.Ready) && !q.isDead(name) {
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
		for _, key := range q.nodes[name].Groups {
			if groups[key] == nil {
				groups[key] = map[string]leaseage.Age{}
			}
			groups[key][name] = age
		}
	}
	return groups
}

// severity orders the states by which of several groups speaks for all.
var severity = map[model.State]int{model.Up: 0, model.Degraded: 1, model.Unknown: 2, model.Black: 3}

// A groupCount is one group's Leases, counted three ways.
type groupCount struct {
	// all counts every node, and living those that are not dead.
	all, living Tally
	// cutOff is living, with the nodes that ask for a certificate taken to be renewing. It alone can make a hold.
	cutOff  Tally
	answers Answers
}

// A groupVerdict is what the nodes of one group, or all of them together, come to.
type groupVerdict struct {
	state   model.State
	cause   Cause
	tally   Tally
	answers Answers
}

func (j *Judgement) adopt(v groupVerdict, group string) {
	j.State, j.Cause, j.Tally, j.Answers, j.Group = v.state, v.cause, v.tally, v.answers, group
}

// judgeGroup also notes in j when the group needs the next look.
func (q *Quorum) judgeGroup(j *Judgement, c groupCount, now time.Time) groupVerdict {
	if !c.living.TooFew && q.overdue(c.living.Crossing, now) {
		j.Alarm = model.Latest(j.Alarm, c.living.Crossing.Renewed.Add(q.overdueAfter()))
	}
	if !c.cutOff.TooFew && c.cutOff.State != model.Black {
		j.lookBy(c.cutOff.Crossing.LookAt)
	}
	if hasDead := c.all.Nodes > c.living.Nodes; hasDead && !c.all.TooFew && c.all.State != model.Black {
		j.lookBy(c.all.Crossing.LookAt) // for the page
	}

	v := groupVerdict{tally: c.cutOff, answers: c.answers}
	v.state, v.cause = q.stateOf(c)
	if v.cause == NoSignOfLife {
		v.tally = c.all
	}
	return v
}

func (q *Quorum) countGroup(j *Judgement, ages map[string]leaseage.Age, now time.Time) groupCount {
	var overdue []string
	for node, age := range ages {
		if q.overdue(age, now) {
			overdue = append(overdue, node)
		}
	}
	all := q.count(ages, now)
	c := groupCount{all: all, living: all, cutOff: all, answers: q.answers(overdue)}
	if slices.ContainsFunc(overdue, q.isDead) {
		ages = maps.Clone(ages)
		maps.DeleteFunc(ages, func(node string, _ leaseage.Age) bool { return q.isDead(node) })
		c.living = q.count(ages, now)
		c.cutOff = c.living
	}
	if len(j.Applying) > 0 && len(overdue) > 0 {
		c.cutOff = q.count(q.withApplicants(ages, j, now), now)
	}
	return c
}

// withApplicants returns a group's ages as if the nodes that ask for a certificate had just renewed. A new machine's
// group is not known yet, so it counts in each.
func (q *Quorum) withApplicants(ages map[string]leaseage.Age, j *Judgement, now time.Time) map[string]leaseage.Age {
	renewed := leaseage.Age{Standing: leaseage.Alive, Renewed: now, SilentAt: now.Add(q.Threshold()), LookAt: now.Add(q.Threshold() / 2)}
	ages = maps.Clone(ages)
	for node := range ages {
		if _, applies := slices.BinarySearch(j.Applying, node); applies {
			ages[node] = renewed
		}
	}
	for _, machine := range j.Joining {
		ages[machine] = renewed
	}
	return ages
}

func (q *Quorum) stateOf(c groupCount) (model.State, Cause) {
	enoughAreSilent := c.cutOff.State == model.Black
	lacksProof := q.RequireAlive && c.answers.Alive < c.cutOff.Needed
	switch {
	case enoughAreSilent && lacksProof && c.answers.Asked == 0:
		return model.Unknown, Unasked
	case enoughAreSilent && lacksProof:
		return model.Degraded, NoSignOfLife
	case enoughAreSilent:
		return model.Black, CutOff
	case c.cutOff.State == model.Unknown:
		return model.Unknown, AwaitingRenewal
	case c.living.State != model.Up:
		return model.Degraded, Rejoining
	case c.all.State == model.Black:
		return model.Degraded, NoSignOfLife
	case c.cutOff.TooFew:
		return model.Up, TooFew
	}
	return model.Up, Renewing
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
	aFifthStaleAt := staleAts[(len(counted)-1)/5]
	due := []time.Time{aFifthStaleAt}
	for _, name := range j.Dead {
		due = append(due, counted[name].StaleAt)
	}
	for zone, at := range zoneStaleAt {
		if due = append(due, at); !now.Before(at) {
			j.Zones = append(j.Zones, zone)
		}
	}
	slices.Sort(j.Zones)
	for _, at := range due {
		switch stale := !now.Before(at); {
		case stale && j.State == model.Up:
			j.State = model.Degraded
			if j.Cause == Renewing {
				j.Cause = PartlySilent
			}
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
