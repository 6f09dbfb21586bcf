package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/compose"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) stoppingCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name: "pause", Usage: "stop every process that shares the ledger from starting a write, or with --account one of that account's",
			Flags: []cli.Flag{reasonFlag("`WHY` it is paused; the agent is told this"), a.byFlag()}, Action: a.withLedger(a.pause),
		},
		{Name: "unpause", Usage: "let writes start again; it sends nothing itself", Flags: []cli.Flag{a.byFlag()}, Action: a.withLedger(a.unpause)},
		{
			Name: "undo", Usage: "delete the posts, likes, reposts and follows of a batch or since a time, or one post",
			ArgsUsage: "[BATCH|POST] [ITEM...]", Action: a.withLedger(a.undo),
			Description: "It shows the list and asks first. It works during a pause, and is safe to run again.",
			Flags: append(slices.Concat(a.limitFlags(), confirmFlags()), a.byFlag(),
				timeFlag("since", "take back what was sent since", &a.since), waitFlag("wait up to `DURATION` in all for room in the server's limits")),
		},
	}
}

func (a *app) pause(ctx context.Context, cmd *cli.Command) error {
	if err := a.ledger.PauseAccount(ctx, a.only, a.by, cmd.String("reason")); err != nil {
		return err
	}
	defer a.mentionOutbox(ctx)
	return a.printPause(context.WithoutCancel(ctx))
}

func (a *app) unpause(ctx context.Context, _ *cli.Command) error {
	if err := a.ledger.UnpauseAccount(ctx, a.only, a.by); err != nil {
		return err
	}
	return a.printPause(context.WithoutCancel(ctx))
}

// printPause says how the pause now stands.
func (a *app) printPause(ctx context.Context) error {
	p, err := a.ledger.PausedFor(ctx, a.only)
	result := struct {
		Paused bool `json:"paused"`
		*ledgerfile.Pause
	}{p != nil, p}
	switch {
	case err != nil:
		return err
	case p == nil:
		a.printResult(result, "Not paused. To send what you have approved: bskyguard resume --all")
		a.mentionPause(ctx)
	case p.Account == "":
		a.printResult(result, "Paused. No write starts until: %s", a.unpauseLine(*p))
	default:
		a.printResult(result, "Paused. No write of %s starts until: %s", a.personOf(p.Account), a.unpauseLine(*p))
	}
	return nil
}

// unpauseLine returns the command that ends p.
func (a *app) unpauseLine(p ledgerfile.Pause) string {
	if p.Account == "" {
		return "bskyguard unpause"
	}
	return "bskyguard unpause --account " + a.personOf(p.Account).String()
}

func (a *app) describePause(p ledgerfile.Pause) string {
	what := "paused"
	if p.Account != "" {
		what = a.personOf(p.Account).String() + " is paused"
	}
	return fmt.Sprintf("%s by %s since %s: %s", what, p.By, p.At.Format(time.RFC3339), p.Reason)
}

// mentionPause is for commands whose output would otherwise suggest that what is
// approved will go out.
func (a *app) mentionPause(ctx context.Context) {
	pauses, _ := a.ledger.Pauses(ctx) // The command's own work reports a ledger that cannot be read.
	for _, p := range pauses {
		if p.Account == "" || a.shows(p.Account) {
			a.warn("%s; to go on: %s", a.describePause(p), a.unpauseLine(p))
		}
	}
}

// mentionOutbox is for the commands that stop an agent, since neither stops its drafts for good.
func (a *app) mentionOutbox(ctx context.Context) {
	outbox, _ := a.ledger.Outbox(ctx) // The command's own work reports a ledger that cannot be read.
	for _, r := range outbox {
		if a.shows(r.Account) {
			a.warn("batch %s can still go out later; to stop it: bskyguard reject %[1]s --reason WHY", r.Batch)
		}
	}
}

// stoppedByPause words the error of an account's send that met a pause. The library's own
// comes wrapped in the address of a request that was never made.
func (a *app) stoppedByPause(ctx context.Context, account syntax.DID, err error, resume string) error {
	p, _ := a.ledger.PausedFor(ctx, account)
	if p == nil { // It has ended since.
		return exit(exitTryAgain, "%w\nTo go on: bskyguard resume %s", err, resume)
	}
	if !errors.Is(err, guardedxrpc.ErrOutcomeUnknown) {
		err = errors.New(a.describePause(*p))
	}
	return exit(exitTryAgain, "%w\nTo go on: %s, and then bskyguard resume %s", err, a.unpauseLine(*p), resume)
}

func (a *app) undo(ctx context.Context, cmd *cli.Command) error {
	scope, err := a.undoScope(ctx, cmd)
	if err != nil {
		return err
	}
	c, err := a.connect(ctx, a.only)
	if err != nil {
		return err
	}
	a.progress("looking at what was sent")
	list, err := guardedxrpc.ListUndo(ctx, c, scope)
	if err != nil {
		return err
	}
	if !a.json {
		a.printUndoList(list)
	}
	if cmd.IsSet("since") {
		a.mentionOutbox(ctx)
	}
	if n := list.Count(ledgerfile.UndoToDelete); n > 0 && !cmd.Bool("dry-run") {
		if yes, err := a.confirm(ctx, cmd, "Delete "+plain.Count(n, "record")+" for good?", "deleted"); !yes {
			return err
		}
		if err = a.deleteListed(ctx, c, &list, cmd.Duration("wait")); !a.json {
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

// undoScope reads what is to be undone. A post's address also chooses the account.
func (a *app) undoScope(ctx context.Context, cmd *cli.Command) (scope ledgerfile.UndoScope, err error) {
	switch {
	case cmd.Args().Present() == cmd.IsSet("since"):
		return scope, badInput("say what to undo: a BATCH, a POST's address, or --since WHEN")
	case cmd.IsSet("since"):
		return ledgerfile.UndoScope{Since: a.since}, nil
	case !strings.Contains(a.batch, "/"):
		_, err := a.ledger.Receipt(ctx, a.batch)
		return ledgerfile.UndoScope{Batch: a.batch, Items: a.items}, err
	case a.items != nil:
		return scope, badInput("undo takes one post at a time")
	}
	uri, err := compose.TargetURI(a.batch)
	if err != nil {
		return scope, badInput("%w", err)
	}
	settings, err := a.env.settings()
	author, _ := settings.Find(uri.Authority().String()) // Another's post is refused when it is looked for.
	a.only = cmp.Or(a.only, author.DID)
	return ledgerfile.UndoScope{Post: a.batch}, err
}

func (a *app) printUndoList(list ledgerfile.UndoList) {
	section := func(result ledgerfile.UndoResult, heading string) {
		if list.Count(result) > 0 {
			a.print("%s", heading)
		}
		for _, it := range list.Items {
			if it.Result != result {
				continue
			}
			a.print("  %s %s: %s", it.At.Format(time.RFC3339), it.Kind, shorten(cmp.Or(it.Text, it.Target, it.URI.String()), maxExcerpt))
			if it.Reason != "" {
				a.print("     (%s)", it.Reason)
			}
		}
	}
	section(ledgerfile.UndoToDelete, "To delete:")
	section(ledgerfile.UndoKept, "Cannot be taken back:")
	section(ledgerfile.UndoUnknown, "Outcome unknown:")
	if n := list.Count(ledgerfile.UndoGone); n > 0 {
		a.print("Already deleted: %s.", plain.Count(n, "record"))
	}
	if list.Count(ledgerfile.UndoToDelete) == 0 {
		a.print("Nothing to delete.")
	}
}

// deleteListed undoes the list's scope, waiting for the server's limits as long as
// it may, and marks in the list what it deleted.
func (a *app) deleteListed(ctx context.Context, c *atclient.APIClient, list *ledgerfile.UndoList, wait time.Duration) error {
	deadline := time.Now().Add(wait)
	p := a.progress("deleting " + plain.Count(list.Count(ledgerfile.UndoToDelete), "record"))
	deleted := map[syntax.ATURI]bool{}
	for {
		latest, err := guardedxrpc.Undo(ctx, c, list.Scope, a.by, func(done, _ int) { p.done.Store(int64(len(deleted) + done)) })
		if latest.Items != nil {
			*list = latest
		}
		for i, it := range latest.Items {
			// A later pass only finds it gone.
			if it.Result == ledgerfile.UndoDeleted || it.Result == ledgerfile.UndoGone && deleted[it.URI] {
				deleted[it.URI], list.Items[i].Result = true, ledgerfile.UndoDeleted
			}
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
