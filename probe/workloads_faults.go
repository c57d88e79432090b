package probe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// This file holds what the workloads, nodes and resources probes share.

const (
	mostExplained = 3
	mostCulprits  = 20
)

// HealthOptions tune [Workloads] and [Nodes].
type HealthOptions struct {
	// Diagnose lets the probe read what explains its objects, if it may: their pods, their namespace, the nodes' Leases.
	Diagnose bool
	// ReportsOnly is set if nothing waits for the probe. Pods that are starting and nodes that are joining are then no fault.
	ReportsOnly bool
	// AskKubelets lets the probe make a handshake with the kubelets of Nodes that have been deleted.
	AskKubelets bool
	// GracePeriod is the node controller's, if that is known.
	GracePeriod time.Duration
}

// nothingMatched is reported as Unknown, and yet bars no release: what a hold waits for may be gone for good.
func nothingMatched(why string) Result {
	unseen := &evidence.Unseen{Reason: model.ReasonNothingMatched, Message: why}
	return Result{State: Up, Reason: unseen.Reason, Message: "nothing to check", Evidence: evidence.Evidence{Unseen: unseen}}
}

// worthReading asks before an optional read, so as to leave no refusal in an audit log. Admission may keep us from asking.
func worthReading(ctx context.Context, cluster *kube.Connection, access kube.Access) bool {
	const answerLife = 10 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, min(time.Second, timeLeft(ctx)/4))
	defer cancel()
	allowed, err := cluster.PermittedFor(ctx, access, answerLife, 0)
	return allowed || err != nil
}

// A fault is what is wrong with one object.
type fault struct {
	state                 State
	reason, culprit, text string
	// cause marks a fault that may explain the others.
	cause bool
	// evidence is set if the object is a finding of its own.
	evidence *evidence.Fault
}

type faults []fault

func (f *faults) add(state State, reason, culprit, text string) {
	*f = append(*f, fault{state: state, reason: reason, culprit: culprit, text: text})
}

func (f *faults) addCause(state State, reason, culprit, text string) {
	*f = append(*f, fault{state: state, reason: reason, culprit: culprit, text: text, cause: true})
}

// explainLast makes the latest fault a finding of its own, and fills in what the two share.
func (f faults) explainLast(e evidence.Fault) {
	last := &f[len(f)-1]
	e.Reason, e.Degraded = last.reason, last.state == Degraded
	if told := e.Subject.String() + " " + excerptOf(last.text); e.Summary == "" {
		e.Summary = told
	} else if !e.Degraded && e.Summary != told {
		e.Details = []string{told}
	}
	last.evidence = &e
}

// rank puts what is known to have failed first, and what we cannot tell before what still works.
func (f fault) rank() int {
	rank := 2 * slices.Index([]State{Black, Unknown, Degraded}, f.state)
	if !f.cause {
		rank++
	}
	return rank
}

// result takes its state and reason from the worst fault, and is Up with the given words if there is none.
func (f faults) result(upReason, upMessage string) Result {
	if len(f) == 0 {
		return Result{State: Up, Reason: upReason, Message: upMessage}
	}
	slices.SortFunc(f, func(a, b fault) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.culprit, b.culprit))
	})
	result := Result{State: f[0].state, Reason: f[0].reason}
	var sentences []string
	for i, one := range f[:min(len(f), mostCulprits)] {
		result.Culprits = append(result.Culprits, one.culprit)
		if one.evidence != nil {
			result.Evidence.Faults = append(result.Evidence.Faults, *one.evidence)
		}
		if i < mostExplained {
			sentences = append(sentences, one.culprit+" "+excerptOf(one.text))
		}
	}
	if len(f) > mostExplained {
		sentences = append(sentences, fmt.Sprintf("and %d more", len(f)-mostExplained))
	}
	result.Message = strings.Join(sentences, "; ")
	return result
}

// excerptOf bounds text that an object's controller wrote.
func excerptOf(text string) string { return evidence.Cut(evidence.WithoutWebhookPaths(text), 500) }

func reasonAndMessage(reason, message string) string {
	return cmp.Or(message, reason, "no reason given")
}

// generationLag remembers since when, by our clock, each object's status has stood still behind its spec.
type generationLag map[types.UID]stalledStatus

type stalledStatus struct {
	observed int64
	since    time.Time
}

// note returns for how long at least an object's generation has gone unobserved, and remembers it for the next round.
func (l generationLag) note(earlier generationLag, object *metav1.ObjectMeta, observed int64, listed kube.Listed) time.Duration {
	if observed >= object.Generation {
		return 0
	}
	now := listed.First.Received
	stalled, known := earlier[object.UID]
	if !known || stalled.observed != observed {
		// The spec changed no later than the last write of any kind. A single look can go by that.
		stalled = stalledStatus{observed, now}
		if written, ok := lastWrite(object); ok {
			const stampPrecision = time.Second
			stalled.since = now.Add(-max(listed.At().Sub(written)-stampPrecision, 0))
		}
	}
	l[object.UID] = stalled
	return now.Sub(stalled.since)
}

// lastWrite is not ok if some write has no time, as one through /scale may not.
func lastWrite(object *metav1.ObjectMeta) (last time.Time, ok bool) {
	for _, entry := range object.ManagedFields {
		switch {
		case entry.Time == nil:
			return time.Time{}, false
		case entry.Time.After(last):
			last = entry.Time.Time
		}
	}
	return last, !last.IsZero()
}
