//go:build !linux

package host

import "errors"

func renameExclusive(_, _ string) error { return errors.ErrUnsupported }
