package ledgerfile

import (
	"context"
	"errors"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

// A Skip is a reply that the agent chose not to write.
type Skip struct {
	// Account is whose agent skips it. If it is "", the skip holds for every account.
	Account syntax.DID
	Target  string // the post's at:// URI with its author's DID, or the conversation's ID
	Reason  string
	// Ask passes it to a person; see [Ledger.Unanswered]. It needs an Account.
	Ask bool
	// Bot, if set, is the account whose being a bot was the reason.
	Bot    syntax.DID
	Labels map[string]string

	_ struct{}
}

// RecordSkip records s and, if s.Bot is set, a bot verdict with the same
// reason. Target and Reason must not be blank.
func (l *Ledger) RecordSkip(ctx context.Context, s Skip) error {
	if err := errors.Join(required("the target of a skip", s.Target), required("the reason for a skip", s.Reason), ledger.CheckLabels(s.Labels)); err != nil {
		return err
	}
	if s.Ask && s.Account == "" {
		return errors.New("a skip that asks for a person needs the account that is to answer")
	}
	skip := ledger.Entry{Type: ledger.TypeSkip, Account: s.Account, Target: s.Target, Ask: s.Ask, DID: s.Bot, Labels: s.Labels, Reason: s.Reason}
	if s.Bot == "" {
		return l.ledger().Append(ctx, skip)
	}
	if err := checkVerdict(s.Bot, s.Reason); err != nil {
		return err
	}
	// The verdict goes first: after a crash it is the one that must be there.
	return l.ledger().Append(ctx, ledger.Entry{Type: ledger.TypeBot, DID: s.Bot, Reason: s.Reason}, skip)
}

// Leave is the owner's word that the account's agent is not to answer a post, or to
// write in a conversation until someone else has. It takes that target off
// [Ledger.Unanswered]. It records by and reason, which must not be blank.
//
// The agent's later answers are refused under any policy. The owner can still approve
// one that already waits, edit it, or write their own with guardedxrpc.Answer.
func (l *Ledger) Leave(ctx context.Context, account syntax.DID, target, by, reason string) error {
	err := errors.Join(required("the account", account.String()), required("what is left", target), required("who leaves it", by), required("the reason for leaving it", reason))
	if err != nil {
		return err
	}
	return l.ledger().Append(ctx, ledger.Entry{Type: ledger.TypeLeave, Account: account, Target: target, By: by, Reason: reason})
}

// leaveTargets leaves what the items of a rejection answer.
func leaveTargets(tx *ledger.Tx, b *ledger.Batch, rejection ledger.Entry) error {
	left := map[string]bool{}
	for _, i := range rejection.Items {
		if target := b.Target(i); target != "" && !left[target] {
			left[target] = true
			tx.Append(ledger.Entry{Type: ledger.TypeLeave, Account: b.Account, Target: target, By: rejection.By, Reason: rejection.Reason})
		}
	}
	if len(left) == 0 {
		return errors.New("cannot leave it unanswered: no such item is a message, or a reply to someone else; only reject it")
	}
	return nil
}
