package model

import (
	"testing"

	"k8s.io/client-go/kubernetes/scheme"
)

func TestBuiltInKnowsEveryGroupOfClientGo(t *testing.T) {
	for _, version := range scheme.Scheme.PrioritizedVersionsAllGroups() {
		if !IsBuiltInGroup(version.Group) {
			t.Errorf("%q is missing from builtInGroups", version.Group)
		}
	}
	if IsBuiltInGroup("metrics.k8s.io") {
		t.Error("an aggregated group counts as built in")
	}
}
