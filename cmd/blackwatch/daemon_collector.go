package main

import (
	"os"
	"runtime/debug"
	"time"
)

const (
	// calmGCPercent trades CPU, of which a calm daemon uses little, for memory. At 15, collecting is a third of a seed's CPU.
	calmGCPercent = 20
	// backlogGCPercent gives that CPU back while holds wait for it: being in time matters more than memory.
	// At 40, a fleet of 1,000 can take over 300 MiB.
	backlogGCPercent = 30
	// backlogLingers spans the gaps between a fleet's lists of nodes, its holds and its releases.
	backlogLingers = 15 * time.Second
)

// tuneCollector sets Go's collector, unless GOGC has, and returns what to call whenever there is a backlog.
func tuneCollector() (onBacklog func()) {
	if os.Getenv("GOGC") != "" {
		return nil
	}
	calm := time.AfterFunc(0, func() { debug.SetGCPercent(calmGCPercent) })
	return func() {
		if wasLingering := calm.Reset(backlogLingers); !wasLingering {
			debug.SetGCPercent(backlogGCPercent)
		}
	}
}
