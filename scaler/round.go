package scaler

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

// A round is the writes of one plan. It has the context of its worker's pass, since another worker may make some of them.
type round struct {
	worker   *worker
	pass     context.Context
	priority Priority
	// due has the steps that are still to be made, and outcomes those of the others.
	due      []objectStep
	outcomes []error

	mayHaveLanded atomic.Bool
}

// run makes the writes that it can share with other dependents, and then the rest.
func (r *round) run(direction Want) (written int, _ error) {
	r.worker.scaler.shareWrites(r, direction)
	if len(r.due) > 0 {
		defer r.takeTurn()()
		r.outcomes = append(r.outcomes, writeEach(r.due, r.writeAlone)...)
	}
	return tally(r.outcomes)
}

// takeTurn takes one turn however many objects are due, so that a subject with thousands keeps no other target waiting.
func (r *round) takeTurn() (done func()) {
	inLine, cancel := context.WithTimeout(r.pass, writeTimeout)
	defer cancel()
	return r.worker.scaler.opts.Queue.Turn(inLine, r.priority)
}

// writeAlone is called for several objects at once.
func (r *round) writeAlone(due objectStep) error {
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
