package policy

import (
	"testing"
	"time"
)

func TestWhatIsLeftOfABypass(t *testing.T) {
	until := epoch.Add(time.Hour)
	release, keptOff := BypassRelease{Instance: "me", Until: until}, Bypass{BypassRecord: BypassRecord{OffUntil: until}}
	mine, theirs := Bypass{true, madeBy("me", time.Minute)}, Bypass{true, madeBy("them", time.Minute)}
	ended := Bypass{BypassRecord: madeBy("me", time.Minute).ended(reverted)}
	endedAndKeptOff := ended
	endedAndKeptOff.OffUntil = until
	for name, test := range map[string]struct{ got, want Bypass }{
		"a release ends anyone's":        {release.Leaves(theirs, true, epoch), keptOff},
		"with no time it leaves nothing": {BypassRelease{}.Leaves(ended, true, epoch), Bypass{}},
		"otherwise an ending stays":      {release.Leaves(ended, true, epoch), endedAndKeptOff},
		"it is not recorded beforehand":  {release.Leaves(Bypass{}, true, epoch), Bypass{}},
		"unless that is asked for":       {BypassRelease{Until: until, EvenIfNone: true}.Leaves(Bypass{}, true, epoch), keptOff},
		"another's unlisted one stays":   {release.Leaves(theirs, false, epoch), theirs},
		"but not ours":                   {release.Leaves(mine, false, epoch), Bypass{}},
		"a new start keeps one in force": {mine.Afresh("me", time.Hour, epoch), mine},
		"drops one that has run out":     {mine.Afresh("me", time.Minute, epoch), Bypass{}},
		"if it is ours":                  {theirs.Afresh("me", time.Minute, epoch), theirs},
		"and keeps a release":            {endedAndKeptOff.Afresh("me", time.Hour, epoch), keptOff},
		"a reload ends our own":          {mine.Unclaimed("me"), Bypass{}},
		"and no other":                   {theirs.Unclaimed("me"), theirs},
	} {
		if test.got != test.want {
			t.Errorf("%s: %+v, want %+v", name, test.got, test.want)
		}
	}
}
