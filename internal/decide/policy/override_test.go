package policy

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
)

func TestAnOverrideExtendsToNewcomers(t *testing.T) {
	now := time.Now()
	// An object is a letter, and is older than those later in the alphabet. A "+" carries an override of ours, a "?" one
	// that somebody else wrote, a "*" is held, and a "-" was stopped by its owner.
	objectsOf := func(look string) (objects []Object) {
		for text := range strings.FieldsSeq(look) {
			o := Object{UID: text[:1], Created: now.Add(time.Duration(text[0]) * time.Second), OverrideIsOurs: text[1:] == "+"}
			o.Marked, o.Down = text[1:] == "*", text[1:] == "*" || text[1:] == "-"
			if o.OverrideIsOurs || text[1:] == "?" {
				o.Override = &model.Override{By: model.ByMaxHold}
			}
			objects = append(objects, o)
		}
		return objects
	}
	for name, tc := range map[string]struct {
		looks []string
		up    bool
		// inherit are the objects that get the override at the last look, with a "!" if it must be written to them.
		inherit []string
	}{
		"a newcomer":                          {looks: []string{"a*", "a+ b"}, inherit: []string{"b"}},
		"for as long as it lasts":             {looks: []string{"a*", "a+ b", "a+ b c"}, inherit: []string{"b", "c"}},
		"one that came while no daemon ran":   {looks: []string{"a+ b+ c"}, inherit: []string{"c"}},
		"beside one that was never held":      {looks: []string{"a- b*", "a- b+ c"}, inherit: []string{"c"}},
		"an old one that is selected later":   {looks: []string{"b+", "a b+"}, inherit: []string{"a"}},
		"one that is made again":              {looks: []string{"a+", "", "b"}, inherit: []string{"b!"}},
		"never to one that is held":           {looks: []string{"a* b*", "a+ b*"}},
		"nor to that one at the next outage":  {looks: []string{"a* b*", "a+ b*", "a+ b c"}},
		"not to one that was there before":    {looks: []string{"a b", "a+ b"}},
		"not on one object's word at a start": {looks: []string{"a+ b"}},
		"not from juniors at a start":         {looks: []string{"a b+ c+ d"}},
		"not from one that is made up":        {looks: []string{"a*", "a? b"}},
		"not once it is withdrawn":            {looks: []string{"a+", "a+ b", "a b"}},
		"not once all is well":                {looks: []string{"a+", "b"}, up: true},
	} {
		var (
			memory  SubjectOverride
			inherit []string
		)
		for i, look := range tc.looks {
			objects, want := objectsOf(look), model.WantDown
			if tc.up && i == len(tc.looks)-1 {
				want = model.WantUp
			}
			memory.Extend(objects, want, now)
			inherit = nil
			for _, o := range objects {
				if o.OverrideUnrecorded {
					inherit = append(inherit, o.UID+"!")
				} else if o.overrideInherited {
					inherit = append(inherit, o.UID)
				}
			}
		}
		if !slices.Equal(inherit, tc.inherit) {
			t.Errorf("%s: %q get the override, want %q", name, inherit, tc.inherit)
		}
	}
}
