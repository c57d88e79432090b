// Blackwatch watches Kubernetes control planes from outside. When something that controllers depend on goes black,
// it names the cause, stops the controllers that would make things worse, and afterwards puts everything back.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/blackwatch-dev/blackwatch/internal/show/logging"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
)

// exitCode ends the process with that code. Joined to another error it prints that one; alone it prints nothing.
type exitCode int

func (exitCode) Error() string { return "" }

func main() {
	code := execute()
	logging.Flush()
	os.Exit(int(code))
}

func execute() exitCode {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	root := newRootCommand()
	root.SetArgs(pluginArgs(root, os.Args))
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	prefix := "blackwatch: "
	for line := range strings.SplitSeq(err.Error(), "\n") {
		if line != "" {
			fmt.Fprintln(logging.Stderr(), prefix+report.Text(line))
			prefix = "  "
		}
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return code
	}
	return 1
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "blackwatch",
		Short:         "Watch Kubernetes control planes from outside, and protect them when a dependency goes black",
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(
		newRunCommand(),
		newCheckCommand(),
		newInitCommand(),
		newRBACCommand(),
		newExplainCommand(),
		newValidateCommand(),
		newStatusCommand(),
		newHistoryCommand(),
		newReleaseCommand(),
		newBypassCommand(),
		newTestPageCommand(),
		newConvertCommand(),
		newProberCommand(),
		newWeederCommand(),
		newVersionCommand(),
	)
	return root
}
