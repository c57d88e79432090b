package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/act/inventory"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// holdsPatience is short, since the holds are an extra: what cannot be read is named, and fails no check.
const holdsPatience = 3 * time.Second

// A HoldSearch finds what is held, and remembers what it could not read. It is safe for concurrent use.
type HoldSearch struct {
	Host *host.Host

	mu     sync.Mutex
	unread []string
}

// Unread names what may be held, though the search did not say so.
func (s *HoldSearch) Unread() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(s.unread)))
}

func (s *HoldSearch) note(unread ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread = append(s.unread, unread...)
}

// Cluster returns what is held now among the built-in workloads and the Nodes of a target's cluster.
func (s *HoldSearch) Cluster(ctx context.Context, t *targets.Target) []report.Dependent {
	ctx, cancel := context.WithTimeout(ctx, holdsPatience)
	defer cancel()
	var (
		onNodes   []report.Dependent
		searching sync.WaitGroup
	)
	searching.Go(func() { onNodes = s.nodes(ctx, t) })
	workloads := s.workloads(ctx, t)
	searching.Wait()
	return append(workloads, onNodes...)
}

func (s *HoldSearch) nodes(ctx context.Context, t *targets.Target) (held []report.Dependent) {
	holds, err := inventory.NodeHolds(ctx, t.Internal)
	if err != nil {
		s.note("Nodes")
	}
	for _, h := range holds {
		subject := fmt.Sprintf("%s %s on %s (%s)", h.Kind, h.Key, evidence.Count(len(h.Nodes), "Node"), evidence.List(h.Nodes, mostNames))
		held = append(held, describeHold(report.Dependent{Name: "nodes/" + h.Key, Subject: subject}, scaler.Facts{Stopped: true, Hold: h.Oldest}))
	}
	return held
}

func (s *HoldSearch) workloads(ctx context.Context, t *targets.Target) (held []report.Dependent) {
	records, unread := inventory.WorkloadRecords(ctx, t.Internal)
	s.note(unread...)
	for _, record := range records {
		if !record.Held() || record.Upstream() {
			continue
		}
		// By its bare name a hold explains the silence of the cluster's own controller, which a hosted one is not.
		name := record.Namespace + "/" + record.Name
		if record.Namespace == metav1.NamespaceSystem {
			name = record.Name
		}
		held = append(held, describeHold(report.Dependent{Name: name, Subject: record.Subject.String()}, record.Facts))
	}
	return held
}

// Dependents returns what is held now among a target's dependents.
func (s *HoldSearch) Dependents(ctx context.Context, t *targets.Target) (held []report.Dependent) {
	ctx, cancel := context.WithTimeout(ctx, holdsPatience)
	defer cancel()
	for _, d := range inventory.Dependents(t, s.Host) {
		if d.Holdable == nil {
			continue
		}
		objects, err := d.Holdable.Look(ctx, queue.Urgent)
		if err != nil {
			s.note(d.Subject())
		}
		if i := slices.IndexFunc(objects, func(o scaler.Object) bool { return o.Facts().Marked && o.Facts().Down }); i >= 0 {
			held = append(held, describeHold(report.Dependent{Name: d.Name, Subject: d.Subject(), DependsOn: d.DependsOn, Controller: d.Controller}, objects[i].Facts()))
		}
	}
	return held
}

func describeHold(status report.Dependent, facts scaler.Facts) report.Dependent {
	status.State, status.Message = string(scaler.Held), "it carries the mark of a hold"
	if !facts.Stopped {
		status.State = string(scaler.Holding)
	}
	if hold := facts.Hold; hold != nil {
		status.HeldSince, status.HeldUntil = hold.Since, hold.Until
		status.Message = "held by " + cmp.Or(hold.Owner, "Blackwatch") + " because " + hold.Cause
	}
	return status
}
