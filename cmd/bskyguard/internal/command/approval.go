package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/plain"
	policies "github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) approvalCommands() []*cli.Command {
	return []*cli.Command{
		{Name: "pending", Usage: "list the drafts that await approval, and what needs a person", Action: a.withLedger(a.pending)},
		{
			Name: "review", Usage: "walk through the drafts that await approval, and decide each", ArgsUsage: "[BATCH]", Action: a.withLedger(a.review),
			Description: "With an account set up, or $" + envHost + " set, each draft is shown under the post that it answers. Editing and --send need a login.",
			Flags: append(slices.Concat(guardFlags(), a.limitFlags()), a.byFlag(),
				&cli.BoolFlag{Name: "send", Usage: "after each batch, send what you have approved"}),
		},
		{
			Name: "approve", Usage: "let items be sent; all that await approval, if none is named", ArgsUsage: "BATCH [ITEM...]", Action: a.decision(a.approve),
			Description: "It sends nothing itself. A running serve sends what is approved, and so does resume.",
			Flags: []cli.Flag{a.byFlag(), &cli.StringFlag{Name: "at", Validator: notBlank,
				Usage: "send them at `TIME`, such as 2027-02-01T09:00, or now; it also moves what is scheduled"}},
		},
		{
			Name: "edit", Usage: "put your own words in place of a draft's, and approve them", ArgsUsage: "BATCH ITEM", Action: a.withLedger(a.edit),
			Description: "The guards judge the new text, and if they refuse it the draft stays as it was. It sends nothing itself.",
			Flags: append(guardFlags(), a.byFlag(), &cli.StringFlag{Name: "text", Required: true, Usage: "the new `TEXT`"},
				&cli.StringFlag{Name: "reason", Usage: "`WHY` it was changed, which the agent can read"}),
		},
		{
			Name: "reject", Usage: "stop items for good; all that could still be sent, if none is named", ArgsUsage: "BATCH [ITEM...]",
			Flags: []cli.Flag{a.byFlag(), reasonFlag("`WHY` they are rejected"), &cli.BoolFlag{Name: "leave", Usage: "the agent is not to answer that post again"}},
			Action: a.decision(func(ctx context.Context, cmd *cli.Command) error {
				return a.reject(ctx, a.batch, cmd.String("reason"), cmd.Bool("leave"), a.items...)
			}),
		},
	}
}

// decision is the action of a command that records a person's word on items,
// and then prints their receipt.
func (a *app) decision(record cli.ActionFunc) cli.ActionFunc {
	return a.withLedger(func(ctx context.Context, cmd *cli.Command) error {
		if err := record(ctx, cmd); err != nil {
			return err
		}
		return a.status(context.WithoutCancel(ctx), cmd)
	})
}

// waiting returns the batches that await approval, of the accounts that the run is for.
func (a *app) waiting(ctx context.Context) ([]ledgerfile.Receipt, error) {
	all, err := a.ledger.Pending(ctx)
	return slices.DeleteFunc(all, func(r ledgerfile.Receipt) bool { return !a.shows(r.Account) }), err
}

func (a *app) pending(ctx context.Context, _ *cli.Command) error {
	defer a.mentionPause(ctx)
	receipts, err := a.waiting(ctx)
	if err != nil {
		return err
	}
	a.printJSON(list(receipts))
	a.mentionCopy(receipts...)
	if len(receipts) == 0 {
		a.print("Nothing awaits approval.")
	}
	for _, r := range receipts {
		a.printBatchHeading(r, a.personOf(r.Account))
		for _, d := range preview.Load(r) {
			if d.State == ledgerfile.AwaitingApproval {
				a.printDraft(d)
			}
		}
	}
	unanswered, err := a.ledger.Unanswered(ctx)
	for _, u := range unanswered {
		if a.shows(u.Account) {
			a.print("Needs a person: %s (%s)", u.Target, preview.Clip(cmp.Or(u.Ask, "its answer was refused: "+u.Refused.Reason)))
		}
	}
	return err
}

func (a *app) approve(ctx context.Context, cmd *cli.Command) (err error) {
	var at time.Time
	if !cmd.IsSet("at") {
		err = a.ledger.Approve(ctx, a.batch, a.by, a.items...)
	} else if at, err = a.sendingTime(a.receipt, cmd.String("at")); err == nil {
		err = a.ledger.ApproveAt(ctx, a.batch, a.by, at, a.items...)
	}
	if err == nil {
		a.mentionLeftToAgent(a.receipt)
	}
	return err
}

// sendingTime reads --at. A time with no offset is in the timezone of the account's
// policy, or else of the policy that the batch was sealed under.
func (a *app) sendingTime(r ledgerfile.Receipt, typed string) (time.Time, error) {
	now := a.ledger.Now()
	if strings.EqualFold(strings.TrimSpace(typed), "now") {
		return now, nil
	}
	sealed, _, err := policies.Restore([]byte(r.Policy), nil)
	if err != nil {
		return now, err
	}
	zone := sealed.Timezone
	if account, _ := a.account(r.Account); account.Policy != "" { // Approving needs no account.
		own, err := policies.ReadFile(account.Policy)
		if err != nil {
			return now, badInput("%w", err)
		}
		zone = cmp.Or(own.Timezone, zone)
	}
	at, err := houserules.ParseTime(typed, zone)
	switch {
	case err != nil:
		return at, badInput("--at: %w", err)
	case now.Sub(at) > time.Minute: // A mistyped date must not send it at once.
		return at, badInput("--at: %s has passed; give a later time, or now", plain.Time(at))
	case at.After(now.AddDate(1, 0, 1)):
		return at, badInput("--at: %s is over a year ahead", plain.Time(at))
	}
	return at, nil
}

// mentionLeftToAgent reports whether only the agent can send a batch, and says so if it is.
func (a *app) mentionLeftToAgent(r ledgerfile.Receipt) bool {
	names := leftToAgent(r)
	if names != nil {
		a.warn("your decision is recorded, but the agent must send it: batch %s was sealed under %q, which is Go code that this command lacks", r.Batch, names)
	}
	return names != nil
}

func (a *app) edit(ctx context.Context, cmd *cli.Command) error {
	c, err := a.connectAsOwner(ctx, a.only)
	if err != nil {
		return err
	}
	r, err := guardedxrpc.EditWithReason(ctx, c, a.batch, a.items[0], a.by, cmd.String("text"), cmd.String("reason"))
	if errors.Is(err, guardedxrpc.ErrRefused) {
		return fmt.Errorf("%w\nNothing was changed", err)
	}
	if err != nil {
		return err
	}
	a.printJSON(r)
	a.printReceipts(ctx, r)
	if !a.mentionLeftToAgent(r) && r.Count(ledgerfile.Ready) > 0 {
		a.print("To send it: bskyguard resume %s", r.Batch)
	}
	return nil
}

// reject also keeps the agent from answering that post again, if leave is set.
func (a *app) reject(ctx context.Context, batch, reason string, leave bool, items ...int) error {
	if leave {
		return a.ledger.RejectAndLeave(ctx, batch, a.by, reason, items...)
	}
	return a.ledger.Reject(ctx, batch, a.by, reason, items...)
}
