package command

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
	policies "github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// resumeAll is "resume --all".
func (a *app) resumeAll(ctx context.Context, opts []guardedxrpc.Option) error {
	c, err := a.connect(ctx, opts...)
	if err != nil {
		return err
	}
	receipts, err := a.sendApproved(ctx, c)
	if a.json && (err == nil || receipts != nil) {
		a.printJSON(list(receipts))
	} else if receipts == nil && err == nil {
		a.print("Nothing is approved and unsent.")
	}
	if receipts == nil {
		a.mentionPause(ctx)
	}
	return cmp.Or(err, a.mentionExpired(context.WithoutCancel(ctx), *c.AccountDID))
}

// An expired approval is named for this long, so that the list does not only grow.
const mentionExpiredFor = 7 * 24 * time.Hour

// mentionExpired names what the owner approved, and might take for sent.
func (a *app) mentionExpired(ctx context.Context, account syntax.DID) error {
	receipts, err := a.ledger.ExpiredApprovals(ctx, account)
	for _, r := range receipts {
		var items []string
		for _, it := range r.Items {
			if it.State == ledgerfile.Expired && it.Draft.Approved && a.ledger.Now().Sub(it.Draft.Expires) < mentionExpiredFor {
				items = append(items, strconv.Itoa(it.Index+1))
			}
		}
		if items != nil {
			a.warn("batch %s has %s that expired, NOT SENT; to let that go out: bskyguard approve %[1]s %[3]s",
				r.Batch, plain.Count(len(items), "approved item"), strings.Join(items, " "))
		}
	}
	return err
}

// sendApproved sends all that the owner approved. It prints the receipts, unless
// the output is JSON.
func (a *app) sendApproved(ctx context.Context, c *atclient.APIClient) ([]ledgerfile.Receipt, error) {
	if err := a.lookBeforeSending(ctx, c); err != nil {
		return nil, err
	}
	sending := a.progress("sending")
	receipts, err := guardedxrpc.ResumeAll(ctx, c)
	sending.stop()
	failed := false
	for _, r := range receipts {
		if failed = failed || r.Count(ledgerfile.Failed) > 0; !a.json {
			a.printLines("", r.String())
		}
	}
	switch {
	case errors.Is(err, guardedxrpc.ErrPaused):
		err = a.stoppedByPause(ctx, *c.AccountDID, err, "--all")
	case err != nil && (failed && !turnedDown(err) || errors.Is(err, guardedxrpc.ErrUnavailable)):
		err = exitError{err, exitTryAgain}
	}
	return receipts, err
}

// goCode names the guards of a batch's seal that refuse and are Go code, which
// this command can never have.
func (a *app) goCode(ctx context.Context, batch string) []string {
	r, err := a.ledger.Receipt(context.WithoutCancel(ctx), batch)
	if err != nil {
		return nil
	}
	p, lacks, err := policies.Restore([]byte(r.Policy), nil)
	if err != nil {
		return nil // A send reports a policy that cannot be read.
	}
	return p.Refusing(lacks)
}

// leftToAgent reports whether only the agent can send a batch, and says so if it is.
func (a *app) leftToAgent(ctx context.Context, batch string) bool {
	names := a.goCode(ctx, batch)
	if names != nil {
		a.warn("your decision is recorded, but the agent must send it: batch %s was sealed under %q, which is Go code that this command lacks", batch, names)
	}
	return names != nil
}
