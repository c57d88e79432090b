// Package leasesweep deletes the Leases that the leaseRenewal probes of departed instances left behind.
//
// It is apart from the probe, which never sends DELETE. [peers.Departures] says which Leases go.
package leasesweep

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/peers"
	"github.com/blackwatch-dev/blackwatch/internal/decide/schedule"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/observe/diagnose"
)

const (
	prefix = "blackwatch-"
	// idlePause is between sweeps that have no Lease to watch.
	idlePause      = peers.DepartedAfter
	requestTimeout = 30 * time.Second
)

// LeaseName names the Lease that an instance's leaseRenewal probes write.
func LeaseName(instance string) string { return prefix + instance }

// IsProbeLease reports whether a Lease has the name and the holder that a leaseRenewal probe gives its own.
func IsProbeLease(lease *coordinationv1.Lease) bool {
	return strings.HasPrefix(lease.Name, prefix) && ptr.Deref(lease.Spec.HolderIdentity, "") == lease.Name
}

// LeaseDuration is the time within which a live instance renews its Lease. It outlasts a search for a shared cause,
// which delays the next renewal: peers must not miss an instance because it is looking into an outage.
func LeaseDuration(spec config.Probe, now time.Time) time.Duration {
	return max(threeRuns(spec, now), diagnose.LongestDiagnosis)
}

// threeRuns is the time that a probe's next three runs take.
func threeRuns(spec config.Probe, now time.Time) time.Duration {
	duration := 3 * spec.Interval
	if runs, err := schedule.Parse(spec.Schedule); err == nil {
		duration = max(duration, runs.Next(runs.Next(runs.Next(now))).Sub(now))
	}
	return duration
}

// A Sweeper looks after the namespace of one leaseRenewal probe.
type Sweeper struct {
	conn           *kube.Connection
	namespace, own string
	log            logrus.FieldLogger
	rules          peers.Departures
}

// New returns a Sweeper for an instance's leaseRenewal probe.
func New(conn *kube.Connection, spec config.Probe, instance string, log logrus.FieldLogger) *Sweeper {
	rules := peers.Departures{Duration: threeRuns(spec, time.Now())}
	return &Sweeper{conn: conn, namespace: spec.LeaseRenewal.Namespace, own: LeaseName(instance), log: log, rules: rules}
}

// Sweep looks once, and returns when to look again. Without list and delete on Leases it does nothing.
func (s *Sweeper) Sweep(ctx context.Context) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, verb := range []string{"delete", "list"} {
		if allowed, _ := s.conn.Allowed(ctx, kube.Access{Verb: verb, Resource: kube.Leases, Namespace: s.namespace}); !allowed {
			return idlePause
		}
	}
	ownVersion, others, err := s.list(ctx)
	if err != nil {
		s.rules.LostSight()
		return idlePause
	}
	departed, watching := s.rules.Observe(ownVersion, others, time.Now())
	for _, lease := range departed {
		if !s.delete(ctx, lease) {
			return idlePause
		}
	}
	if !watching {
		return idlePause
	}
	return s.rules.Duration
}

func (s *Sweeper) list(ctx context.Context) (ownVersion string, others []peers.ProbeLease, _ error) {
	query := kube.Query{Resource: kube.Leases, Namespace: s.namespace, Labels: "app.kubernetes.io/name=blackwatch"}
	_, err := kube.ListBuiltIn(ctx, s.conn, query, func(lease *coordinationv1.Lease) {
		switch {
		case lease.Name == s.own:
			ownVersion = lease.ResourceVersion
		case IsProbeLease(lease):
			others = append(others, peers.ProbeLease{
				LeaseVersion: peers.LeaseVersion{Name: lease.Name, ResourceVersion: lease.ResourceVersion},
				Written:      ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime(lease.CreationTimestamp)).Time,
				Duration:     time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second,
			})
		}
	})
	return ownVersion, others, err
}

func (s *Sweeper) delete(ctx context.Context, v peers.LeaseVersion) (deleted bool) {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &v.ResourceVersion}}
	_, err := kube.Write(ctx, s.conn, kube.Request{Method: http.MethodDelete, Path: kube.Leases.Path(s.namespace, v.Name)}, options)
	log := s.log.WithField("lease", s.namespace+"/"+v.Name)
	if err != nil {
		log.Debug("did not delete the Lease of a departed instance: " + kube.Describe(err))
		return false
	}
	log.Info("deleted the Lease of a departed instance")
	return true
}
