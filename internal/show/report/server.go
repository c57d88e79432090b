package report

import (
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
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
	mux.HandleFunc("GET /history", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = WriteHistoryJSON(w, History{src.Report().History.Incidents()})
	})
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
	return d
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
