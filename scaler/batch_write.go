package scaler

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

// A share is one dependent's part in the patch of one object.
type share struct {
	round *round
	due   objectStep
	edit  fieldEdit
	// settled is set, with the outcome, if the patch was made or the object had changed. If not, the dependent writes it alone.
	settled bool
	outcome error
}

// write patches each shared object once. It stops as soon as one of the sharers has a new intent, which must not wait.
//
// One dependent's value may be what gets a patch refused, and that must not keep the others from being held. So a failure
// settles nothing, and once most patches fail, no more are tried.
func (b *batch) write() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for _, r := range b.rounds {
		if len(b.sharesOf(r)) > 0 {
			defer context.AfterFunc(r.pass, cancel)()
		}
	}
	defer b.rounds[0].takeTurn(ctx)() // all have the same priority

	var worked, failed atomic.Int64
	loop.Each(b.objects, parallelWrites, func(_ int, shares []*share) {
		if ctx.Err() != nil || failed.Load() > worked.Load() {
			return
		}
		if patchOnce(ctx, shares) == nil {
			worked.Add(1)
		} else {
			failed.Add(1)
		}
	})
}

// sharedObjects groups the steps by object, and leaves out the objects that have only one. Dependents that have read
// different versions of an object do not share it: each has decided by what it read.
func sharedObjects(rounds []*round) (objects [][]*share) {
	type version struct{ path, resourceVersion string }
	index := map[version]int{}
	for _, r := range rounds {
		for _, due := range r.due {
			object := due.Object.(*fieldObject) // no other has a batchKey
			read := version{object.path, object.version}
			if _, known := index[read]; !known {
				index[read], objects = len(objects), append(objects, nil)
			}
			objects[index[read]] = append(objects[index[read]], &share{round: r, due: due})
		}
	}
	return slices.DeleteFunc(objects, func(shares []*share) bool { return len(shares) < 2 })
}

// patchOnce makes the edits of one object that go together. It returns the failure that leaves them unsettled.
func patchOnce(ctx context.Context, shares []*share) error {
	var (
		included []*share
		edits    []fieldEdit
	)
	for _, s := range shares {
		if s.draftEdit(ctx) == nil && s.edit.goesWith(edits) {
			included, edits = append(included, s), append(edits, s.edit)
		}
	}
	if len(included) < 2 {
		return nil
	}
	confirmAll := func(context.Context) (err error) {
		for _, s := range included {
			err = errors.Join(err, s.round.worker.confirmIntent(s.round.pass))
		}
		return err
	}
	if err := confirmAll(ctx); err != nil { // the first intent may have lapsed while the last edit was drafted
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	written, err := patchFields(ctx, edits[0].object.conn.Confirming(confirmAll), edits...)
	for _, s := range included {
		s.round.noteSent(s.due.Step, err)
	}
	if err != nil && !errors.Is(err, ErrChanged) {
		return err
	}
	for _, s := range included {
		s.settled, s.outcome = true, err
		if err == nil {
			s.outcome = s.finish(written)
		}
	}
	return nil
}

// draftEdit does all that a write of its own would, short of sending it.
func (s *share) draftEdit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	signature, err := s.round.prepare(ctx, s.due)
	if err != nil {
		return err
	}
	d := draft{object: s.due.Object.(*fieldObject)}
	err = carryOut(ctx, &d, s.due.Step, signature)
	s.edit = d.edit
	return err
}

// finish goes by the dependent's own pass, since it may have to put back a value, whatever the others want by now.
func (s *share) finish(written wholeObject) error {
	ctx, cancel := context.WithTimeout(s.round.pass, writeTimeout)
	defer cancel()
	return s.edit.finish(ctx, written)
}
