package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

// mostSkew is more than a renewal can spend on its way to storage.
const mostSkew = time.Minute

// ClockWarnings names the nodes whose clocks are wrong. A renewal bears both the kubelet's time and the apiserver's, so
// neither its age nor our own clock matters.
func ClockWarnings(stamps []leaseage.Stamp) []string {
	var (
		names []string
		worst time.Duration
	)
	for _, s := range stamps {
		skew := s.Renewed.Sub(s.Written)
		if s.Name == marks.KeepAliveRelease || s.Renewed.IsZero() || s.Written.IsZero() || !s.KeptAt.IsZero() || skew.Abs() <= mostSkew {
			continue
		}
		names = append(names, s.Name)
		worst = slices.MaxFunc([]time.Duration{worst, skew}, func(a, b time.Duration) int { return cmp.Compare(a.Abs(), b.Abs()) })
	}
	if len(names) == 0 {
		return nil
	}
	direction := "behind"
	if worst > 0 {
		direction = "ahead of"
	}
	return []string{fmt.Sprintf("the clock of %s is up to %s %s the apiserver's, so new certificates and tokens may not be valid there: %s",
		evidence.Count(len(names), "node"), duration.HumanDuration(worst.Abs().Round(time.Minute)), direction, evidence.List(names, 3))}
}
