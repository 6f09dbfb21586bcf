package command

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/plain"
	policies "github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) pendingCommand() *cli.Command {
	return &cli.Command{Name: "pending", Usage: "list the drafts that await approval, and what needs a person", Action: a.pending}
}

func (a *app) pending(ctx context.Context, _ *cli.Command) error {
	if err := a.open(ctx, mustExist); err != nil {
		return err
	}
	defer a.mentionPause(ctx)
	receipts, err := a.waiting(ctx)
	switch {
	case err != nil:
		return err
	case a.json:
		a.printJSON(list(receipts))
		return nil
	case len(receipts) == 0:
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
		if a.only == "" || a.only == u.Account {
			a.print("Needs a person: %s (%s)", plain.Line(u.Target), plain.Line(preview.Clip(cmp.Or(u.Ask, "its answer was refused: "+u.Refused.Reason))))
		}
	}
	return err
}

func (a *app) approveCommand() *cli.Command {
	return &cli.Command{
		Name: "approve", Usage: "let items be sent; all that await approval, if none is named", ArgsUsage: "BATCH [ITEM...]",
		Description: "It sends nothing itself. A running serve sends what is approved, and so does resume.",
		Flags: []cli.Flag{byFlag(), &cli.StringFlag{Name: "at", Validator: notBlank,
			Usage: "send them at `TIME`, such as 2027-02-01T09:00, or now; it also moves what is scheduled"}},
		Action: a.decision(func(ctx context.Context, cmd *cli.Command, batch, by string, items []int) error {
			err := a.approve(ctx, cmd.String("at"), batch, by, items)
			if err == nil {
				a.leftToAgent(ctx, batch)
			}
			return err
		}),
	}
}

// approve records an approval for the time that the owner typed, if any. A time with
// no offset is in the timezone of the batch's policy.
func (a *app) approve(ctx context.Context, typed, batch, by string, items []int) error {
	now := a.ledger.Now()
	switch strings.ToLower(strings.TrimSpace(typed)) {
	case "":
		return a.ledger.Approve(ctx, batch, by, items...)
	case "now":
		return a.ledger.ApproveAt(ctx, batch, by, now, items...)
	}
	r, err := a.ledger.Receipt(ctx, batch)
	if err != nil {
		return err
	}
	sealed, _, err := policies.Restore([]byte(r.Policy), nil)
	if err != nil {
		return err
	}
	at, err := houserules.ParseTime(typed, sealed.Timezone)
	switch {
	case err != nil:
		return badInput("--at: %w", err)
	case now.Sub(at) > time.Minute: // A mistyped date must not send it at once.
		return badInput("--at: %s has passed; give a later time, or now", plain.Time(at))
	case at.After(now.AddDate(1, 0, 1)):
		return badInput("--at: %s is over a year ahead", plain.Time(at))
	}
	return a.ledger.ApproveAt(ctx, batch, by, at, items...)
}

func (a *app) rejectCommand() *cli.Command {
	return &cli.Command{
		Name: "reject", Usage: "stop items for good; all that could still be sent, if none is named", ArgsUsage: "BATCH [ITEM...]",
		Flags: []cli.Flag{reasonFlag("`WHY` they are rejected"), &cli.BoolFlag{Name: "leave", Usage: "the agent is not to answer that post again"}, byFlag()},
		Action: a.decision(func(ctx context.Context, cmd *cli.Command, batch, by string, items []int) error {
			if cmd.Bool("leave") {
				return a.ledger.RejectAndLeave(ctx, batch, by, cmd.String("reason"), items...)
			}
			return a.ledger.Reject(ctx, batch, by, cmd.String("reason"), items...)
		}),
	}
}

// decision is the action of a command that records a person's word on items,
// and then prints their receipt.
func (a *app) decision(record func(ctx context.Context, cmd *cli.Command, batch, by string, items []int) error) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		batch, items, err := batchAndItems(cmd)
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
		if err := record(ctx, cmd, batch, who, items); err != nil {
			return err
		}
		return a.printReceipt(context.WithoutCancel(ctx), batch)
	}
}
