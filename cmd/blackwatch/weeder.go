package main

import "github.com/spf13/cobra"

func newWeederCommand() *cobra.Command {
	return upstreamCommand{
		name:     "weeder",
		short:    "Stand in for dependency-watchdog's weeder: restart crash-looping pods once their Service is back",
		lease:    "dwd-weeder-leader-election",
		restarts: true,
	}.cobra()
}
