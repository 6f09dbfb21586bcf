// Package command is the bskyguard program. docs/cli.md is its manual.
package command

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// release is the version that this source is, or is on its way to.
const release = "v0.3.0"

// Main runs the program on the process's arguments and streams, and returns its
// exit code.
func Main() int {
	// A signal cancels the work, which still records its outcomes. A second
	// one ends the process as usual.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// Run is Main with the arguments and streams given.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{
		console: console{stdin: stdin, answers: bufio.NewScanner(stdin), stdout: stdout, stderr: stderr},
		env:     readEnvironment(), hourlyPoints: 5_000, dailyPoints: 35_000, // Bluesky's write limits
	}
	if isTerminal(stderr) {
		go a.showProgress()
	}
	err := a.root().Run(ctx, append([]string{"bskyguard"}, args...))
	a.setBusy(false)
	if a.ledger != nil {
		_ = a.ledger.Close() // Every entry was durable when its call returned.
	}
	if err = cmp.Or(err, a.writeErr); err == nil {
		return exitOK
	}
	a.log = nil // The error that ends serve is printed as any command's is.
	a.warn("%v", err)
	if !a.wrote {
		a.printJSON(failureOf(err))
	}
	return exitCode(ctx, err)
}

// An app is one run of the program.
type app struct {
	console
	cmd         *cli.Command // the one that runs
	env         environment
	settings    home.Settings      // empty if the variables describe an account
	settingsErr error              // stops only what needs an account, so that pause still works
	ledger      *ledgerfile.Ledger // nil until it is opened

	// These hold the arguments that many commands share.
	location     string     // --ledger
	only         syntax.DID // the account that --account or the batch names, or "" for all
	accountGiven bool       // by --account
	batch        string
	receipt      ledgerfile.Receipt // of the batch, when the ledger was opened
	items        []int              // of the batch, from 0
	by, ownerURL string
	since        time.Time

	hourlyPoints, dailyPoints int
}

func (a *app) root() *cli.Command {
	root := &cli.Command{
		Name:    "bskyguard",
		Usage:   "guard an agent's Bluesky writes, approve or undo them, and read its ledger",
		Version: version(),
		Description: "To begin, run bskyguard setup HANDLE, and then bskyguard serve.\nTo try it without an account, run: bskyguard serve --demo\n\n" +
			"An item is one write, and a batch is items that the guards judge together. The log command\n" +
			"prints the ID of each batch. Items are numbered from 1, except in JSON, which counts from 0.\n\n" +
			"In place of setup, one account can be given by $" + envHost + ", $" + envIdentifier + " and $" + envPassword + ".\n\n" + exitHelp,
		Flags: []cli.Flag{
			// An empty one most likely comes from a shell variable that was not set, so
			// the default ledger is not the one that was meant.
			&cli.StringFlag{Name: "ledger", Destination: &a.location, Validator: notBlank,
				DefaultText: "$BSKYGUARD_LEDGER, or a file in $" + envHome, Usage: "the ledger's `FILE`, or its postgres:// URL"},
			&cli.StringFlag{Name: "account", DefaultText: "all, or the only one", Usage: "act for, or show, the account with this `HANDLE` or DID"},
			&cli.BoolFlag{Name: "json", Destination: &a.json, Usage: "print JSON"},
		},
		Commands: slices.Concat(
			category("Sending", a.sendingCommands()),
			category("Serving", append(a.setupCommands(), a.servingCommands()...)),
			category("Approval", a.approvalCommands()),
			category("Stopping", a.stoppingCommands()),
			category("History", a.historyCommands()),
			category("People", a.peopleCommands()),
			category("Upkeep", a.upkeepCommands()),
		),
		Writer:         a.stdout,
		ErrWriter:      io.Discard, // Run reports errors, with their control characters escaped.
		ExitErrHandler: func(context.Context, *cli.Command, error) {},

		EnableShellCompletion: true,
		ConfigureShellCompletionCommand: func(cmd *cli.Command) {
			cmd.Hidden, cmd.Category, cmd.Action = false, "Upkeep", needCommand
			cmd.Usage = "print the script that completes commands and flags in a shell"
		},
	}
	_ = root.Walk(func(cmd *cli.Command) error {
		cmd.DisableSliceFlagSeparator = true // A reason may hold a comma.
		cmd.OnUsageError = func(_ context.Context, cmd *cli.Command, err error, _ bool) error {
			return badInput("%w; see %s --help", err, cmd.FullName())
		}
		if cmd.Action == nil {
			cmd.Action = needCommand
		} else {
			cmd.HideHelpCommand = true // or a plan could not be called "help"
			cmd.ArgValidator = a.readArguments
		}
		return nil
	})
	return root
}

func category(name string, commands []*cli.Command) []*cli.Command {
	for _, cmd := range commands {
		cmd.Category = name
	}
	return commands
}

func needCommand(_ context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() {
		return badInput("there is no command %q; see %s --help", cmd.Args().First(), cmd.FullName())
	}
	return badInput("give a command; see %s --help", cmd.FullName())
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return versionOf(info.Main.Version)
	}
	return versionOf("")
}

// versionOf words the version that the go command stamped on a build. That names
// a release only if the commit has a tag, or follows one.
func versionOf(stamped string) string {
	switch {
	case strings.HasPrefix(stamped, "v0.0.0-"):
		return release + " (commit " + stamped[strings.LastIndexByte(stamped, '-')+1:] + ")"
	case strings.HasPrefix(stamped, "v"):
		return stamped
	}
	return release + " (built from source)"
}
