package scaler

import (
	"errors"
	"fmt"
	"slices"

	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

// parallelWrites bounds the writes to one subject's objects, of which there may be thousands.
const parallelWrites = 16

// writeEach returns the outcome of each write.
func writeEach[T any](objects []T, write func(T) error) []error {
	outcomes := make([]error, len(objects))
	loop.Each(objects, parallelWrites, func(i int, object T) { outcomes[i] = write(object) })
	return outcomes
}

// tally returns how many of some writes worked. Of the errors it returns the one that matters most: ErrChanged
// only if there is no other.
func tally(outcomes []error) (written int, err error) {
	errs := slices.DeleteFunc(slices.Clone(outcomes), func(err error) bool { return err == nil })
	if len(errs) == 0 {
		return len(outcomes), nil
	}
	err = errs[max(slices.IndexFunc(errs, func(err error) bool { return !errors.Is(err, ErrChanged) }), 0)]
	if len(errs) > 1 {
		err = fmt.Errorf("%w (and %d more)", err, len(errs)-1)
	}
	return len(outcomes) - len(errs), err
}
