package admission

import (
	"errors"
	"fmt"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// A ReadError is a request that failed, with the permission that it needs.
type ReadError struct {
	Need string
	Err  error
}

func (e *ReadError) Error() string {
	if NotGranted(e.Err) && !errors.Is(e.Err, kube.ErrStarting) {
		return "not permitted: grant " + e.Need
	}
	return fmt.Sprintf("cannot %s: %s", e.Need, kube.Describe(e.Err))
}

func (e *ReadError) Unwrap() error { return e.Err }

func listFailed(resource kube.Resource, err error) *ReadError {
	return &ReadError{Need: "list " + resource.String(), Err: err}
}
