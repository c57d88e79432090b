package logging

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"
)

// These hold the burst of a whole fleet's outage, and bound what a reader that has stalled can cost.
const (
	queueLines = 4096
	queueBytes = 4 << 20
)

// A queue is a writer that never waits. It drops the lines that it has no room for, and those that its output refuses.
type queue struct {
	entries chan entry
	size    atomic.Int64
	dropped atomic.Uint64
}

// An entry is a line, or a marker that is closed once all before it is written.
type entry struct {
	line    []byte
	flushed chan struct{}
}

// newQueue starts to write to out, for the life of the process. After a loss it adds the line that notice returns.
func newQueue(out io.Writer, notice func(dropped uint64) []byte) *queue {
	q := &queue{entries: make(chan entry, queueLines)}
	go func() {
		var reported uint64
		for e := range q.entries {
			if e.flushed == nil {
				if _, err := out.Write(e.line); err != nil {
					q.dropped.Add(1)
				}
				q.size.Add(-int64(len(e.line)))
			}
			if dropped := q.dropped.Load(); dropped > reported && (len(q.entries) == 0 || e.flushed != nil) {
				if _, err := out.Write(notice(dropped - reported)); err == nil {
					reported = dropped
				}
			}
			if e.flushed != nil {
				close(e.flushed)
			}
		}
	}()
	return q
}

func (q *queue) Write(line []byte) (int, error) {
	if q.size.Add(int64(len(line))) <= queueBytes {
		select {
		case q.entries <- entry{line: bytes.Clone(line)}:
			return len(line), nil
		default:
		}
	}
	q.size.Add(-int64(len(line)))
	q.dropped.Add(1)
	return len(line), nil
}

func (q *queue) flush(timeout time.Duration) {
	flushed, expired := make(chan struct{}), time.After(timeout)
	select {
	case q.entries <- entry{flushed: flushed}:
	case <-expired:
		return
	}
	select {
	case <-flushed:
	case <-expired:
	}
}
