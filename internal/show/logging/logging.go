// Package logging sets up the daemon's log, which never makes anyone wait: a hold must not depend on a log reader.
package logging

import (
	"fmt"
	"io"
	stdlog "log"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/sirupsen/logrus"
	"k8s.io/klog/v2"
)

// flushTimeout is how much of a stop may go to a slow reader of the log.
const flushTimeout = 500 * time.Millisecond

// stderr is set by New. Like the stream that it guards, it belongs to the whole process.
var stderr atomic.Pointer[queue]

// New returns a logger that writes "text" or "json" to standard error, and routes client-go's messages into it.
func New(format, level string) (*logrus.Logger, error) {
	log := logrus.New()
	switch strings.ToLower(format) {
	case "text":
		// Without colours logrus quotes every message, so text from a cluster cannot steer the terminal.
		log.SetFormatter(&logrus.TextFormatter{DisableColors: true, FullTimestamp: true})
	case "json":
		log.SetFormatter(&logrus.JSONFormatter{})
	default:
		return nil, fmt.Errorf("the log format is %q: use text or json", format)
	}
	parsed, err := logrus.ParseLevel(level)
	if err != nil {
		return nil, fmt.Errorf("the log level is %q: use debug, info, warning or error", level)
	}
	log.SetLevel(parsed)

	// Unless SIGPIPE is asked for, Go ends a process whose standard error has lost its reader.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	stderr.Store(newQueue(os.Stderr, func(dropped uint64) []byte {
		notice := log.WithField("lines", dropped).WithTime(time.Now())
		notice.Level, notice.Message = logrus.WarnLevel, "dropped log lines that standard error did not take"
		line, _ := notice.Bytes() // these fields always format
		return line
	}))
	log.SetOutput(Stderr())
	stdlog.SetOutput(Stderr())

	// The standard logger has the stacks of panics, and the errors of net/http.
	stdlog.SetFlags(0)
	stdlog.SetOutput(log.WriterLevel(logrus.ErrorLevel))

	// client-go reports every retry. What matters in that reaches the log as a change of state.
	client := log.WithField("source", "client-go")
	klog.SetLogger(funcr.New(func(_, message string) { client.Debug(message) }, funcr.Options{}))
	return log, nil
}

// Stderr returns standard error: once there is a log, through its queue.
func Stderr() io.Writer {
	if q := stderr.Load(); q != nil {
		return q
	}
	return os.Stderr
}

// Dropped returns how many lines have been lost.
func Dropped() uint64 {
	if q := stderr.Load(); q != nil {
		return q.dropped.Load()
	}
	return 0
}

// Flush waits briefly for the lines that are still queued. Call it before the process ends.
func Flush() {
	if q := stderr.Load(); q != nil {
		q.flush(flushTimeout)
	}
}
