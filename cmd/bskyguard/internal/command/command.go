// Package command is the bskyguard program. docs/cli.md is its manual.
package command

import (
	"context"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/demo"
)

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
	a := &app{stdin: stdin, console: console{stdout: stdout, stderr: stderr}}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := a.root().Run(ctx, append([]string{"bskyguard"}, args...))
	if a.ledger != nil {
		_ = a.ledger.Close() // Every entry was durable when its call returned.
	}
	if err == nil {
		err = a.writeErr
	}
	if err == nil {
		return exitOK
	}
	code := exitCode(ctx, err)
	a.warn("%v", err)
	if a.json && !a.wrote {
		a.printJSON(failureOf(err))
	}
	return code
}

// An app is one run of the program.
type app struct {
	console
	ledgerState
	accountChoice
	demo  *demo.Demo // nil unless serve runs one
	stdin io.Reader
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
			&cli.StringFlag{Name: "ledger", Destination: &a.location, DefaultText: "$BSKYGUARD_LEDGER, or a file in the user's config directory",
				Usage: "the ledger's `FILE`, or its postgres:// URL"},
			&cli.StringFlag{Name: "account", DefaultText: "all, or the only one", Usage: "act for, or show, the account with this `HANDLE` or DID"},
			&cli.BoolFlag{Name: "json", Destination: &a.json, Usage: "print JSON"},
		},
		Commands: slices.Concat(
			category("Sending", a.checkCommand(), a.sendCommand(), a.resumeCommand(), a.settleCommand(), a.resolveCommand(), a.skipCommand()),
			category("Serving", a.setupCommand(), a.serveCommand(), a.mcpCommand(), a.accountsCommand(), a.reviewersCommand()),
			category("Approval", a.pendingCommand(), a.reviewCommand(), a.approveCommand(), a.editCommand(), a.rejectCommand()),
			category("Stopping", a.pauseCommand(), a.unpauseCommand(), a.undoCommand()),
			category("History", a.statusCommand(), a.logCommand(), a.auditCommand(), a.reportCommand(), a.replayCommand(), a.exportCommand()),
			category("Upkeep", a.initCommand(), a.botsCommand(), a.optOutCommand(), a.compactCommand(), a.eraseCommand(), a.repairCommand(), a.copyCommand(), a.mockCommand()),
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
			cmd.ArgValidator = a.checkArguments
		}
		return nil
	})
	return root
}

func category(name string, commands ...*cli.Command) []*cli.Command {
	for _, cmd := range commands {
		cmd.Category = name
	}
	return commands
}

func needCommand(_ context.Context, cmd *cli.Command) error {
	var names []string
	for _, sub := range cmd.VisibleCommands() {
		names = append(names, sub.Name)
	}
	if cmd.Args().Present() {
		return badInput("there is no command %q; %s takes %s", cmd.Args().First(), cmd.FullName(), strings.Join(names, ", "))
	}
	return badInput("give a command: %s; see %s --help", strings.Join(names, ", "), cmd.FullName())
}
