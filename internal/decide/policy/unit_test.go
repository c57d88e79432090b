package policy

import (
	"slices"
	"testing"
)

func TestWhoMayStartAHeldUnit(t *testing.T) {
	ours := UnitRecord{Stop: StoppedUnit{Enabled: true, LastRun: 1}}
	stopped := func(fileState string, lastRun uint64) Unit {
		return Unit{Active: "inactive", FileState: fileState, LastRun: lastRun}
	}
	for name, test := range map[string]struct {
		record UnitRecord
		now    Unit
		want   UnitStanding
	}{
		"as we left it":               {ours, stopped("enabled", 1), OursToStart},
		"after a reboot":              {ours, stopped("enabled", 0), OursToStart},
		"started and stopped since":   {ours, stopped("enabled", 2), KeptStoppedByOwner},
		"started and crashed since":   {ours, Unit{Active: "failed", LastRun: 2}, OursToStart},
		"perhaps by us":               {UnitRecord{}, stopped("enabled", 2), OursToStart},
		"disabled since":              {ours, stopped("disabled", 1), KeptStoppedByOwner},
		"never enabled":               {UnitRecord{}, stopped("disabled", 1), OursToStart},
		"masked since":                {ours, Unit{Load: "masked", Active: "inactive"}, KeptStoppedByOwner},
		"removed since":               {ours, Unit{Load: "not-found", Active: "inactive"}, KeptStoppedByOwner},
		"with no proof of the hold":   {UnitRecord{Unproven: true}, stopped("enabled", 1), LeftToOperator},
		"which an operator gives":     {UnitRecord{Unproven: true, ByOperator: true}, stopped("enabled", 1), OursToStart},
		"and one that runs needs not": {UnitRecord{Unproven: true}, Unit{Active: "active"}, OursToStart},
	} {
		if got := test.record.Standing(test.now); got != test.want {
			t.Errorf("%s: %d, want %d", name, got, test.want)
		}
	}
}

func TestWhichUnitsComeBackWithAHeldOne(t *testing.T) {
	other := StoppedUnit{Name: "b.service", Enabled: true}
	if got := StoppedAlongWith("a.service", []StoppedUnit{{Name: "a.service"}, other, {Name: "c.target"}}); !slices.Equal(got, []StoppedUnit{other}) {
		t.Errorf("stopped along with it: %v, want only %s", got, other.Name)
	}
	for name, test := range map[string]struct {
		now        Unit
		held, want bool
	}{
		"stopped":        {now: Unit{Active: "inactive"}, want: true},
		"running":        {now: Unit{Active: "active"}},
		"held itself":    {now: Unit{Active: "inactive"}, held: true},
		"disabled since": {now: Unit{Active: "inactive", FileState: "disabled"}},
	} {
		if got := other.StartsAgain(test.now, test.held); got != test.want {
			t.Errorf("%s: %t, want %t", name, got, test.want)
		}
	}
}
