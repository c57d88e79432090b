package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// A prober is the process being measured.
type prober struct {
	*controlplane.Process
	pprofAddress string
}

// freshCopy writes a program into dir anew. How much of a program counts as resident depends on how it came into the
// page cache: the same file has taken from 22 to 34 MiB.
func freshCopy(program, dir string) (path string, err error) {
	source, err := os.Open(program)
	if err != nil {
		return "", err
	}
	defer func() { _ = source.Close() }()
	fresh, err := os.CreateTemp(dir, "prober")
	if err != nil {
		return "", err
	}
	_, err = io.Copy(fresh, source)
	return fresh.Name(), errors.Join(err, fresh.Chmod(0o700), fresh.Close())
}

func startProber(binary string, args []string) (p *prober, err error) {
	cmd := exec.Command(binary, args...)
	cmd.Env = []string{} // no cluster but ours, and no tuning of the Go runtime
	p = &prober{}
	for _, server := range []string{"metrics", "health", "pprof"} {
		address, err := controlplane.FreeAddress()
		if err != nil {
			return nil, err
		}
		cmd.Args = append(cmd.Args, "--"+server+"-bind-addr="+address)
		if server == "pprof" {
			p.pprofAddress = address
		}
	}
	if p.Process, err = controlplane.StartProcess(cmd); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *prober) readProc(name string) (string, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID(), name))
	return string(data), err
}

// cpu returns the user and system time so far.
func (p *prober) cpu() (time.Duration, error) {
	stat, err := p.readProc("stat")
	if err != nil {
		return 0, err
	}
	// The second field is the program's name, which may hold spaces; utime and stime are the 14th and 15th.
	fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:])
	const tick = 10 * time.Millisecond
	var user, system int64
	_, err = fmt.Sscan(fields[14-3]+" "+fields[15-3], &user, &system)
	return time.Duration(user+system) * tick, err
}

func (p *prober) goroutines(ctx context.Context) (count int, err error) {
	profile, err := harness.FetchProfile(ctx, p.pprofAddress, "goroutine?debug=1")
	if err != nil {
		return 0, err
	}
	_, err = fmt.Sscanf(string(profile), "goroutine profile: total %d", &count)
	return count, err
}

func (p *prober) saveCPUProfile(ctx context.Context, dir, phase string, length time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, length+time.Minute)
	defer cancel()
	return p.saveProfile(ctx, dir, phase+"-cpu.pprof", fmt.Sprint("profile?seconds=", int(length.Seconds())))
}

func (p *prober) saveHeapProfile(ctx context.Context, dir, phase string) error {
	return p.saveProfile(ctx, dir, phase+"-heap.pprof", "heap")
}

// saveProfile does nothing if dir is empty, or for the bare client.
func (p *prober) saveProfile(ctx context.Context, dir, name, query string) error {
	if dir == "" || p.pprofAddress == "" {
		return nil
	}
	profile, err := harness.FetchProfile(ctx, p.pprofAddress, query)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(dir, 0o750), os.WriteFile(filepath.Join(dir, name), profile, 0o600))
}
