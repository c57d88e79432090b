package kube

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func samplesOf(text string, limit int64) (samples []Sample, err error) {
	selectors := []MetricSelector{{Name: "started"}, {Name: "seconds_bucket", Mentioning: "leases"}}
	err = readMetrics(&io.LimitedReader{R: strings.NewReader(text), N: limit}, selectors, func(s Sample) { samples = append(samples, s) })
	return samples, err
}

func TestMetricsAreReadToTheEndAmongManyCRDs(t *testing.T) {
	var text strings.Builder
	text.WriteString("# TYPE seconds histogram\n")
	for crd := range 830 {
		for bucket := range 125 {
			fmt.Fprintf(&text, "seconds_bucket{resource=\"kind%d\",le=\"%d\"} 1\n", crd, bucket)
		}
	}
	text.WriteString(`seconds_bucket{resource="leases",note="a \"b\"} c",le="+Inf"} 7` + "\nstarted_twice 2\nstarted 1.5e+09\n")

	got, err := samplesOf(text.String(), maxMetrics)
	want := []Sample{
		{Name: "seconds_bucket", Labels: map[string]string{"resource": "leases", "note": `a "b"} c`, "le": "+Inf"}, Value: 7},
		{Name: "started", Labels: map[string]string{}, Value: 1.5e9},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, samples (-want +got):\n%s", err, diff)
	}
}

func TestMetricsAreNeverCutInSilence(t *testing.T) {
	long := `started{name="` + strings.Repeat("x", 1<<15) + "\"} 1\n"
	for name, test := range map[string]struct {
		text     string
		limit    int64
		tooLarge bool
	}{
		"a reply over the bound":    {strings.Repeat("other 1\n", 100), 400, true},
		"too much that is selected": {strings.Repeat(long, maxSelected/len(long)+2), maxMetrics, true},
		"a sample with no number":   {"started soon\n", maxMetrics, false},
	} {
		if _, err := samplesOf(test.text, test.limit); err == nil || errors.Is(err, ErrReplyTooLarge) != test.tooLarge {
			t.Errorf("%s: error %v, want one that is too large: %t", name, err, test.tooLarge)
		}
	}
}
