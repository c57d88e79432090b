package scaler

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

// A round is the writes of one plan. It has the context of its worker's pass, since another worker may make some of them.
type round struct {
	worker   *worker
	pass     context.Context
	priority Priority
	due      []objectStep

	mayHaveLanded atomic.Bool
}

// run makes the steps. Those on objects that no other dependent shares do not wait for the batch.
func (r *round) run(direction Want) (written int, _ error) {
	b, shares := r.worker.scaler.batchOf(r, direction)
	if len(shares) == 0 {
		return tally(r.writeAlone(r.due))
	}
	var (
		both          loop.Group
		alone, shared []error
	)
	both.Go(func() error { alone = r.writeAlone(unshared(r.due, shares)); return nil })
	both.Go(func() error { shared = r.writeShares(b, shares); return nil })
	_ = both.Wait()
	return tally(append(alone, shared...))
}

func unshared(due []objectStep, shares []*share) []objectStep {
	isShared := map[Object]bool{}
	for _, s := range shares {
		isShared[s.due.Object] = true
	}
	return slices.DeleteFunc(slices.Clone(due), func(step objectStep) bool { return isShared[step.Object] })
}

// writeShares waits for the batch's patches, and then writes alone what they have not settled.
func (r *round) writeShares(b *batch, shares []*share) (outcomes []error) {
	b.written.Do(b.write)
	var unsettled []objectStep
	for _, s := range shares {
		if s.settled {
			outcomes = append(outcomes, s.outcome)
		} else {
			unsettled = append(unsettled, s.due)
		}
	}
	return append(outcomes, r.writeAlone(unsettled)...)
}

func (r *round) writeAlone(due []objectStep) (outcomes []error) {
	if len(due) == 0 {
		return nil
	}
	defer r.takeTurn(r.pass)()
	return writeEach(due, r.writeObject)
}

// takeTurn takes one turn however many objects are due, so that a subject with thousands keeps no other target waiting.
func (r *round) takeTurn(ctx context.Context) (done func()) {
	inLine, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return r.worker.scaler.opts.Queue.TurnToWrite(inLine, r.priority)
}

// writeObject is called for several objects at once.
func (r *round) writeObject(due objectStep) error {
	ctx, cancel := context.WithTimeout(r.pass, writeTimeout)
	defer cancel()
	signature, err := r.prepare(ctx, due)
	if err != nil {
		return err
	}
	err = carryOut(ctx, due.Object, due.Step, signature)
	r.noteSent(due.Step, err)
	return err
}

// prepare makes the last checks before a write, and returns the signature for the record of a new hold.
func (r *round) prepare(ctx context.Context, due objectStep) (signature Hold, _ error) {
	opts := r.worker.scaler.opts
	if opts.BeforeRelease != nil && due.Direction == Up {
		if err := opts.BeforeRelease(ctx, r.priority); err != nil {
			return Hold{}, err
		}
	}
	if err := r.worker.confirmIntent(ctx); err != nil {
		return Hold{}, err
	}
	if inCluster, ok := due.Object.(clusterObject); ok {
		inCluster.prepareWrite(r.priority, r.worker.confirmIntent)
	}
	signature = opts.Signature
	if opts.Onset != nil && due.Verb == policy.Hold {
		signature.Onset = opts.Onset()
	}
	return signature, nil
}

// noteSent remembers a write that was made, or may have been.
func (r *round) noteSent(step policy.Step, err error) {
	// A hedge conflicts with the first attempt if that was made.
	lostToAnotherWriter := errors.Is(err, ErrChanged) && !errors.Is(err, kube.ErrInDoubt)
	if !admission.Unwritten(err) && !lostToAnotherWriter {
		r.mayHaveLanded.Store(true)
		if step.Verb == policy.Hold {
			r.worker.holdMayHaveLanded.Store(true)
		}
	}
}
