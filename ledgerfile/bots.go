package ledgerfile

import (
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

	_ struct{}
}

// MarkBots records several verdicts at once. If one is invalid it records none.
func (l *Ledger) MarkBots(ctx context.Context, marks ...BotMark) error {
	entries := make([]ledger.Entry, len(marks))
	for i, m := range marks {
		if err := checkVerdict(m.DID, m.Reason); err != nil {
			return err
		}
		entries[i] = ledger.Entry{Type: ledger.TypeBot, DID: m.DID, Reason: m.Reason}
	}
	return l.ledger().Append(ctx, entries...)
}

// ClearBot records the verdict that did may be answered. It outranks earlier
// verdicts, and the account's own "bot" label. The reason must not be blank.
func (l *Ledger) ClearBot(ctx context.Context, did syntax.DID, reason string) error {
	if err := checkVerdict(did, reason); err != nil {
		return err
	}
	return l.ledger().Append(ctx, ledger.Entry{Type: ledger.TypeClear, DID: did, Reason: reason})
}

// Bots returns the accounts whose latest verdict is that they are bots, ordered
// by DID. To take self-labels into account too, ask guardedxrpc.KnownBot.
func (l *Ledger) Bots(ctx context.Context) (bots []batchctx.Verdict, err error) {
	err = l.ledger().View(ctx, func(tx *ledger.Tx) (err error) {
		bots, err = tx.AllBots()
		return err
	})
	return bots, err
}

// A Person is what the ledger holds about one account.
type Person struct {
	Verdict *batchctx.Verdict // the latest, or nil
	OptOut  *batchctx.OptOut  // nil unless one stands

	_ struct{}
}

// Bot reports whether the latest verdict is that the account is a bot.
func (p Person) Bot() bool { return p.Verdict != nil && p.Verdict.Bot }

// Person returns did's verdict and opt-out. It knows nothing of self-labels.
func (l *Ledger) Person(ctx context.Context, did syntax.DID) (p Person, err error) {
	err = l.ledger().View(ctx, func(tx *ledger.Tx) error {
		verdict, hasVerdict, err := tx.VerdictOn(did)
		if err != nil {
			return err
		}
		if hasVerdict {
			p.Verdict = &verdict
		}
		optOut, hasOptOut, err := tx.OptOutOf(did)
		if hasOptOut {
			p.OptOut = &optOut
		}
		return err
	})
	return p, err
}

func checkVerdict(did syntax.DID, reason string) error {
	_, err := syntax.ParseDID(did.String())
	if err != nil {
		err = fmt.Errorf("a verdict is keyed by DID, and %q is not one", did)
	}
	return errors.Join(err, required("the reason for a verdict", reason))
}
