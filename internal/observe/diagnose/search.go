package diagnose

import (
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/expiry"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const (
	// LongestDiagnosis is how much longer than its reads [Controller] can take.
	LongestDiagnosis = policy.LongestSearch + policy.SampleInterval + policy.RenewalTimeout + 2*admissionPatience
	// countInterval is the time between two reads of the counters, after the first two.
	countInterval = 2 * policy.SampleInterval
	// finalCountAfter is how long a search must last for its counters to be out of date when it ends. By then they may be
	// another probe's, and a slow request that began with the search may have been counted since.
	finalCountAfter = policy.SampleInterval + countInterval
)

// A searcher is one probe's search for what keeps Leases from being renewed.
type searcher struct {
	*Sampler
	oneLook bool
	memory  policy.SearchMemory
}

// search takes samples until they are conclusive. The add-on, if any, is the Lease that stands in for the leaders'.
func (s *searcher) search(ctx context.Context, own *ownRenewal, addOn *coordinationv1.Lease) policy.Explanation {
	began := time.Now()
	first := policy.Sample{Leases: s.leasesSince(ctx, began), At: began}
	search := policy.Search{Samples: []policy.Sample{first}, Own: own.outcome(), OneLook: s.oneLook, AddOn: addOn}
	if s.memory.MaySkip(search) {
		s.memory.NoteSkipped()
		return policy.Explanation{}
	}
	s.completeFirstSample(ctx, &search)

	counts := newCountSchedule(time.Now())
	for {
		search.Own = own.outcome()
		explanation := policy.ExplainSilence(search, s.memory)
		if explanation.Conclusive || ctx.Err() != nil {
			// While etcd stalls, the metrics may hang too.
			if hasCounters(search) && time.Since(began) >= finalCountAfter && !explanation.Stalled() {
				explanation = s.explainWithFinalCount(ctx, search)
			}
			s.memory = explanation.Memory
			return explanation
		}

		paused := time.Now()
		own.pause(ctx, policy.SampleInterval)
		sample := policy.Sample{Leases: s.leasesSince(ctx, paused)}
		sample.At = time.Now()
		if hasCounters(search) && !sample.At.Before(counts.due) {
			s.addCounters(ctx, &sample, counts.since)
			counts = countSchedule{due: sample.At.Add(countInterval), since: time.Now()}
		}
		search.Samples = append(search.Samples, sample)
	}
}

// A countSchedule says when the counters are next due, and after when a read must have begun to serve.
type countSchedule struct{ due, since time.Time }

// newCountSchedule keeps the second read a whole interval from the first, or their difference would show too little.
func newCountSchedule(firstRead time.Time) countSchedule {
	due := firstRead.Add(policy.SampleInterval)
	return countSchedule{due: due, since: due}
}

// hasCounters reports whether there is a first reading, without which no later one shows a rise.
func hasCounters(search policy.Search) bool { return search.Samples[0].Counters != nil }

// completeFirstSample reads the counters, and meanwhile tries a renewal of each group.
func (s *searcher) completeFirstSample(ctx context.Context, search *policy.Search) {
	var trying loop.Group
	for group, lease := range search.LeasesToTry() {
		trying.Go(func() error {
			search.DryRuns[group] = tryRenewal(ctx, s.conn, lease, admissionPatience)
			return nil
		})
	}
	first := &search.Samples[0]
	s.addCounters(ctx, first, first.At)
	_ = trying.Wait()
	first.At = time.Now()
}

func (s *searcher) explainWithFinalCount(ctx context.Context, search policy.Search) policy.Explanation {
	final := search.Samples[len(search.Samples)-1]
	s.addCounters(ctx, &final, final.At)
	search.Samples = append(search.Samples, final)
	return policy.ExplainSilence(search, s.memory)
}

// askAhead asks for all permissions side by side, since a distant apiserver makes each round trip count.
func (s *searcher) askAhead(ctx context.Context) {
	// A webhook that hangs must not hold up our own renewal's verdict.
	ctx, cancel := context.WithTimeout(ctx, firstSampleDelay)
	defer cancel()
	needs := []kube.Access{readMetrics}
	for _, source := range leaseSources {
		needs = append(needs, source.toRead(), onLeases("update", source.namespace, source.name))
	}
	loop.Each(needs, loop.Unlimited, func(_ int, need kube.Access) { may(ctx, s.conn, need) })
}

// report adds to a result the faults that a search found, and what the searches remember.
func (s *searcher) report(ctx context.Context, result probe.Result, faults []evidence.Fault) probe.Result {
	result.Evidence.Faults = slices.Concat(faults, result.Evidence.Faults)
	for i := range result.Evidence.Faults {
		s.offerRepair(ctx, &result.Evidence.Faults[i])
	}
	result.Warnings = append(result.Warnings, s.memory.Warnings()...)
	if since, lately := s.memory.ExpiredCertificate(time.Now()); lately {
		result.Evidence.Certificates = []evidence.Certificate{{Role: expiry.OtherClient, Name: "another client's certificate", NotAfter: since}}
	}
	return result
}
