// Package logging sets up the daemon's log.
package logging

import (
	"fmt"
	"strings"

	"github.com/go-logr/logr/funcr"
	"github.com/sirupsen/logrus"
	"k8s.io/klog/v2"
)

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

	// client-go reports every retry. What matters in that reaches the log as a change of state.
	client := log.WithField("source", "client-go")
	klog.SetLogger(funcr.New(func(_, message string) { client.Debug(message) }, funcr.Options{}))
	return log, nil
}
