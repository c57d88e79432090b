package findings

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// A cluster is all that a proof may go by.
type cluster struct {
	vertices []*vertex
	// working is what some probe has seen work.
	working evidence.Capability
	// onsets caches onsetsOf. It is filled on demand, since most vertices are never asked about.
	onsets map[*vertex]map[string]time.Time
}

// link gives each vertex its nearest cause, and returns those that have none.
//
// A link that would close a loop is not made, so the member of a loop whose turn comes last is left as its root. Faults
// that have a repair therefore go last: that repair breaks the loop. If none has one, the root is the member whose own
// cause is least sure.
func link(vertices []*vertex, working evidence.Capability) (roots []*vertex) {
	c := &cluster{vertices: vertices, working: working, onsets: map[*vertex]map[string]time.Time{}}
	var others, repairable []*vertex
	// Of two that are equally sure, the one that needs the more basic thing is the effect.
	slices.SortStableFunc(vertices, func(a, b *vertex) int { return cmp.Compare(bits.Len(uint(b.Needs)), bits.Len(uint(a.Needs))) })
	for _, v := range vertices {
		v.cause, v.via, v.effects = nil, nil, nil
		if v.Repair == nil {
			others = append(others, v)
		} else {
			repairable = append(repairable, v)
		}
	}
	for _, effects := range [][]*vertex{others, repairable} {
		for i := range graph {
			for _, effect := range effects {
				c.follow(&graph[i], effect)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(vertices), func(v *vertex) bool { return v.cause != nil })
}

// follow links an effect to the nearest cause that one dependency gives, unless it has a cause.
func (c *cluster) follow(d *dependency, effect *vertex) {
	if effect.cause != nil || d.of != nil && !slices.Contains(d.of, effect.Subject.Kind) {
		return
	}
	var nearest *vertex
	for _, cause := range c.vertices {
		e := edge{cause: cause, effect: effect, lost: cause.Stops & d.needs, cluster: c}
		allowed := d.needs == 0 || e.lost != 0 && sameCluster(cause, effect)
		if allowed && !cause.followsFrom(effect) && (nearest == nil || cause.nearerThan(nearest)) && d.proof(e) {
			nearest = cause
		}
	}
	if nearest != nil {
		effect.cause, effect.via, nearest.effects = nearest, d, append(nearest.effects, effect)
	}
}

// followsFrom counts a vertex as following from itself.
func (v *vertex) followsFrom(other *vertex) bool {
	return v == other || v.cause != nil && v.cause.followsFrom(other)
}

// withEffects returns the vertex and all that follows from it.
func (v *vertex) withEffects() []*vertex {
	all := []*vertex{v}
	for _, effect := range v.effects {
		all = append(all, effect.withEffects()...)
	}
	return all
}

// nearerThan chooses between two causes of one effect: the later link of a chain, or else the one that lasts, or the graver.
func (v *vertex) nearerThan(other *vertex) bool {
	switch {
	case v.followsFrom(other), other.followsFrom(v):
		return v.followsFrom(other)
	case v.isStartingUp() != other.isStartingUp():
		return other.isStartingUp()
	}
	return v.Stops > other.Stops
}

// isTransient reports whether a vertex and all its effects are faults that a healthy cluster shows too.
func (v *vertex) isTransient() bool {
	return v.Transient && !slices.ContainsFunc(v.effects, func(effect *vertex) bool { return !effect.isTransient() })
}
