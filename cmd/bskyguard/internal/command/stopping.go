package command

import (
	"cmp"
	"context"
	"errors"
	"maps"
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
			Description: "It also stops the batch's drafts that have yet to go out, or with --since all the account's\n" +
				"but those that await approval.\n" +
				"It shows the list and asks first. It works during a pause, and is safe to run again.",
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

// mentionOutbox names what a pause only holds back.
func (a *app) mentionOutbox(ctx context.Context) {
	outbox, _ := a.ledger.Outbox(ctx) // The pause holds without it.
	for _, r := range outbox {
		if a.shows(r.Account) {
			a.warn("batch %s can still go out later; to stop it: bskyguard reject %[1]s --reason WHY", r.Batch)
		}
	}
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

// mentionPause is for commands whose output would otherwise suggest that what is
// approved will go out.
func (a *app) mentionPause(ctx context.Context) {
	pauses, _ := a.ledger.Pauses(ctx) // The command's own work reports a ledger that cannot be read.
	for _, p := range pauses {
		if p.Account == "" || a.shows(p.Account) {
			a.warn("paused by %s since %s: %s; to go on: %s", p.By, p.At.Format(time.RFC3339), p.Reason, a.unpauseLine(p))
		}
	}
}

func (a *app) undo(ctx context.Context, cmd *cli.Command) error {
	scope, err := a.undoScope(cmd)
	if err != nil {
		return err
	}
	c, err := a.connect(ctx, a.only)
	if err != nil {
		return err
	}
	list, err := guardedxrpc.ListUndo(ctx, c, scope)
	if err != nil {
		return err
	}
	drafts := list.Drafts
	if err := a.printOutgoing(ctx, drafts); err != nil {
		return err
	}
	a.printUndoList(list)
	if !scope.Since.IsZero() {
		a.mentionPending(ctx, *c.AccountDID)
	}
	if n := list.Count(ledgerfile.UndoToDelete); n+len(drafts) > 0 && !cmd.Bool("dry-run") {
		if yes, err := a.confirm(ctx, cmd, "Stop and delete these, for good?", "deleted"); !yes {
			return err
		}
		stopErr := a.stop(ctx, drafts)
		err = errors.Join(a.deleteListed(ctx, c, &list, cmd.Duration("wait")), stopErr)
		list.Drafts = drafts // The latest list lacks those that were stopped.
		if n > 0 {
			a.print("Deleted %d of %s.", list.Count(ledgerfile.UndoDeleted), plain.Count(n, "record"))
		}
	}
	if n := list.Count(ledgerfile.UndoUnknown); n > 0 && err == nil && !cmd.Bool("dry-run") {
		err = exit(exitUnknown, "%s may yet arrive; run undo again later", plain.Count(n, "write"))
	}
	a.printJSON(struct {
		ledgerfile.UndoList
		failure
	}{list, failureOf(err)})
	return err
}

// mentionPending counts the drafts that an undo of a period leaves for the owner to decide.
func (a *app) mentionPending(ctx context.Context, account syntax.DID) {
	pending, _ := a.ledger.Pending(ctx) // The undo holds without it.
	n := 0
	for _, r := range pending {
		if r.Account == account {
			n += r.Count(ledgerfile.AwaitingApproval)
		}
	}
	if n > 0 {
		a.warn("this leaves %s awaiting approval; to list them: bskyguard pending", plain.Count(n, "draft"))
	}
}

func (a *app) printOutgoing(ctx context.Context, drafts map[string][]int) error {
	for _, batch := range slices.Sorted(maps.Keys(drafts)) {
		r, err := a.ledger.Receipt(ctx, batch)
		if err != nil {
			return err
		}
		for _, i := range drafts[batch] {
			it := r.Items[i]
			a.print("To stop: batch %s, %s %d: %s", batch, it.Kind, i+1, shorten(cmp.Or(it.Text, it.Target), maxExcerpt))
		}
	}
	return nil
}

func (a *app) stop(ctx context.Context, drafts map[string][]int) error {
	var errs []error
	total := 0
	for batch, items := range drafts {
		stopped, err := a.ledger.Stop(ctx, batch, a.by, "stopped by an undo", items...)
		if err == nil && len(stopped) < len(items) {
			err = exit(exitTryAgain, "it was too late to stop all of batch %s; run undo again", batch)
		}
		errs, total = append(errs, err), total+len(stopped)
	}
	if len(drafts) > 0 {
		a.print("Stopped %s.", plain.Count(total, "draft"))
		a.setBusy(true)
	}
	return errors.Join(errs...)
}

func isPostAddress(arg string) bool { return strings.Contains(arg, "/") }

// undoScope reads what is to be undone. A post's address also chooses the account.
func (a *app) undoScope(cmd *cli.Command) (scope ledgerfile.UndoScope, err error) {
	switch {
	case cmd.Args().Present() == cmd.IsSet("since"):
		return scope, badInput("say what to undo: a BATCH, a POST's address, or --since WHEN")
	case !isPostAddress(a.batch):
		return ledgerfile.UndoScope{Batch: a.batch, Items: a.items, Since: a.since}, nil
	case a.items != nil:
		return scope, badInput("undo takes one post at a time")
	}
	uri, err := compose.TargetURI(a.batch)
	if err != nil {
		return scope, badInput("%w", err)
	}
	author, _ := a.settings.Find(uri.Authority().String()) // Another's post is refused when it is looked for.
	a.only = cmp.Or(a.only, author.DID)
	return ledgerfile.UndoScope{Post: a.batch}, nil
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
	deleted := map[syntax.ATURI]bool{}
	for {
		latest, err := guardedxrpc.Undo(ctx, c, list.Scope, a.by, func(done, _ int) { a.done.Store(int64(len(deleted) + done)) })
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
