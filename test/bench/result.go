package main

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"
)

type result struct {
	// For each shoot that answers, if it happened at all: from the threshold to
	// kube-controller-manager at zero, and from the reconnect to its old count.
	late, back []time.Duration

	inTime                    int // held before the oldest Lease reached the grace period
	falseActions, notRestored int

	steady                    usage
	peakMemory                int64
	withShoots, withoutShoots holdings

	oldestLease time.Duration // when the kubelets were cut off
}

func (r result) print(out io.Writer, o options) error {
	answering := o.shoots - o.hanging
	shootMinutes := float64(o.shoots) * r.steady.elapsed.Minutes()
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	row := func(name, format string, args ...any) {
		_, _ = fmt.Fprintf(table, "%s\t%s\n", name, fmt.Sprintf(format, args...)) // Flush reports the error
	}
	row("binary", "%s", o.binary)
	row("seed", "%d shoots (%d hanging), %d nodes, grace period %s, %d cores", o.shoots, o.hanging, o.nodes, o.grace, runtime.NumCPU())
	row("late, median / worst", "%s / %s", quantile(r.late, answering, 0.5), quantile(r.late, answering, 1))
	row("shoots in time", "%d of %d", r.inTime, answering)
	row("controller-manager back, median / worst", "%s / %s", quantile(r.back, answering, 0.5), quantile(r.back, answering, 1))
	row("peak memory", "%.0f MiB", float64(r.peakMemory)/(1<<20))
	row("CPU a shoot-minute", "%.1f ms", r.steady.cpu.Seconds()*1000/shootMinutes)
	row("shoot requests, KiB a shoot-minute", "%.2f, %.0f", r.steady.shootRequests/shootMinutes, float64(r.steady.shootBytes)/1024/shootMinutes)
	row("seed requests a shoot-minute", "%.2f", r.steady.seedRequests/shootMinutes)
	row("false actions", "%d", r.falseActions)
	row("Deployments not restored", "%d", r.notRestored)
	row("goroutines, with / without shoots", "%d / %d", r.withShoots.goroutines, r.withoutShoots.goroutines)
	row("connections to shoots, with / without", "%d / %d", r.withShoots.shootConnections, r.withoutShoots.shootConnections)
	if period := o.grace / 4; r.oldestLease > period*5/4 {
		row("warning", "a Lease was %s old before the outage: this machine cannot renew them all every %s", r.oldestLease.Round(time.Second), period)
	}
	return table.Flush()
}

// quantile ranks the shoots for which it never happened last, so that they cannot flatter the figure.
func quantile(happened []time.Duration, shoots int, q float64) string {
	rank := min(int(q*float64(shoots)), shoots-1)
	if rank >= len(happened) {
		return "never"
	}
	return fmt.Sprintf("%.2f s", slices.Sorted(slices.Values(happened))[rank].Seconds())
}
