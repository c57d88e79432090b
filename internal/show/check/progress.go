package check

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

const (
	// quietFor keeps a healthy cluster's check free of progress.
	quietFor    = 1500 * time.Millisecond
	redrawEvery = 250 * time.Millisecond
	// progressWidth fits any terminal: a line that wraps cannot be erased.
	progressWidth = 78
	eraseLine     = "\r\x1b[K"
)

// ShowProgress says which probes are taking long. On a terminal it keeps one line up to date and erases it at stop;
// anywhere else it prints one line.
func ShowProgress(w io.Writer, terminal bool) (update func(waitingFor []string), stop func()) {
	var (
		waiting atomic.Pointer[[]string]
		done    = make(chan struct{})
		drawing sync.WaitGroup
		began   = time.Now()
	)
	drawing.Go(func() {
		for pause := quietFor; ; pause = redrawEvery {
			select {
			case <-done:
				if terminal && pause == redrawEvery {
					fmt.Fprint(w, eraseLine)
				}
				return
			case <-time.After(pause):
			}
			switch names := waiting.Load(); {
			case names == nil || len(*names) == 0:
			case terminal:
				fmt.Fprintf(w, "%s%.*s", eraseLine, progressWidth, fmt.Sprintf("%s: waiting for %s", time.Since(began).Truncate(time.Second), report.Names(*names)))
			default:
				fmt.Fprintf(w, "waiting for %s\n", report.Names(*names))
				return
			}
		}
	})
	return func(names []string) { waiting.Store(new(slices.Clone(names))) }, func() { close(done); drawing.Wait() }
}
