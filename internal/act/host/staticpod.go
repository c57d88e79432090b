package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/restarter"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// restartPause is how long a manifest stays away for a restart. The kubelet hears of it through inotify, and
// finishes stopping the old pod before it starts the new one.
const restartPause = 5 * time.Second

var errHeld = errors.New(policy.IsHeld)

// staticPod is a manifest that is stopped by renaming it to a dot file beside itself. A rename is atomic and keeps
// content, mode and owner. The new name says that we moved it and why, so it comes back even if its record is lost.
type staticPod struct {
	host *Host
	path string
}

// StaticPod returns the static pod whose manifest is at path.
func (h *Host) StaticPod(path string) Subject {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.givenDirs[filepath.Dir(path)] = true
	return &staticPod{host: h, path: filepath.Clean(path)}
}

func (p *staticPod) String() string { return "static pod " + p.path }

func (p *staticPod) key() key            { return key{kindStaticPod, p.path} }
func (p *staticPod) heldPath() string    { return p.beside(suffixHeld) }
func (p *staticPod) restartPath() string { return p.beside(suffixRestarting) }

// manifest is a static pod as it was when looked at.
type manifest struct {
	*staticPod
	record record
	// damaged is set if the record cannot be read.
	damaged bool
	// Which of its three names exist.
	inPlace, held, restarting bool
	// seen is filled in by Look.
	seen process
}

func (p *staticPod) look() (manifest, error) {
	m := manifest{staticPod: p}
	var err error
	m.record, err = p.host.read(p.key())
	if m.damaged = isLost(err); err != nil && !m.damaged {
		return m, err
	}
	m.record.Override = cmp.Or(p.linkedOverride(), m.record.Override)
	// The names are read one at a time, so a rename could hide the file from a single pass.
	for range 2 {
		var errs [3]error
		m.inPlace, errs[0] = isFile(p.path)
		m.held, errs[1] = isFile(p.heldPath())
		m.restarting, errs[2] = isFile(p.restartPath())
		if err = errors.Join(errs[:]...); err != nil || m.exists() {
			break
		}
	}
	return m, err
}

func isFile(path string) (bool, error) {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	case !info.Mode().IsRegular() && info.Mode().Type() != fs.ModeSymlink:
		return false, fmt.Errorf("%s is not a file: name the pod's manifest", path)
	}
	return true, nil
}

func (m manifest) exists() bool { return m.inPlace || m.held || m.restarting }

func (p *staticPod) Look(ctx context.Context, _ scaler.Priority) ([]scaler.Object, error) {
	m, err := p.look()
	if err != nil || !m.exists() && m.record.Hold == nil && !m.damaged {
		return nil, err
	}
	m.seen = m.answeringProcess(ctx)
	return []scaler.Object{m}, nil
}

func (p *staticPod) Check(ctx context.Context) error {
	if err := p.host.CanHold(); err != nil {
		return err
	}
	m, err := p.look()
	if err != nil {
		return err
	}
	m.process()                      // a process's age is counted from when it is first seen
	_ = p.host.prepare(ctx, p.key()) // it can be held without a record
	dir := filepath.Dir(p.path)
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot rename files in %s (%w): run as its owner, with it in the unit's ReadWritePaths", dir, err)
	}
	return nil
}

func (m manifest) Facts() scaler.Facts {
	// A restart that nobody is running any more is released like a hold.
	_, running := m.host.restarting.Load(m.path)
	abandoned := m.restarting && !running
	down := !m.inPlace && (!m.restarting || abandoned)
	f := scaler.Facts{
		Marked: m.record.Hold != nil || m.held || abandoned || m.damaged,
		Down:   down, Stopped: down && !m.seen.runs(), Ready: m.inPlace && (m.seen.answered || m.seen.unseen != ""),
		Unseen: m.seen.unseen, Hold: m.record.Hold, Override: m.record.Override,
	}
	if f.Hold == nil && m.held {
		f.Hold, f.RecordLost = lostHold(m.heldPath()), true
	}
	if down && m.seen.runs() {
		f.Running = fmt.Sprintf("its process still listens on %s: the kubelet is down, busy or waiting for it to end", m.seen.socket.Address)
	}
	return f
}

// change runs do under the lock, unless the manifest or its record has changed since m was read.
func (m manifest) change(ctx context.Context, do func() error) error {
	return m.host.locked(ctx, func() error {
		now, err := m.look()
		if err != nil {
			return err
		}
		if !now.record.equal(m.record) || now.inPlace != m.inPlace || now.held != m.held || now.restarting != m.restarting {
			return scaler.ErrChanged
		}
		return do()
	})
}

func (m manifest) Hold(ctx context.Context, hold model.Hold) error {
	return m.change(ctx, func() error {
		if err := m.save(record{Hold: &hold}); err != nil {
			return err
		}
		err := m.moveNewest(m.heldPath())
		if err != nil && !m.held {
			return errors.Join(err, m.save(m.record))
		}
		_ = m.host.reserve(m.key()) // in case no check has yet: its name leads a search here
		return err
	})
}

func (m manifest) Release(ctx context.Context, override *model.Override) error {
	err := m.change(ctx, func() error {
		if !m.Facts().Marked {
			return m.save(record{Override: override, Restarting: m.restarting})
		}
		if override != nil {
			both := m.record
			both.Override = override
			if err := m.save(both); err != nil {
				return err
			}
		}
		if err := m.moveNewest(m.path); err != nil {
			return err
		}
		if err := m.save(record{Override: override}); err != nil {
			return err
		}
		if !m.exists() && m.record.Hold != nil {
			return fmt.Errorf("nothing to put back: the parked manifest %s has been removed", m.heldPath())
		}
		return nil
	})
	return cmp.Or(err, m.unsavedOverride(override))
}

// Forget refuses while the only manifest is parked, since its name is a record too and all that could bring it back.
func (m manifest) Forget(ctx context.Context) error {
	if f := m.Facts(); f.Marked && f.Down && m.exists() {
		return errors.New("its manifest is parked: `blackwatch release` puts it back")
	}
	return m.Release(ctx, nil)
}

// copies returns the manifest's names, newest first. One in place was written after we had moved ours away.
func (m manifest) copies() (copies []string) {
	if m.inPlace {
		copies = append(copies, m.path)
	}
	if m.restarting {
		copies = append(copies, m.restartPath())
	}
	if m.held {
		copies = append(copies, m.heldPath())
	}
	return copies
}

// moveNewest leaves the newest copy of the manifest under the name to, and no other copy in the directory.
func (m manifest) moveNewest(to string) error {
	copies := m.copies()
	if len(copies) == 0 {
		return nil
	}
	for _, older := range copies[1:] {
		if err := m.supersede(older); err != nil {
			return fmt.Errorf("set aside %s, which a newer manifest has replaced: %w", older, err)
		}
	}
	if copies[0] == to {
		return nil
	}
	err := moveFile(copies[0], to)
	if errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		return scaler.ErrChanged
	}
	return err
}

// supersede moves an outdated copy to the state directory, where it can never be started by mistake.
// If that has no room, the copy stays beside the manifest under a name that nothing reads.
func (p *staticPod) supersede(parked string) error {
	if err := p.host.writable(); err != nil {
		return err
	}
	data, err := os.ReadFile(parked)
	if err == nil {
		name := filepath.Base(p.path) + time.Now().UTC().Format(".20060102T150405.000000Z")
		err = writeFile(p.host.path("superseded", name), data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a dangling link has nothing to keep
		return os.Rename(parked, p.beside(suffixSuperseded))
	}
	return removeFile(parked)
}

func (p *staticPod) Candidates(context.Context) ([]restarter.Candidate, error) {
	m, err := p.look()
	if err != nil {
		return nil, err
	}
	if !m.exists() {
		return nil, restarter.ErrMissing
	}
	old, outcome := m.process(), ""
	c := restarter.Candidate{Name: p.String(), Outcome: func() string { return outcome }}
	c.ID, c.Group = p.path, p.String()
	if old.runs() {
		c.Started, c.TimesOut = old.since, old.timesOut
	} else if old.unseen == "" {
		c.NoProcessSince = old.since
	}
	c.Restart = func(ctx context.Context) (err error) {
		if err = p.parkBriefly(ctx); err == nil {
			outcome, err = p.awaitSuccessor(ctx, old)
		}
		return err
	}
	if err := p.host.CanHold(); err != nil {
		c.Refusal = err.Error()
	} else if m.isHeld() {
		c.Refusal = policy.IsHeld
	}
	return []restarter.Candidate{c}, nil
}

func (m manifest) isHeld() bool { return m.held || m.record.Hold != nil }

func (p *staticPod) parkBriefly(ctx context.Context) error {
	if _, running := p.host.restarting.LoadOrStore(p.path, true); running {
		return errors.New("it is being restarted already")
	}
	defer p.host.restarting.Delete(p.path)

	err := p.host.locked(ctx, func() error {
		m, err := p.look()
		switch {
		case err != nil:
			return err
		case m.isHeld():
			return errHeld
		case !m.exists():
			return restarter.ErrMissing
		}
		if err := p.host.write(p.key(), record{Override: m.record.Override, Restarting: true}); err != nil {
			return err
		}
		return m.moveNewest(p.restartPath())
	})
	if err == nil {
		loop.Sleep(ctx, restartPause) // a daemon that is stopping only cuts the pause short
	}
	return errors.Join(err, p.finishRestart(context.WithoutCancel(ctx)))
}

// finishRestart puts back a manifest that was parked for a restart, unless a hold has taken it over.
func (p *staticPod) finishRestart(ctx context.Context) error {
	for {
		m, err := p.look()
		if err != nil || !m.restarting && !m.record.Restarting {
			return err
		}
		err = m.change(ctx, func() error {
			if m.restarting {
				if err := m.moveNewest(p.path); err != nil {
					return err
				}
			}
			m.record.Restarting = false
			return p.save(m.record)
		})
		if errors.Is(err, scaler.ErrChanged) {
			continue
		}
		if err != nil {
			return fmt.Errorf("put back %s from %s: %w", p.path, p.restartPath(), err)
		}
		return nil
	}
}
