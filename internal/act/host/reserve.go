package host

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
)

// Each subject has two files in reserveDir, which are filled while there is room. On a full disk its record is written
// over one of them and linked into place, which takes no new block or inode. The other keeps the old record whole.
// Their names also say where to look for a parked manifest that has no record, so even an empty one is of use.
const (
	reserveDir = "reserve"
	// reserveSize is one block, and several times a record's size.
	reserveSize = 4096
)

func (h *Host) reserveFiles(k key) [2]string {
	return [2]string{h.path(reserveDir, k.file()+".0"), h.path(reserveDir, k.file()+".1")}
}

// reserve must be called under the lock.
func (h *Host) reserve(k key) error {
	if err := h.writable(); err != nil {
		return err
	}
	err := makeDir(h.path(reserveDir))
	for _, path := range h.reserveFiles(k) {
		if info, statErr := os.Stat(path); statErr != nil || info.Size() < reserveSize {
			err = errors.Join(err, overwritePadded(path, nil))
		}
	}
	return err
}

// prepare gets ready to record a subject's hold, and says why that could not be done now, if so.
func (h *Host) prepare(ctx context.Context, k key) error {
	reserved := h.locked(ctx, func() error { return h.reserve(k) }) == nil
	err := h.CheckStateDir(ctx)
	if reserved && isFull(err) {
		return nil
	}
	return err
}

// writeReserved must be called under the lock.
func (h *Host) writeReserved(k key, r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	path, files := h.path(recordsDir, k.file()), h.reserveFiles(k)
	spare := files[0]
	if isSameFile(spare, path) {
		spare = files[1]
	}
	if err := overwritePadded(spare, data); err != nil {
		return err
	}
	link := path + ".link"
	_ = os.Remove(link) // left by a crash
	if err := os.Link(spare, link); err != nil {
		return err
	}
	if err := os.Rename(link, path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

// overwritePadded writes over a file's blocks without giving them up. JSON ignores the padding.
func overwritePadded(path string, data []byte) error {
	data = append(data, bytes.Repeat([]byte(" "), max(reserveSize-len(data), 0))...)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = f.Truncate(int64(len(data)))
	}
	return errors.Join(err, f.Sync(), f.Close())
}

func isSameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
