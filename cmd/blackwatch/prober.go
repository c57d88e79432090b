package main

import "github.com/spf13/cobra"

func newProberCommand() *cobra.Command {
	return upstreamCommand{
		name:  "prober",
		short: "Stand in for dependency-watchdog's prober: hold a shoot's controllers while its kubelets are cut off",
		lease: "dwd-prober-leader-election",
	}.cobra()
}
