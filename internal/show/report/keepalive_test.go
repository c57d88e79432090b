package report

import (
	"strings"
	"testing"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/probe"
)

func TestKeptNodesShowInTheTableAndOnThePage(t *testing.T) {
	for _, c := range []struct {
		keep     model.KeepAlive
		standing standing
		want     string
	}{
		{model.KeepAlive{}, standingUp, "1 Up"},
		{model.KeepAlive{Kept: 2, Nodes: []string{"a", "b"}, Until: noon}, standingKept, "a, b"},
		{model.KeepAlive{Kept: 2000, Nodes: []string{"a", "b"}}, standingKept, "a, b and 1998 more"},
		{model.KeepAlive{CannotAsk: "port 10250 is closed"}, standingUp, "port 10250 is closed"},
	} {
		target := targetIn("prod", probe.Up)
		target.KeepAlive = &c.keep
		for _, view := range []string{statusOf(t, document(target)), get(t, document(target), "/")} {
			if !strings.Contains(view, c.want) || strings.Contains(view, "Kept Ready") != (c.keep.Kept > 0) {
				t.Errorf("%+v: want %q in\n%s", c.keep, c.want, view)
			}
		}
		if got := standingOf(target); got != c.standing {
			t.Errorf("%+v: standing = %s, want %s", c.keep, got, c.standing)
		}
	}
}
