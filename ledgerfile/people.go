package ledgerfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
)

// MarkBot records the verdict that did is a bot. From then on the known-bot
// guard refuses writes that reach it, also those of batches already sealed.
// The reason must not be blank.
func (l *Ledger) MarkBot(ctx context.Context, did syntax.DID, reason string) error {
	return l.MarkBots(ctx, BotMark{DID: did, Reason: reason})
}

// A BotMark is the arguments of one [Ledger.MarkBot].
type BotMark struct {
	DID    syntax.DID
	Reason string
}

// MarkBots records several verdicts at once. If one is invalid it records none.
func (l *Ledger) MarkBots(ctx context.Context, marks ...BotMark) error {
	entries := make([]ledger.Entry, len(marks))
	for i, m := range marks {
		if err := checkAbout("a verdict", m.DID, m.Reason); err != nil {
			return err
		}
		entries[i] = ledger.Entry{Type: ledger.TypeBot, DID: m.DID, Reason: m.Reason}
	}
	return l.store().Append(ctx, entries...)
}

// ClearBot records the verdict that did may be answered. It outranks earlier
// verdicts, and the account's own "bot" label. The reason must not be blank.
func (l *Ledger) ClearBot(ctx context.Context, did syntax.DID, reason string) error {
	if err := checkAbout("a verdict", did, reason); err != nil {
		return err
	}
	return l.store().Append(ctx, ledger.Entry{Type: ledger.TypeClear, DID: did, Reason: reason})
}

// Bots returns the accounts whose latest verdict is that they are bots, ordered
// by DID. A verdict that has an Account is listed apart from any other on the same
// DID. To take self-labels into account too, ask guardedxrpc.KnownBot.
func (l *Ledger) Bots(ctx context.Context) ([]batchctx.Verdict, error) {
	return ledger.Query(ctx, l.store(), (*ledger.Tx).AllBots)
}

// OptOut records that did asked to be left alone. From then on the opt-out guard
// refuses writes that reach it, also those of batches already sealed or approved.
// The reason must not be blank.
func (l *Ledger) OptOut(ctx context.Context, did syntax.DID, reason string) error {
	return l.OptOutAll(ctx, batchctx.OptOut{DID: did, Reason: reason})
}

// OptOutAll records several opt-outs at once, as of now. If one is invalid it
// records none.
func (l *Ledger) OptOutAll(ctx context.Context, optOuts ...batchctx.OptOut) error {
	entries := make([]ledger.Entry, len(optOuts))
	for i, o := range optOuts {
		if err := checkAbout("an opt-out", o.DID, o.Reason); err != nil {
			return err
		}
		entries[i] = ledger.Entry{Type: ledger.TypeOptOut, DID: o.DID, Reason: o.Reason}
	}
	return l.store().Append(ctx, entries...)
}

// RemoveOptOut withdraws did's opt-out, and reports whether it had one. The
// reason may be blank.
func (l *Ledger) RemoveOptOut(ctx context.Context, did syntax.DID, reason string) (removed bool, err error) {
	if err := checkDID("an opt-out", did); err != nil {
		return false, err
	}
	err = l.store().Update(ctx, func(tx *ledger.Tx) (err error) {
		if _, removed, err = tx.OptOutOf(did); removed {
			tx.Append(ledger.Entry{Type: ledger.TypeOptIn, DID: did, Reason: reason})
		}
		return err
	})
	return removed && err == nil, err
}

// OptOuts returns the opt-outs that stand, ordered by DID.
func (l *Ledger) OptOuts(ctx context.Context) ([]batchctx.OptOut, error) {
	return ledger.Query(ctx, l.store(), (*ledger.Tx).AllOptOuts)
}

// A Person is what the ledger holds about one account.
type Person struct {
	Verdict *batchctx.Verdict // the latest, or nil
	OptOut  *batchctx.OptOut  // nil unless one stands
}

// Bot reports whether the latest verdict is that the account is a bot.
func (p Person) Bot() bool { return p.Verdict != nil && p.Verdict.Bot }

// Person returns did's opt-out, and the verdict that holds for an account, or for any
// if that is "". It knows nothing of self-labels.
func (l *Ledger) Person(ctx context.Context, account, did syntax.DID) (p Person, err error) {
	err = l.store().View(ctx, func(tx *ledger.Tx) error {
		verdict, hasVerdict, verdictErr := tx.VerdictOn(account, did)
		if hasVerdict {
			p.Verdict = &verdict
		}
		optOut, hasOptOut, err := tx.OptOutOf(did)
		if hasOptOut {
			p.OptOut = &optOut
		}
		return cmp.Or(verdictErr, err)
	})
	return p, err
}

// checkAbout checks the arguments of what is recorded about an account, such as "a verdict".
func checkAbout(what string, did syntax.DID, reason string) error {
	return errors.Join(checkDID(what, did), required("the reason for "+what, reason))
}

func checkDID(what string, did syntax.DID) error {
	if _, err := syntax.ParseDID(did.String()); err != nil {
		return fmt.Errorf("%s is keyed by DID, and %q is not one", what, did)
	}
	return nil
}
