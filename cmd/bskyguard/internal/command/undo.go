package command

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/compose"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) undoCommand() *cli.Command {
	return &cli.Command{
		Name: "undo", Usage: "delete the posts, likes, reposts and follows of a batch or since a time, or one post", ArgsUsage: "[BATCH|POST] [ITEM...]", Action: a.undo,
		Description: "It shows the list and asks first. It works during a pause, and is safe to run again.",
		Flags: append(limitFlags(),
			&cli.StringFlag{Name: "since", Usage: "take back what was sent since `WHEN`: 90m, 24h, 7d, 2026-01-02 (UTC) or an RFC 3339 time"},
			&cli.BoolFlag{Name: "dry-run", Usage: "only show the list"},
			&cli.BoolFlag{Name: "yes", Usage: "do not ask"},
			&cli.DurationFlag{Name: "wait", DefaultText: "no wait", Validator: positive[time.Duration],
				Usage: "wait up to `DURATION` in all for room in the server's limits"},
			byFlag(),
		),
	}
}

func (a *app) undo(ctx context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() == cmd.IsSet("since") {
		return badInput("say what to undo: a BATCH, a POST's address, or --since WHEN")
	}
	if err := a.checkCanConfirm(cmd); err != nil {
		return err
	}
	scope, err := undoScope(cmd)
	if err != nil {
		return err
	}
	who, err := by(cmd)
	if err != nil {
		return err
	}
	if err := a.open(ctx, mustExist); err != nil {
		return err
	}
	c, err := a.connect(ctx, guardedxrpc.WithWriteLimits(cmd.Int("hourly-points"), cmd.Int("daily-points")))
	if err != nil {
		return err
	}
	looking := a.progress("looking at what was sent")
	list, err := guardedxrpc.ListUndo(ctx, c, scope)
	if looking.stop(); err != nil {
		return err
	}
	if !a.json {
		a.printUndoList(list)
	}
	if n := list.Count(ledgerfile.UndoToDelete); n > 0 && !cmd.Bool("dry-run") {
		if !cmd.Bool("yes") {
			if yes, err := a.confirm(ctx, "Delete "+plain.Count(n, "record")+" for good?", "deleted", "deletes"); !yes {
				return err
			}
		}
		if err = a.deleteListed(ctx, c, &list, who, cmd.Duration("wait")); !a.json {
			a.print("Deleted %d of %s.", list.Count(ledgerfile.UndoDeleted), plain.Count(n, "record"))
		}
	}
	if n := list.Count(ledgerfile.UndoUnknown); n > 0 && err == nil && !cmd.Bool("dry-run") {
		err = exit(exitUnknown, "%s may yet arrive; run undo again later", plain.Count(n, "write"))
	}
	if a.json {
		a.printJSON(struct {
			ledgerfile.UndoList
			failure
		}{list, failureOf(err)})
	}
	return err
}

func undoScope(cmd *cli.Command) (scope ledgerfile.UndoScope, err error) {
	switch first := cmd.Args().First(); {
	case !cmd.Args().Present():
		scope.Since, err = since(cmd)
	case !strings.Contains(first, "/"):
		scope.Batch, scope.Items, err = batchAndItems(cmd)
	case cmd.Args().Len() > 1:
		err = badInput("undo takes one post at a time")
	default:
		if _, err := compose.TargetURI(first); err != nil {
			return scope, badInput("%w", err)
		}
		scope.Post = first
	}
	return scope, err
}

func (a *app) printUndoList(list ledgerfile.UndoList) {
	for _, section := range []struct {
		result  ledgerfile.UndoResult
		heading string
	}{
		{ledgerfile.UndoToDelete, "To delete:"},
		{ledgerfile.UndoKept, "Cannot be taken back:"},
		{ledgerfile.UndoUnknown, "Outcome unknown:"},
	} {
		if list.Count(section.result) == 0 {
			continue
		}
		a.print("%s", section.heading)
		for _, it := range list.Items {
			if it.Result != section.result {
				continue
			}
			a.print("  %s %s: %s", it.At.Format(time.RFC3339), it.Kind, shorten(cmp.Or(it.Text, it.Target, it.URI.String()), maxExcerpt))
			if it.Reason != "" {
				a.print("     (%s)", it.Reason)
			}
		}
	}
	if n := list.Count(ledgerfile.UndoGone); n > 0 {
		a.print("Already deleted: %s.", plain.Count(n, "record"))
	}
	if list.Count(ledgerfile.UndoToDelete) == 0 {
		a.print("Nothing to delete.")
	}
}

// deleteListed undoes the list's scope, waiting for the server's limits as long as
// it may, and marks in the list what it deleted.
func (a *app) deleteListed(ctx context.Context, c *atclient.APIClient, list *ledgerfile.UndoList, who string, wait time.Duration) error {
	deadline := time.Now().Add(wait)
	bar := a.progress("deleting")
	defer bar.stop()
	bar.total.Store(int64(list.Count(ledgerfile.UndoToDelete)))
	for {
		before := list.Count(ledgerfile.UndoDeleted)
		latest, err := guardedxrpc.Undo(ctx, c, list.Scope, who, func(done, _ int) { bar.done.Store(int64(before + done)) })
		if latest.Items != nil {
			*list = keepDeleted(latest, *list)
		}
		var until time.Time
		if held, ok := errors.AsType[*guardedxrpc.HeldError](err); ok {
			until = held.Until
			err = exit(exitTryAgain, "the server's write limits have no room for the rest until %s; run undo again then, or give it --wait", plain.Time(until))
		} else if e, ok := errors.AsType[*atclient.APIError](err); ok && e.StatusCode == http.StatusTooManyRequests {
			until, err = time.Now().Add(time.Minute), exit(exitTryAgain, "%w\nRun undo again later, or give it --wait", err)
		}
		if until.IsZero() || until.After(deadline) {
			return err
		}
		select {
		case <-time.After(time.Until(until)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// keepDeleted returns latest with what an earlier pass deleted still marked so,
// where latest only found it gone.
func keepDeleted(latest, earlier ledgerfile.UndoList) ledgerfile.UndoList {
	deleted := map[string]bool{}
	for _, it := range earlier.Items {
		if it.Result == ledgerfile.UndoDeleted {
			deleted[it.URI.String()] = true
		}
	}
	for i, it := range latest.Items {
		if it.Result == ledgerfile.UndoGone && deleted[it.URI.String()] {
			latest.Items[i].Result = ledgerfile.UndoDeleted
		}
	}
	return latest
}
