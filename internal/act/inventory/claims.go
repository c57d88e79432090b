package inventory

import (
	"context"
	"fmt"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/act/remedy"
	"github.com/blackwatch-dev/blackwatch/internal/decide/installation"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// The kinds of subject that are no kind of object.
const (
	kindHost = "host"
	kindPods = "pods"
)

func hostID(subject host.Subject) installation.SubjectID {
	return installation.SubjectID{Kind: kindHost, Name: subject.String()}
}

func (d Dependent) identity() installation.SubjectID {
	if d.OnHost != nil {
		return hostID(d.OnHost)
	} else if d.Pods != nil {
		return installation.SubjectID{Kind: kindPods, Namespace: d.Pods.Namespace, Selector: d.Subject()}
	}
	o := d.Objects()
	id := installation.SubjectID{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, Selector: o.Selector}
	if d.Annotation != nil {
		id.Key = d.Annotation.Key
	} else if d.Field != nil {
		id.Key = installation.FieldKey(d.Field.Path)
	}
	return id
}

// clusterOf returns the aliases of the cluster that a target has in some place.
func clusterOf(t *targets.Target, in config.Place) []installation.Alias {
	conn := t.Cluster(in)
	if in == "" || conn == nil {
		return []installation.Alias{{}}
	}
	aliases := []installation.Alias{{Management: true}}
	if in != config.InManagement {
		aliases[0] = installation.Alias{Target: t.Name}
	}
	if address := conn.Address(); address != "" {
		aliases = append(aliases, installation.Alias{Address: address})
	}
	return aliases
}

// Claims are all that a config may hold, mark or bypass.
type Claims struct {
	// Complete is set if all the config's targets are known. Only then does it follow that something is not claimed.
	Complete bool
	Targets  []*targets.Target

	host  *host.Host
	holds installation.Claims
	// static has the subjects of the targets that are not discovered. Only those can change both name and address.
	static    map[installation.SubjectID][]scaler.Subject
	targetsIn map[installation.Alias][]*targets.Target
}

// NewClaims returns the claims of a config's targets.
func NewClaims(found targets.Snapshot, h *host.Host) Claims {
	c := Claims{
		Complete: found.Complete, Targets: found.Targets, host: h, static: map[installation.SubjectID][]scaler.Subject{},
		holds: installation.NewClaims(), targetsIn: map[installation.Alias][]*targets.Target{},
	}
	for _, t := range found.Targets {
		for _, d := range InReleaseOrder(t, h) {
			if t.Spec.Discover == nil {
				c.static[d.ID] = append(c.static[d.ID], d.Holdable)
			}
			c.holds.Add(clusterOf(t, d.In), d.ID, d.Objects())
		}
		for _, alias := range clusterOf(t, config.InTarget) {
			c.targetsIn[alias] = append(c.targetsIn[alias], t)
		}
	}
	return c
}

// Coverage says whether a config claims a dependent of an earlier config.
type Coverage struct {
	Claimed bool
	// Unknown is the read that failed, if that leaves it open. Hold is the dependent's record, if that was read.
	Unknown error
	Hold    *model.Hold
}

// Covers looks for a dependent of an earlier config among the claims. If they lack it, the record of its hold is
// compared with those of its twins in other clusters.
func (c Claims) Covers(ctx context.Context, d Dependent) Coverage {
	if c.holds.Has(clusterOf(d.Target, d.In), d.ID) {
		return Coverage{Claimed: true}
	}
	twins := c.static[d.ID]
	if len(twins) == 0 {
		return Coverage{}
	}
	ours, err := recordOn(ctx, d.Holdable)
	if err != nil {
		return Coverage{Unknown: fmt.Errorf("read it at its old address: %w", err)}
	} else if ours == nil {
		return Coverage{}
	}
	coverage := Coverage{Hold: ours}
	for _, twin := range twins {
		switch theirs, err := recordOn(ctx, twin); {
		case err != nil:
			coverage.Unknown = fmt.Errorf("read it at its new address: %w", err)
		case installation.IsSameHold(ours, theirs):
			return Coverage{Claimed: true, Hold: ours}
		}
	}
	return coverage
}

// recordOn returns the record of a subject's hold, or nil if it has none.
func recordOn(ctx context.Context, subject scaler.Subject) (*model.Hold, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	objects, err := subject.Look(ctx, queue.Urgent)
	for _, object := range objects {
		if facts := object.Facts(); facts.Marked && facts.Hold != nil {
			return facts.Hold, nil
		}
	}
	return nil, err
}

// Remedies returns the marks and bypasses that the config claims in the cluster of an earlier config's target.
func (c Claims) Remedies(old *targets.Target) config.Target {
	var specs []config.Target
	for _, alias := range clusterOf(old, config.InTarget) {
		for _, t := range c.targetsIn[alias] {
			specs = append(specs, t.Spec)
		}
	}
	return remedy.Covering(specs...)
}
