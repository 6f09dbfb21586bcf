package command

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) reviewCommand() *cli.Command {
	return &cli.Command{
		Name: "review", Usage: "walk through the drafts that await approval, and decide each", ArgsUsage: "[BATCH]",
		Description: "With $" + envHost + " set, each draft is shown under the post that it answers.",
		Flags:       []cli.Flag{byFlag()},
		Action:      a.review,
	}
}

// A reviewer asks the owner about drafts.
type reviewer struct {
	*app
	by         string
	answers    *bufio.Scanner
	background func(draft) *background
}

func (a *app) review(ctx context.Context, cmd *cli.Command) error {
	if a.json {
		return badInput("review is for a person; a program uses pending --json, approve and reject")
	}
	who, err := by(cmd)
	if err != nil {
		return err
	}
	if err := a.open(ctx, mustExist); err != nil {
		return err
	}
	receipts, err := a.toReview(ctx, cmd.Args().First())
	if err != nil {
		return err
	}
	if len(receipts) == 0 {
		a.print("Nothing awaits approval.")
	}
	r := reviewer{a, who, bufio.NewScanner(a.stdin), a.backgrounds(ctx)}
	for _, receipt := range receipts {
		if err := r.batch(ctx, receipt); errors.Is(err, io.EOF) {
			a.print("Stopped. What was not decided still awaits approval.")
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (a *app) toReview(ctx context.Context, batch string) ([]ledgerfile.Receipt, error) {
	if batch == "" {
		return a.ledger.Pending(ctx)
	}
	r, err := a.ledger.Receipt(ctx, batch)
	if r.Count(ledgerfile.AwaitingApproval) == 0 {
		return nil, err
	}
	return []ledgerfile.Receipt{r}, nil
}

// batch returns io.EOF if the owner stops.
func (r reviewer) batch(ctx context.Context, receipt ledgerfile.Receipt) error {
	drafts, err := r.drafts(ctx, receipt)
	if err != nil {
		return err
	}
	r.printBatchHeading(receipt)
	for _, d := range drafts {
		// A rejection takes the rest of its thread, and others may be deciding too.
		if receipt.Items[d.Index].State != ledgerfile.AwaitingApproval {
			continue
		}
		r.printDraft(d, r.background(d))
		decideErr := r.decide(ctx, receipt, d.Index)
		if errors.Is(decideErr, io.EOF) || ctx.Err() != nil {
			return cmp.Or(decideErr, context.Cause(ctx))
		}
		if receipt, err = r.ledger.Receipt(ctx, receipt.Batch); err != nil {
			return err
		}
		if decideErr != nil {
			if receipt.Items[d.Index].State == ledgerfile.AwaitingApproval {
				return decideErr
			}
			r.warn("it was decided elsewhere meanwhile: %v", decideErr)
		}
		r.print("")
	}
	r.print("%s", receipt.Summary())
	r.print("")
	return nil
}

func (r reviewer) decide(ctx context.Context, receipt ledgerfile.Receipt, i int) error {
	for {
		answer, err := r.ask(ctx, fmt.Sprintf("Item %d of %d: [a]pprove, [r]eject, [s]kip or [q]uit?", i+1, len(receipt.Items)))
		if err != nil {
			return err
		}
		switch strings.ToLower(answer) {
		case "a", "approve", "y", "yes":
			return r.ledger.Approve(ctx, receipt.Batch, r.by, i)
		case "r", "reject", "n", "no":
			var reason string
			for reason == "" {
				if reason, err = r.ask(ctx, "Why?"); err != nil {
					return err
				}
			}
			return r.ledger.Reject(ctx, receipt.Batch, r.by, reason, i)
		case "s", "skip":
			return nil
		case "q", "quit":
			return io.EOF
		}
	}
}

func (r reviewer) ask(ctx context.Context, question string) (string, error) {
	// A draft that could not be shown must not be approved.
	if _, err := fmt.Fprint(r, question, " "); err != nil {
		return "", err
	}
	answer, err := interruptible(ctx, func() (string, error) {
		if !r.answers.Scan() {
			return "", cmp.Or(r.answers.Err(), io.EOF)
		}
		return strings.TrimSpace(r.answers.Text()), nil
	})
	if err != nil || !isTerminal(r.stdin) { // Otherwise the terminal echoed the newline.
		r.print("%s", answer)
	}
	return answer, err
}
