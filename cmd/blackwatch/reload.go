package main

import (
	"context"
	"crypto/sha256"
	"io"
	"os"
	"time"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/engine"
)

const (
	configPoll = 500 * time.Millisecond
	// mostHashed is past the largest file that loads.
	mostHashed = 8 << 20
)

// configFile is the file that the config in use came from. Its content is polled, which needs no special case
// for editors that rename or for a ConfigMap's swap of symbolic links.
type configFile struct {
	path   string
	loaded [sha256.Size]byte
}

func newConfigFile(path string) configFile { return configFile{path, fingerprint(path)} }

// fingerprint is zero for a file that cannot be read, and for a pipe, which reading would drain.
func fingerprint(path string) (sum [sha256.Size]byte) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return sum
	}
	file, err := os.Open(path)
	if err != nil {
		return sum
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	_, _ = io.Copy(hash, io.LimitReader(file, mostHashed))
	return [sha256.Size]byte(hash.Sum(nil))
}

// follow reloads the daemon on each hangup and whenever the file has changed, until ctx ends.
func (f configFile) follow(ctx context.Context, hangups <-chan os.Signal, daemon *engine.Daemon, usable func(*config.Config) error) {
	previous := f.loaded
	for {
		asked := false
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			asked = true
		case <-time.After(configPoll):
		}
		// Half a file can be a valid config that drops dependents, so wait until it has stopped changing.
		current := fingerprint(f.path)
		changed := current != f.loaded && current == previous
		if previous = current; !asked && !changed {
			continue
		}
		f.loaded = current

		host.NotifyReloading()
		cfg, err := config.Load(f.path)
		if err == nil {
			err = usable(cfg)
		}
		if err != nil {
			daemon.ReloadFailed(err)
		} else {
			daemon.Reload(cfg)
		}
		host.NotifyReady()
	}
}
