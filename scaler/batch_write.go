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
	// outcome counts only if it is settled. Otherwise the dependent writes the object alone.
	settled bool
	outcome error
}

// writeShared patches each object that several rounds have a step for, and moves those steps to their outcomes.
//
// One dependent's value may be what gets a patch refused, and that must not keep the others from being held. So a failure
// settles nothing, and once most patches fail, no more are tried.
func writeShared(rounds []*round) {
	objects := sharedObjects(rounds)
	if len(objects) == 0 {
		return
	}
	ctx, cancel := context.WithCancel(rounds[0].pass)
	defer cancel()
	for _, r := range rounds[1:] {
		defer context.AfterFunc(r.pass, cancel)()
	}
	defer rounds[0].takeTurn()()

	var lead atomic.Int64 // of the patches that worked over those that failed
	loop.Each(objects, parallelWrites, func(_ int, shares []*share) {
		switch {
		case lead.Load() < 0 || ctx.Err() != nil:
		case patchOnce(ctx, shares) != nil:
			lead.Add(-1)
		default:
			lead.Add(1)
		}
	})

	settled := map[Object]bool{}
	for _, s := range slices.Concat(objects...) {
		if s.settled {
			settled[s.due.Object], s.round.outcomes = true, append(s.round.outcomes, s.outcome)
		}
	}
	for _, r := range rounds {
		r.due = slices.DeleteFunc(slices.Clone(r.due), func(due objectStep) bool { return settled[due.Object] })
	}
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
		if s.draftEdit() == nil && s.edit.goesWith(edits) {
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
	if err := confirmAll(ctx); err != nil { // the first may have lapsed while the last was checked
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
		if s.settled, s.outcome = true, err; err == nil {
			s.outcome = s.finish(written)
		}
	}
	return nil
}

// draftEdit does all that a write of its own would, short of sending it.
func (s *share) draftEdit() error {
	ctx, cancel := context.WithTimeout(s.round.pass, writeTimeout)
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

func (s *share) finish(written wholeObject) error {
	ctx, cancel := context.WithTimeout(s.round.pass, writeTimeout)
	defer cancel()
	return s.edit.finish(ctx, written)
}
