package harness

import (
	"path"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

const (
	// A test may begin after a loadWindow in which the machine had spareCores idle, or after longestWait.
	// That keeps all tests within their timeout on a machine that is never idle.
	loadWindow  = 300 * time.Millisecond
	spareCores  = 0.4
	longestWait = 4 * time.Second
)

var (
	// nextToBegin lets tests begin one at a time, so that each sees the load of the one before.
	nextToBegin sync.Mutex
	// begun has the names of the tests that have had their turn.
	begun sync.Map
)

// awaitSpareCPU fits the number of tests that run at once to the machine. Their daemons have timings of a few seconds,
// which an apiserver that is short of CPU would miss.
func awaitSpareCPU(t testing.TB) {
	if hasBegun(t.Name()) {
		return
	}
	begun.Store(t.Name(), true)
	t.Cleanup(func() { begun.Delete(t.Name()) })

	nextToBegin.Lock()
	defer nextToBegin.Unlock()
	for began := time.Now(); time.Since(began) < longestWait; {
		before, err := idleSeconds()
		if err != nil {
			return // only Linux tells
		}
		time.Sleep(loadWindow)
		if after, _ := idleSeconds(); after-before >= spareCores*loadWindow.Seconds() {
			return
		}
	}
}

// hasBegun reports whether a test, or one that it is a subtest of, has begun. A wait would then upset its timings.
func hasBegun(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if _, found := begun.Load(name); found {
			return true
		}
	}
	return false
}

// idleSeconds is the time that all cores together have been idle.
func idleSeconds() (float64, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	stat, err := proc.Stat()
	return stat.CPUTotal.Idle + stat.CPUTotal.Iowait, err
}
