package command

import (
	"context"
	"io"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"
)

// checkArguments checks the number of arguments against the command's ArgsUsage,
// in which an argument is needed unless it is in brackets, and "..." allows more.
func (a *app) checkArguments(_ context.Context, cmd *cli.Command) error {
	usage := strings.Fields(cmd.ArgsUsage)
	needed := len(usage) - strings.Count(cmd.ArgsUsage, "[")
	if n := cmd.NArg(); n < needed || n > len(usage) && !strings.Contains(cmd.ArgsUsage, "...") {
		return badInput("usage: %s", strings.TrimSpace(cmd.FullName()+" [options] "+cmd.ArgsUsage))
	}
	// An empty --ledger most likely comes from a shell variable that was not set,
	// so the default ledger is not the one that was meant.
	if cmd.IsSet("ledger") && a.location == "" {
		return badInput("--ledger is empty")
	}
	return a.readAccountChoice(cmd)
}

// batchAndItems reads "BATCH [ITEM...]". People count items from 1, and the
// library from 0.
func batchAndItems(cmd *cli.Command) (batch string, items []int, err error) {
	for _, arg := range cmd.Args().Tail() {
		n, err := strconv.Atoi(arg)
		if err != nil || n < 1 {
			return "", nil, badInput("%q is not an item's number; items count from 1", arg)
		}
		items = append(items, n-1)
	}
	return cmd.Args().First(), items, nil
}

func notBlank(s string) error {
	if strings.TrimSpace(s) == "" {
		return badInput("it must not be blank")
	}
	return nil
}

func reasonFlag(usage string) cli.Flag {
	return &cli.StringFlag{Name: "reason", Usage: usage, Required: true, Validator: notBlank}
}

func byFlag() cli.Flag {
	return &cli.StringFlag{Name: "by", Usage: "the `NAME` of the person who decides", DefaultText: "the user's login name", Validator: notBlank}
}

// by returns the name to record with a decision: --by, or else the login name.
func by(cmd *cli.Command) (string, error) {
	if cmd.IsSet("by") {
		return cmd.String("by"), nil
	}
	u, err := user.Current()
	if err != nil {
		return "", badInput("say who decides, with --by: %w", err)
	}
	return u.Username, nil
}

func sinceFlag() cli.Flag {
	return &cli.StringFlag{Name: "since", Usage: "leave out what is older than `WHEN`: 90m, 24h, 7d, 2026-01-02 (UTC) or an RFC 3339 time"}
}

// since returns the time that --since names, or the zero time if it is not set.
func since(cmd *cli.Command) (time.Time, error) { return timeFlag(cmd, "since") }

func timeFlag(cmd *cli.Command, flag string) (time.Time, error) {
	s := cmd.String(flag)
	if !cmd.IsSet(flag) {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, s); err == nil {
			return t, nil
		}
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(s, "d"), 10, 16); err == nil && strings.HasSuffix(s, "d") {
		return time.Now().UTC().AddDate(0, 0, -int(days)), nil
	}
	if d, err := time.ParseDuration(s); err == nil && d >= 0 {
		return time.Now().UTC().Add(-d), nil
	}
	return time.Time{}, badInput("--%s %q is not a duration such as 24h or 7d, a date such as 2026-01-02, or an RFC 3339 time", flag, s)
}

// pairs reads a repeated flag of the form NAME=VALUE, in order.
func pairs(cmd *cli.Command, flag, form string) (all [][2]string, err error) {
	for _, arg := range cmd.StringSlice(flag) {
		name, value, _ := strings.Cut(arg, "=")
		if notBlank(name) != nil || notBlank(value) != nil {
			return nil, badInput("--%s takes %s, not %q", flag, form, arg)
		}
		all = append(all, [2]string{strings.TrimSpace(name), value})
	}
	return all, nil
}

// readInput gives read the file at path, or standard input if path is "-".
func readInput[T any](ctx context.Context, a *app, path string, read func(io.Reader) (T, error)) (T, error) {
	return interruptible(ctx, func() (value T, err error) {
		r := a.stdin
		if path != "-" {
			f, err := os.Open(path)
			if err != nil {
				return value, badInput("%w", err)
			}
			defer f.Close()
			r = f
		}
		if value, err = read(r); err != nil {
			return value, badFile(path, err)
		}
		return value, nil
	})
}

func badFile(path string, err error) error {
	return badInput("%s cannot be used, so nothing was done:\n%w", inputName(path), err)
}

func inputName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// interruptible calls read, but returns as soon as ctx ends, so that Ctrl-C ends
// a wait for input. A blocked read cannot be cancelled, so its goroutine is left
// running; the process is about to exit.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := read()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return *new(T), context.Cause(ctx)
	}
}
