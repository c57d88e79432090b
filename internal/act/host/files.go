package host

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// formatVersion is in every file of the state directory. A release reads all the versions before its own.
const formatVersion = 1

var (
	errLocked  = errors.New("locked by another process")
	errDamaged = errors.New("is damaged")
)

// header starts every file of the state directory.
type header struct {
	Version int `json:"version"`
}

// readJSON returns the zero value for a file that does not exist.
func readJSON[T record | ledgerFile](path string) (T, error) {
	var value, zero T
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return zero, nil
	}
	if err != nil {
		return zero, err
	}
	var head header
	if err := json.Unmarshal(data, &head); err != nil {
		return zero, fmt.Errorf("the record %s %w (%w)", path, errDamaged, err)
	}
	if head.Version < 1 {
		return zero, fmt.Errorf("the record %s %w (it has no version)", path, errDamaged)
	}
	if head.Version > formatVersion {
		return zero, fmt.Errorf("the record %s has version %d, and this release reads up to %d: run the release that wrote it",
			path, head.Version, formatVersion)
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return zero, fmt.Errorf("the record %s %w (%w)", path, errDamaged, err)
	}
	return value, nil
}

func writeJSON[T record | ledgerFile](path string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return writeFile(path, append(data, '\n'))
}

// appendJSON adds a line. It begins with the line break, which ends a line that was torn.
func appendJSON(path string, value ledgerFile) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(append([]byte("\n"), data...))
	return errors.Join(err, f.Sync(), f.Close(), syncDir(filepath.Dir(path)))
}

// writeFile leaves either the old content or the new, even if power fails. Callers take turns for a path, so the
// temporary name is fixed and crashes cannot pile up litter.
func writeFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := makeDir(dir); err != nil {
		return err
	}
	f, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return syncDir(dir)
}

// removeFile succeeds if the file is already gone.
func removeFile(path string) error {
	switch err := os.Remove(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	return syncDir(filepath.Dir(path))
}

// moveFile renames within a directory, and fails with [fs.ErrExist] rather than replace a file.
func moveFile(from, to string) error {
	err := renameExclusive(from, to)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EINVAL) {
		// On such a file system a link is the only exclusive step. A crash here leaves two names for one file.
		if err = unix.Linkat(unix.AT_FDCWD, from, unix.AT_FDCWD, to, 0); err == nil {
			err = unix.Unlink(from)
		}
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return syncDir(filepath.Dir(to))
}

func makeDir(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncDir(filepath.Dir(dir))
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// tryLock takes a lock that lasts until the file is closed or the process dies.
func tryLock(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if isUnwritable(err) {
		if existing, openErr := os.Open(path); openErr == nil {
			f, err = existing, nil
		}
	}
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = errLocked
		}
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return f, nil
}
