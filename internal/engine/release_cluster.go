package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/inventory"
	"github.com/blackwatch-dev/blackwatch/internal/act/remedy"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

// ClusterScope says what [ReleaseCluster] covers.
type ClusterScope struct {
	Connection config.Connection
	// Namespaces, if there are any, leave out all others and whatever has none, such as a bypass.
	Namespaces []string
	// Upstream takes in dependency-watchdog's holds.
	Upstream bool
	// DryRun stops after the list.
	DryRun bool
}

// How the lines of the list begin.
const (
	leftAlone = "left alone"
	undone    = "done"
)

// listed begins the line of a record that is to go. In a real run "to undo" would read as work left to the reader.
func listed(dryRun bool) string {
	if dryRun {
		return "to undo"
	}
	return "undoing"
}

// ReleaseCluster lists the records in one cluster, whichever instance made them, and then undoes them. It needs no
// config, and goes on after a failure. Of the options it takes For, Tell and Kubeconfigs.
func ReleaseCluster(ctx context.Context, scope ClusterScope, opts ReleaseOptions) error {
	conn := opts.Kubeconfigs.Connect(scope.Connection, kube.Options{DryRun: scope.DryRun})
	defer conn.Close()
	for _, namespace := range scope.Namespaces {
		// A list there would be empty, and pass for nothing held.
		if _, err := conn.Do(ctx, kube.Request{Path: kube.Namespaces.Path("", namespace)}); apierrors.IsNotFound(err) {
			return fmt.Errorf("there is no namespace %q: check --namespace", namespace)
		}
	}
	records, err := inventory.Records(ctx, conn, scope.Namespaces)
	if errors.Is(err, inventory.ErrNotSearched) {
		return err
	}
	r := &clusterRelease{release: newRelease(opts, err), ClusterScope: scope, conn: conn}
	holds := r.listHolds(records)
	remedies := r.listRemedies(ctx)
	if scope.DryRun {
		return errors.Join(r.errs...)
	}
	loop.Each(holds, parallelReleases, func(_ int, hold inventory.Record) { r.undoListed(ctx, hold.Subject, hold.Facts) })
	r.errs = append(r.errs, remedy.New(remedy.Options{Spec: remedies, Cluster: conn, Notify: r.tellDone(undone)}).Undo(ctx, r.For))
	return errors.Join(r.errs...)
}

type clusterRelease struct {
	*release
	ClusterScope
	conn *kube.Connection
}

// wants reports whether a record is to go. One that only keeps a daemon off goes when no trace is to be left.
func (r *clusterRelease) wants(inForce, upstream bool) bool {
	disposal, _ := policy.Sweep(policy.Item{Complete: true, Asked: (inForce || r.For == 0) && (!upstream || r.Upstream)})
	return disposal == policy.Undo
}

func (r *clusterRelease) listHolds(records []inventory.Record) (chosen []inventory.Record) {
	for _, record := range records {
		line := fmt.Sprintf("%s: %s", record.Subject, whoseHold(record))
		switch wanted, asleep := r.wants(record.Held(), record.Upstream()), policy.MayWake(record.Life); {
		case record.Facts.Doubt != "":
			r.tell(leftAlone, fmt.Sprintf("%s: it has the record of a hold, but %s", record.Subject, notBelieved(record)), nil)
		case !wanted && record.Held():
			r.tell(leftAlone, line+"; --upstream releases it too", nil)
		case !wanted:
		case asleep != nil && record.Held():
			r.tell(leftAlone, "", fmt.Errorf("%s: %w", record.Subject, asleep))
		default:
			r.tell(listed(r.DryRun), line, nil)
			chosen = append(chosen, record)
		}
	}
	return chosen
}

func whoseHold(record inventory.Record) string {
	hold := record.Facts.Hold
	switch {
	case !record.Held():
		return "not held, but it has the record of an earlier hold or release"
	case record.Upstream():
		return "held by dependency-watchdog"
	case hold == nil || hold.Owner == "":
		return "held by Blackwatch; the record of which instance is lost"
	}
	text := "held by instance " + hold.Owner
	if hold.Group != "" {
		text += " (" + hold.Group + ")"
	}
	if hold.Target != "" {
		text += " for target " + hold.Target
	}
	return fmt.Sprintf("%s since %s, because %s", text, hold.Since.UTC().Format(time.RFC3339), report.Brief(hold.Cause))
}

// listRemedies returns a spec that covers what it has listed.
func (r *clusterRelease) listRemedies(ctx context.Context) config.Target {
	found, err := remedy.Find(ctx, r.conn, remedy.Search{Namespaces: r.Namespaces, NotInForce: r.wants(false, false)})
	r.errs = append(r.errs, err)
	for _, record := range found.Records {
		line := record.What
		if len(record.Objects) > 0 {
			line += ": " + report.Names(record.Objects)
		}
		r.tell(listed(r.DryRun), line, nil)
	}
	return found.Spec
}
