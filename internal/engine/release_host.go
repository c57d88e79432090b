package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// A HostRecord is a unit or static pod that was found without a config.
type HostRecord struct {
	Subject scaler.Subject
	Facts   scaler.Facts
	// Unread says why there are no facts. Such a subject may be held.
	Unread error
}

// HostHolds returns what is held on this host, or may be. What it could not search is in the error.
func HostHolds(ctx context.Context, h *host.Host) ([]HostRecord, error) {
	subjects, err := h.Held()
	return readHostRecords(ctx, subjects), err
}

func readHostRecords(ctx context.Context, subjects []host.Subject) (records []HostRecord) {
	for _, subject := range subjects {
		objects, err := subject.Look(ctx, queue.Urgent)
		if err != nil {
			records = append(records, HostRecord{Subject: subject, Unread: err})
		}
		for _, object := range objects {
			records = append(records, HostRecord{Subject: subject, Facts: object.Facts()})
		}
	}
	return records
}

func (r HostRecord) String() string {
	hold := r.Facts.Hold
	switch {
	case r.Unread != nil:
		return fmt.Sprintf("%s: it may be held, but cannot be read: %v", r.Subject, r.Unread)
	case !r.Facts.Marked || !r.Facts.Down:
		return fmt.Sprintf("%s: not held, but it has the record of an earlier hold or release", r.Subject)
	case hold == nil:
		return fmt.Sprintf("%s: stopped by a restart that has not ended, or by a hold whose record is lost", r.Subject)
	}
	end := "with no limit"
	if limit := policy.RecordedEnd(*hold); !limit.IsZero() {
		end = "until " + limit.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("%s: held since %s %s, because %s", r.Subject, hold.Since.UTC().Format(time.RFC3339), end, report.Brief(hold.Cause))
}

// ReleaseHost lists what is held on this host and then, but for a dry run, puts it back. It needs no config, and goes
// on after a failure. Of the options it takes Host, For and Tell.
func ReleaseHost(ctx context.Context, dryRun bool, opts ReleaseOptions) error {
	search := opts.Host.Held
	if opts.For == 0 {
		search = opts.Host.Recorded // to leave no trace, earlier overrides go too
	}
	subjects, err := search()
	r, records := newRelease(opts, err), readHostRecords(ctx, subjects)
	for _, record := range records {
		r.tell(listed(dryRun), record.String(), nil)
	}
	if !dryRun {
		for _, record := range records {
			r.undoListed(ctx, record.Subject, record.Facts)
		}
	}
	return errors.Join(r.errs...)
}
