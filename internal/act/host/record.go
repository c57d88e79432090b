package host

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"reflect"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

const (
	recordsDir    = "records"
	kindUnit      = "unit"
	kindStaticPod = "staticpod"

	// lockTimeout outlasts the few calls to systemd that are made under the lock.
	lockTimeout = 4 * busTimeout
	lockRetry   = 5 * time.Millisecond
)

// key names a subject. It is spelled out in the name of the record's file, so a damaged record still says whose it is.
type key struct{ kind, name string }

func (k key) file() string { return k.kind + "-" + url.PathEscape(k.name) + ".json" }

func parseKey(file string) (key, bool) {
	kind, escaped, _ := strings.Cut(strings.TrimSuffix(file, ".json"), "-")
	name, err := url.PathUnescape(escaped)
	k := key{kind, name}
	return k, err == nil && (kind == kindUnit || kind == kindStaticPod) && k.file() == file
}

// record is what has been done to a subject. One that says nothing has no file.
type record struct {
	header
	Hold       *model.Hold     `json:"hold,omitempty"`
	Override   *model.Override `json:"override,omitempty"`
	Restarting bool            `json:"restarting,omitempty"`
	// Stopped has the units that the hold of a unit stopped.
	Stopped []policy.StoppedUnit `json:"stopped,omitempty"`
}

func (r record) equal(other record) bool { return reflect.DeepEqual(r, other) }

// read always goes to the disk, since `release` writes there too.
func (h *Host) read(k key) (record, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	stored, err := h.readStored(k)
	unsaved, ok := h.unsaved[k]
	if ok && unsaved.stored.equal(stored) && (err == nil || isLost(err)) {
		return unsaved.record, nil
	}
	delete(h.unsaved, k)
	return stored, err
}

func (h *Host) readStored(k key) (record, error) {
	if h.dir == "" {
		return record{}, nil
	}
	return readJSON[record](h.path(recordsDir, k.file()))
}

// isLost reports whether a record cannot be read, as opposed to being one of a later release.
func isLost(err error) bool { return errors.Is(err, errDamaged) || isDiskFault(err) }

// lostHold stands in for the record of a hold that only a file's name proves. It began when that file got its name.
func lostHold(proof string) *model.Hold {
	var stat unix.Stat_t
	if unix.Lstat(proof, &stat) != nil {
		return nil
	}
	return policy.LostHold(time.Unix(stat.Ctim.Unix()))
}

// unitProof is an empty file that exists while a unit is held. It tells our stop from the owner's if the record is damaged.
func (h *Host) unitProof(k key) string { return h.path(recordsDir, k.file()+".held") }

// write must be called under the lock.
func (h *Host) write(k key, r record) error {
	empty := r.Hold == nil && r.Override == nil && !r.Restarting
	if empty && h.dir == "" {
		return nil
	}
	if err := h.writable(); err != nil {
		return err
	}
	path, proof := h.path(recordsDir, k.file()), h.unitProof(k)
	if r.Hold == nil {
		_ = os.Remove(proof) // if this fails, so does the write
	}
	var err error
	if r.Version = formatVersion; empty {
		err = removeFile(path)
	} else if err = writeJSON(path, r); isFull(err) {
		err = h.writeReserved(k, r)
	}
	if err != nil {
		return fmt.Errorf("write its record: %w", err)
	}
	if k.kind == kindUnit && r.Hold != nil && lostHold(proof) == nil {
		_ = os.WriteFile(proof, nil, 0o600) // the record is proof enough while it is whole
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.unsaved, k)
	return nil
}

// locked runs change while no other goroutine or process is changing a subject.
func (h *Host) locked(ctx context.Context, change func() error) error {
	if h.readOnly {
		return errReadOnly
	}
	if h.dir == "" {
		return change()
	}
	_ = makeDir(h.dir) // someone may have removed it; if it stays away, the lock fails
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	for {
		lock, err := tryLock(h.path("records.lock"))
		if err == nil {
			defer lock.Close()
			return change()
		}
		if !errors.Is(err, errLocked) { // a disk that cannot have the lock must not keep a manifest where it is
			return change()
		}
		if !loop.Sleep(ctx, lockRetry) {
			return fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}
