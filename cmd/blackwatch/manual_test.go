package main

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/blackwatch-dev/blackwatch/internal/show/check"
	"github.com/blackwatch-dev/blackwatch/internal/show/report"
	"github.com/blackwatch-dev/blackwatch/probe"
	"github.com/blackwatch-dev/blackwatch/test/manual"
)

const commandsPage = "docs/reference/commands.md"

// commands returns each command by its name, with those that cobra adds.
func commands(t *testing.T) map[string]*cobra.Command {
	t.Setenv("BLACKWATCH_HOST_ROOT", "")
	root := newRootCommand()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	all := map[string]*cobra.Command{}
	for _, cmd := range root.Commands() {
		all[cmd.Name()] = cmd
	}
	return all
}

// flagsOf returns a command's flags by each way to write them.
func flagsOf(cmd *cobra.Command) map[string]*pflag.Flag {
	flags := map[string]*pflag.Flag{}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		flags["--"+f.Name] = f
		if f.Shorthand != "" {
			flags["-"+f.Shorthand] = f
		}
	})
	return flags
}

func TestTheReferenceHasEachCommand(t *testing.T) {
	unlisted := commands(t)
	for _, row := range manual.Read(t, commandsPage).Rows("Command") {
		for _, name := range row.Code("Command") {
			if unlisted[name] == nil {
				t.Errorf("%s is no command, or is listed twice", name)
			}
			delete(unlisted, name)
		}
	}
	for name := range unlisted {
		t.Errorf("%s lacks the command %s", commandsPage, name)
	}
}

func TestTheReferenceHasEachFlagWithItsDefault(t *testing.T) {
	unlisted := map[string]map[string]*pflag.Flag{}
	for name, cmd := range commands(t) {
		unlisted[name] = flagsOf(cmd)
	}
	for _, row := range manual.Read(t, commandsPage).Rows("Flag") {
		owners, spellings := row.Code("Commands"), row.Code("Flag")
		if owners == nil {
			owners = strings.Split(row.Section, " and ")
		}
		for _, command := range owners {
			for i, spelling := range spellings {
				f := unlisted[command][spelling]
				if f == nil {
					t.Errorf("%s %s does not exist, or is listed twice", command, spelling)
					continue
				}
				delete(unlisted[command], spelling)
				var want []string
				if isOff := slices.Contains([]string{"", "false", "[]"}, f.DefValue); !isOff {
					want = []string{manual.Canonical(f.DefValue)}
				}
				if got := row.Defaults(i, len(spellings)); !slices.Equal(got, want) {
					t.Errorf("the page gives %s %s the default %q, want %q", command, spelling, got, want)
				}
			}
		}
	}
	for command, flags := range unlisted {
		for spelling := range flags {
			t.Errorf("%s lacks %s %s", commandsPage, command, spelling)
		}
	}
}

func TestTheManualAndTheHelpUseOnlyFlagsThatExist(t *testing.T) {
	all, code := commands(t), map[string][]string{}
	for _, page := range manual.All(t) {
		code[page.Path()] = page.CodeLines()
	}
	for name, cmd := range all {
		code["the help of "+name] = append(strings.Split(cmd.Example, "\n"), "blackwatch "+cmd.Use)
		cmd.InitDefaultHelpFlag()
	}
	// A command line ends at a pipe, a redirection, a comment or the end of a quotation.
	commandLine := regexp.MustCompile("\\bblackwatch ([a-z-]+)([^|<>#;&)`]*)")
	for source, lines := range code {
		for _, match := range commandLine.FindAllStringSubmatch(strings.Join(lines, ";"), -1) {
			cmd := all[match[1]]
			if cmd == nil {
				continue // blackwatch is also the name of a namespace, a unit and a Helm release
			}
			for _, word := range strings.Fields(match[2]) {
				if spelling, _, _ := strings.Cut(word, "="); len(word) > 1 && word[0] == '-' && flagsOf(cmd)[spelling] == nil {
					t.Errorf("%s has %q, but there is no flag %s", source, match[0], spelling)
				}
			}
		}
	}
}

func TestTheReferenceHasChecksExitCodesInTheirOrder(t *testing.T) {
	states := map[string]probe.State{"Black": probe.Black, "Degraded": probe.Degraded, "Unknown": probe.Unknown, "Up": probe.Up}
	stateName := regexp.MustCompile(`is ([A-Z]\w+)`)
	var target report.Target
	// The first row that applies wins, so each must win over all those below it.
	for _, row := range slices.Backward(manual.Read(t, commandsPage).Rows("Exit code")) {
		named := stateName.FindStringSubmatch(row.Cells["Means"])
		if named == nil {
			t.Fatalf("%q names no state", row.Cells["Means"])
		}
		target.Probes = append(target.Probes, report.Probe{State: states[named[1]]})
		delete(states, named[1])
		if got := check.ExitCode(report.Document{Targets: []report.Target{target}}); strconv.Itoa(got) != row.Cells["Exit code"] {
			t.Errorf("check exits with %d where the page says %v", got, row.Cells)
		}
	}
	for name := range states {
		t.Errorf("%s has no exit code for %s", commandsPage, name)
	}
}

func TestAnErrorExitsWithOneButForCheck(t *testing.T) {
	defer func(args []string) { os.Args = args }(os.Args)
	for name := range commands(t) {
		want := exitCode(1)
		if name == "check" {
			want = check.CouldNotTell
		}
		os.Args = []string{"blackwatch", name, "--no-such-flag"}
		if got := execute(); got != want {
			t.Errorf("%s exits with %d, want %d", name, got, want)
		}
	}
}
