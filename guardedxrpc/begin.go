package guardedxrpc

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
)

const howToSeal = "the write belongs to no sealed batch; call batch, err := guardedxrpc.Seal(ctx, client, items...) " +
	"and send under batchctx.NewContext(ctx, batch), or use guardedxrpc.Send, or construct the client with guardedxrpc.AutoSeal()"

// begin finds out whose write this is, and which batch must hold it.
func (w *write) begin(ctx context.Context) (err error) {
	batch, sealed := batchctx.FromContext(ctx)
	switch {
	case w.guard.invalid != nil:
		return w.guard.invalid
	case sealed && batch.ID() == "":
		return refuse("", ruleSeal, "the context holds a nil or zero batch, which authorises nothing; check the error from Seal")
	case !sealed && !w.guard.autoSeal:
		return refuse("", ruleSeal, howToSeal)
	}
	w.batchID = batch.ID()
	if step, ok := ctx.Value(stepKey{}).(step); ok && step.batch == w.batchID && len(step.items) == len(w.request.Ops) {
		w.items, w.resumed = step.items, step.unknown
	}
	if w.ledger, err = w.guard.journal(); err != nil {
		return err
	}

	f := w.finder()
	if w.account, err = accountOf(ctx, f, w.caller.Header, w.request.Repo); err != nil {
		return err
	}
	for i, op := range w.request.Ops {
		if w.request.Ops[i], err = resolved(ctx, f, w.account, op); errors.As(err, new(badInput)) {
			return refuse(w.batchID, ruleRequest, fmt.Sprintf("operation %d: %v", i+1, err))
		} else if err != nil {
			return unavailable(err)
		}
	}
	if !sealed {
		return w.autoSeal()
	}
	return nil
}

// autoSeal makes the request a batch of its own. That is recorded along with
// its claim, so that a write waits for the disk twice and not three times.
func (w *write) autoSeal() (err error) {
	drafts := make([]journal.Draft, len(w.request.Ops))
	w.items = make([]int, len(drafts))
	for i, op := range w.request.Ops {
		drafts[i], w.items[i] = journal.Draft{Op: planned(op, w.ledger), Whole: true}, i
	}
	if w.seal, err = w.guard.newSeal(w.ledger, w.account, drafts); err != nil {
		return err
	}
	fingerprint := sha256.New()
	for _, d := range drafts {
		fingerprint.Write([]byte(d.Key))
	}
	w.batchID, w.seal.Auto = w.seal.Batch, fmt.Sprintf("%.16x", fingerprint.Sum(nil))
	return nil
}

// load reads the write's batch. A request that is repeated after a token
// refresh or a failure carries on in the batch that AutoSeal made of it before.
func (w *write) load(tx *journal.Tx) error {
	if w.seal != nil {
		earlier := tx.Unfinished(w.seal.Auto)
		if earlier == nil {
			w.seal.At = tx.Now
			w.batch = journal.NewBatch(w.seal)
			return nil
		}
		w.batchID, w.seal = earlier.ID, nil
	}
	b, err := tx.Batch(w.batchID)
	if err != nil {
		return ledgerError(w.batchID, err)
	}
	w.batch = b.Clone()
	return sameAccount(b, w.account)
}
