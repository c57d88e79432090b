package installation

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// A SubjectID names a subject within its cluster, or on this host. It has no part that is a config's own choice.
type SubjectID struct {
	Kind, Namespace, Name string
	// Selector stands in for Name. Key is the part of each object that is set: an annotation's key, or a [FieldKey].
	Selector, Key string
}

// FieldKey differs from any annotation's key, since none of those begins with a dot.
func FieldKey(path string) string { return "." + path }

// An Alias is one name of a cluster: its address, or its place in the config. We may not be allowed to read anything
// that identifies a cluster. So it counts as the same after a reload if it keeps either name. The zero value is this host.
type Alias struct {
	Address, Target string
	Management      bool
}

type claim struct {
	Alias
	SubjectID
}

// Claims are all that a config may hold.
type Claims struct {
	holds map[claim]bool
	// selections has the objects on which each annotation or field is set, under an ID of only its Kind and Key.
	selections map[claim][]config.Objects
}

// NewClaims returns the claims of a config with no dependents.
func NewClaims() Claims {
	return Claims{holds: map[claim]bool{}, selections: map[claim][]config.Objects{}}
}

// Add claims a dependent's subject, which is the given objects.
func (c Claims) Add(cluster []Alias, id SubjectID, objects config.Objects) {
	for _, alias := range cluster {
		c.holds[claim{alias, id}] = true
		if setter := (claim{alias, SubjectID{Kind: id.Kind, Key: id.Key}}); id.Key != "" {
			c.selections[setter] = append(c.selections[setter], objects)
		}
	}
}

// Has reports whether some dependent has that very subject.
func (c Claims) Has(cluster []Alias, id SubjectID) bool {
	return slices.ContainsFunc(cluster, func(alias Alias) bool { return c.holds[claim{alias, id}] })
}

// IsSameHold reports whether two records, which may be nil, are of one hold. That shows a subject to be the same though
// its cluster has changed both its name and its address.
func IsSameHold(a, b *model.Hold) bool {
	return a != nil && b != nil && a.Owner == b.Owner && a.Since.Equal(b.Since)
}

// Found is what a search has found of one hold, on one object.
type Found struct {
	// SubjectID has no Selector. Its Key is empty for the count of a workload.
	SubjectID
	ClusterScoped bool
	Labels        labels.Set
	// Says is the record of the hold as it is written, or nil.
	Says *model.Hold
	// HasCountLabel is set if the object has the label that keeps a held count, and Unsealed if the record lacks a seal that it needs.
	HasCountLabel, Unsealed bool
}

// IsOrphan reports whether a hold is the config's own, and none of its dependents would end it.
func (c Claims) IsOrphan(cfg *config.Config, cluster []Alias, found Found) bool {
	if found.Says == nil {
		// After a `kubectl rollout undo` only our label is left, which does not say whose it is.
		onlyLabelIsLeft := found.Key == "" && found.HasCountLabel
		return onlyLabelIsLeft && NamesNamespace(cfg, found.Namespace) && !c.wouldFind(cluster, found)
	}
	// The target that made the hold may reach this same cluster by another address.
	cluster = append(slices.Clip(cluster), Alias{Target: found.Says.Target})
	// The dependent that claims an unsealed record will never put it back.
	covered := c.wouldFind(cluster, found) && !found.Unsealed
	return Owns(cfg, *found.Says, found.Namespace) && !covered
}

// wouldFind reports whether some dependent's look takes in the record.
func (c Claims) wouldFind(cluster []Alias, found Found) bool {
	if found.Key == "" {
		return c.Has(cluster, found.SubjectID)
	}
	return slices.ContainsFunc(cluster, func(alias Alias) bool {
		return slices.ContainsFunc(c.selections[claim{alias, SubjectID{Kind: found.Kind, Key: found.Key}}], found.isAmong)
	})
}

// isAmong reports whether a dependent's objects, which are of the same kind, include the one that has the record.
func (f Found) isAmong(objects config.Objects) bool {
	if objects.Namespace != "" && !f.ClusterScoped && objects.Namespace != f.Namespace {
		return false
	}
	if objects.Name != "" {
		return objects.Name == f.Name
	}
	selector, err := labels.Parse(objects.Selector)
	return err == nil && selector.Matches(f.Labels)
}
