package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// This file ends the holds on a host at their maxHold when no daemon is there to do it.

// EndOverdueHostHolds is for a daemon that has the state directory, but cannot start.
func EndOverdueHostHolds(ctx context.Context, h *host.Host, now time.Time) (ended []scaler.Subject, _ error) {
	records, err := HostHolds(ctx, h)
	for _, record := range records {
		if !record.Facts.PastRecordedEnd(now) {
			continue
		}
		wasHeld, endErr := endAtLimit(ctx, record, now)
		if err = errors.Join(err, endErr); wasHeld && endErr == nil {
			ended = append(ended, record.Subject)
		}
	}
	return ended, err
}

// ReleaseOverdue is for `release --overdue`, which runs unattended. It tells what it has done with each hold that may be
// overdue, and goes on after a failure.
func ReleaseOverdue(ctx context.Context, h *host.Host, now time.Time, tell func(message string)) error {
	records, err := HostHolds(ctx, h)
	errs := []error{err}
	for _, record := range records {
		if record.Unread != nil {
			errs = append(errs, errors.New(record.String()))
		} else if record.Facts.PastRecordedEnd(now) {
			if refusal := record.Facts.UnattendedRefusal(h.HasDaemon()); refusal != "" {
				tell(fmt.Sprintf("%s: %s", record.Subject, refusal))
				continue
			}
			wasHeld, err := endAtLimit(ctx, record, now)
			if errs = append(errs, err); wasHeld && err == nil {
				tell(fmt.Sprintf("%s: released, since it has been held for its maxHold", record.Subject))
			}
		}
	}
	return errors.Join(errs...)
}

func endAtLimit(ctx context.Context, record HostRecord, now time.Time) (wasHeld bool, _ error) {
	return scaler.Release(ctx, whileOverdue{record.Subject, now}, record.Facts.OverrideAtLimit(now))
}

// whileOverdue hides a hold that a daemon has ended, renewed or prolonged since it was found to be overdue.
type whileOverdue struct {
	scaler.Subject
	now time.Time
}

func (s whileOverdue) Look(ctx context.Context, priority scaler.Priority) ([]scaler.Object, error) {
	objects, err := s.Subject.Look(ctx, priority)
	return slices.DeleteFunc(objects, func(o scaler.Object) bool { return !o.Facts().PastRecordedEnd(s.now) }), err
}
