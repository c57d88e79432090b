package report

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/blackwatch-dev/blackwatch/internal/show/history"
)

// A Source is a running daemon. Its methods answer from memory, so they work while no cluster does.
type Source interface {
	// Report returns a document that the caller may keep but not change.
	Report() Document
	// Alive fails if a loop has stopped making progress, and Ready until the daemon has started.
	Alive() error
	Ready() error
}

// Handler serves /, /status, /history, /metrics, /healthz and /readyz, all read-only.
func Handler(src Source) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{src}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { servePage(w, r, snapshot(src)) })
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = WriteJSON(w, snapshot(src)) // fails only if the client has gone
	})
	mux.HandleFunc("GET /history", func(w http.ResponseWriter, r *http.Request) { serveHistory(w, r.URL.Query(), src.Report().History) })
	// One faulty series must not take every other target's metrics with it.
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	mux.Handle("GET /healthz", health(src.Alive))
	mux.Handle("GET /readyz", health(src.Ready))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, r)
	})
}

func snapshot(src Source) Document {
	d := src.Report()
	d.Time = time.Now()
	if err := src.Alive(); err != nil {
		d.Stalled = err.Error()
	}
	return d
}

// serveHistory narrows the incidents to a target, and to the one whose first entry has a given time, if the query names them.
func serveHistory(w http.ResponseWriter, query url.Values, log *history.Log) {
	incidents := log.Incidents()
	if target := query.Get("target"); target != "" {
		incidents = history.Of(incidents, target)
	}
	if query.Has("incident") {
		first, err := time.Parse(time.RFC3339, query.Get("incident"))
		if err != nil {
			http.Error(w, "incident is not a time such as 2026-03-01T12:00:00Z", http.StatusBadRequest)
			return
		}
		incidents = slices.DeleteFunc(incidents, func(i history.Incident) bool { return !i.Timeline[0].Time.Equal(first) })
	}
	write, contentType := WriteHistoryJSON, "application/json"
	if query.Get("format") == "markdown" {
		write, contentType = WriteHistoryMarkdown, "text/plain; charset=utf-8"
	}
	w.Header().Set("Content-Type", contentType)
	_ = write(w, History{incidents}) // fails only if the client has gone
}

func health(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, Text(err.Error()), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}
