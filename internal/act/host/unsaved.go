package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// writeCheckLife keeps a fleet's preflight checks from each syncing a file.
const writeCheckLife = 5 * time.Second

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// isUnwritable reports whether err comes from a disk that is full or read-only.
func isUnwritable(err error) bool {
	return isFull(err) || errors.Is(err, unix.EROFS) || errors.Is(err, fs.ErrPermission)
}

// isDiskFault reports whether err comes from the file system, whatever is wrong with it.
func isDiskFault(err error) bool {
	_, is := errors.AsType[unix.Errno](err)
	return is
}

// An unsavedRecord stands in for the stored one, until it can be written or someone else has replaced that.
type unsavedRecord struct {
	record, stored record
	err            error
}

// writeOrKeep is write for a change that goes ahead whatever the disk does: what that will not take is kept in memory.
func (h *Host) writeOrKeep(k key, r record) error {
	err := h.write(k, r)
	if !isDiskFault(err) {
		return err
	}
	h.keep(k, r, err)
	return nil
}

func (h *Host) keep(k key, r record, why error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	stored, _ := h.readStored(k) // a damaged record is replaced all the same
	h.unsaved[k] = unsavedRecord{r, stored, why}
}

// unsavedByOperator returns a record that will end with the `release` command that made it.
func (h *Host) unsavedByOperator(k key) (unsavedRecord, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	unsaved, ok := h.unsaved[k]
	return unsaved, ok && h.byOperator
}

func (u unsavedRecord) releaseError() error {
	return fmt.Errorf("it is back, but a daemon will not learn for how long to keep off it: %w", u.err)
}

// CheckStateDir says why no new file could be written now, if so. Otherwise it saves the records that were waiting.
func (h *Host) CheckStateDir(ctx context.Context) error {
	if h.writable() != nil {
		return nil
	}
	return h.locked(ctx, func() error {
		h.mu.Lock()
		fresh, unsaved := time.Since(h.lastWritable) < writeCheckLife, slices.Collect(maps.Keys(h.unsaved))
		h.mu.Unlock()
		if fresh && len(unsaved) == 0 {
			return nil
		}
		trial := h.path(recordsDir, "trial")
		err := writeFile(trial, []byte("\n"))
		if err == nil {
			err = removeFile(trial)
		}
		if errno, ok := errors.AsType[unix.Errno](err); ok {
			return fmt.Errorf("cannot write to the state directory %s (%w), so this cannot be recorded; releases go on", h.dir, errno)
		}
		for _, k := range unsaved {
			if r, readErr := h.read(k); readErr == nil {
				err = errors.Join(err, h.write(k, r))
			}
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.lastWritable = time.Now()
		return err
	})
}
