package command

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) compactCommand() *cli.Command {
	return &cli.Command{
		Name: "compact", Usage: "move old, finished batches to an archive file", Action: a.compact,
		Description: "It says what it will move and asks first. Agents may keep running. Archived batches can no longer be undone.",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "before", Required: true, Usage: "move what is older than `WHEN`: 30d, 2026-01-02 (UTC) or an RFC 3339 time"},
			&cli.StringFlag{Name: "archive", Usage: "the new `FILE` to move it to", Validator: notBlank,
				DefaultText: "one beside the ledger's file, or else in the current directory"},
		}, rewriteFlags()...),
	}
}

func (a *app) compact(ctx context.Context, cmd *cli.Command) error {
	before, err := timeFlag(cmd, "before")
	if err != nil {
		return err
	}
	if err := a.openToRewrite(ctx, cmd); err != nil {
		return err
	}
	path, err := a.archivePath(cmd)
	if err != nil {
		return err
	}
	run := func(doing string, dryRun bool) (ledgerfile.Compaction, error) {
		p := a.progress(doing)
		defer p.stop()
		c, err := a.ledger.Compact(ctx, before, path, ledgerfile.UpkeepOptions{DryRun: dryRun, Progress: func() { p.done.Add(1) }})
		if errors.Is(err, fs.ErrExist) && cmd.IsSet("archive") {
			err = exitError{err, exitBadInput}
		}
		return c, rewriteError(err)
	}

	if dryRun := cmd.Bool("dry-run"); dryRun || !cmd.Bool("yes") {
		plan, err := run("reading the ledger", true)
		if err != nil {
			return err
		}
		// With nothing to move there may still be a killed run to tidy up after.
		if dryRun || plan.Rows > 0 {
			if a.printCompaction("To move:", plan, before); dryRun {
				return nil
			}
			if yes, err := a.confirm(ctx, "Move them?", "changed", "goes ahead"); !yes {
				return err
			}
		}
	}
	done, err := run("compacting", false)
	if err != nil {
		return err
	}
	a.printCompaction("Moved", done, before)
	dropped, err := a.ledger.DropUnusedBlobs(ctx)
	if dropped > 0 && !a.json {
		a.print("Dropped %s that no draft needs.", plain.Count(dropped, "image"))
	}
	return err
}

// archivePath returns --archive, or else a name that no other archive has.
func (a *app) archivePath(cmd *cli.Command) (string, error) {
	if cmd.IsSet("archive") {
		return cmd.String("archive"), nil
	}
	stem, err := a.locate()
	if err != nil {
		return "", err
	}
	if isDatabase(stem) {
		stem = "bskyguard"
	}
	now := a.ledger.Now()
	return fmt.Sprintf("%s.archive-%s-%s.db", strings.TrimSuffix(stem, filepath.Ext(stem)), now.Format(time.DateOnly), syntax.NewTIDFromTime(now, 0)), nil
}

func (a *app) printCompaction(verb string, c ledgerfile.Compaction, asked time.Time) {
	switch {
	case a.json:
		a.printJSON(c)
		return
	case c.Rows == 0:
		a.print("Nothing to move.")
	default:
		a.print("%s %s (%s) to %s", verb, countBatches(c.Batches), plain.Count(c.Rows, "row"), c.Archive)
	}
	for _, kept := range []struct {
		batches int
		why     string
	}{
		{c.Kept.Unfinished, "not finished"},
		{c.Kept.Recent, "still needed by the guards, which look back to " + plain.Time(c.Before)},
		{c.Kept.Linked, "linked to another that stays"},
	} {
		if kept.batches > 0 {
			a.print("Staying: %s from before %s, %s.", countBatches(kept.batches), plain.Time(asked), kept.why)
		}
	}
}

func countBatches(n int) string {
	return strings.Replace(plain.Count(n, "batch"), "batchs", "batches", 1)
}
