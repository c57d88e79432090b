package logging

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// output takes nothing until it is opened, and refuses everything while it is broken.
type output struct {
	open   chan struct{}
	broken atomic.Bool
	text   bytes.Buffer
}

func (o *output) Write(line []byte) (int, error) {
	<-o.open
	if o.broken.Load() {
		return 0, io.ErrClosedPipe
	}
	return o.text.Write(line)
}

func withQueue(t *testing.T, test func(*testing.T, *queue, *output)) {
	synctest.Test(t, func(t *testing.T) {
		out := &output{open: make(chan struct{})}
		q := newQueue(out, func(dropped uint64) []byte { return fmt.Appendf(nil, "dropped %d\n", dropped) })
		defer close(q.entries)
		test(t, q, out)
	})
}

func TestAStalledReaderCostsLinesButNoTime(t *testing.T) {
	for name, c := range map[string]struct{ length, kept int }{
		"many lines": {10, queueLines + 1}, // one is being written
		"long lines": {queueBytes / 8, 8},
	} {
		t.Run(name, func(t *testing.T) {
			withQueue(t, func(t *testing.T, q *queue, out *output) {
				began := time.Now()
				var want strings.Builder
				for i := range c.kept + 3 {
					fmt.Fprintf(q, "%*d\n", c.length-1, i)
					synctest.Wait()
					if i < c.kept {
						fmt.Fprintf(&want, "%*d\n", c.length-1, i)
					}
				}
				q.flush(time.Second)
				if waited := time.Since(began); waited != time.Second || q.dropped.Load() != 3 {
					t.Errorf("waited %s and dropped %d, want only the flush's 1s, and 3", waited, q.dropped.Load())
				}

				close(out.open)
				q.flush(time.Second)
				fmt.Fprintln(q, "later")
				q.flush(time.Second)
				if got := out.text.String(); got != want.String()+"dropped 3\nlater\n" {
					t.Errorf("the output ends in %q", got[len(got)-40:])
				}
			})
		})
	}
}

func TestRefusedLinesAreCountedAndReportedLater(t *testing.T) {
	withQueue(t, func(t *testing.T, q *queue, out *output) {
		out.broken.Store(true)
		close(out.open)
		fmt.Fprintln(q, "one")
		fmt.Fprintln(q, "two")
		q.flush(time.Second)
		out.broken.Store(false)
		fmt.Fprintln(q, "three")
		synctest.Wait()
		if got := out.text.String(); got != "three\ndropped 2\n" {
			t.Errorf("output = %q", got)
		}
	})
}
