package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// ErrNoBatch is wrapped by the error for a batch that the ledger lacks.
var ErrNoBatch = errors.New("no such batch in this ledger")

// A Tx is a view of the locked ledger. The pointers that it returns are valid
// only while the lock is held, and it does not see its own appends.
type Tx struct {
	Now time.Time

	ctx     context.Context
	store   Store
	index   *index
	entries []Entry
}

// Append adds e, stamped with tx.Now, to what the transaction will write.
func (tx *Tx) Append(e Entry) {
	e.At = tx.Now
	tx.entries = append(tx.entries, e)
}

// Batch returns the batch id. One that has left the index is read again from
// the rows that name it.
func (tx *Tx) Batch(id string) (*Batch, error) {
	if b := tx.index.batches.byID[id]; b != nil {
		return b, nil
	}
	found, needle := newBatches(), []byte(`"`+id+`"`)
	err := tx.store.Scan(tx.ctx, tx.index.rows, func(row []byte) error {
		if !bytes.Contains(row, needle) {
			return tx.ctx.Err()
		}
		e, err := Decode(row)
		if err == nil && e.Batch == id {
			found.apply(e)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	b := found.byID[id]
	if b == nil {
		return nil, fmt.Errorf("batch %q: %w", id, ErrNoBatch)
	}
	tx.index.batches.add(b)
	return b, nil
}

// Unfinished returns the batch that AutoSeal made of the same request, if that
// request has yet to go through.
func (tx *Tx) Unfinished(auto string) *Batch {
	b := tx.index.batches.byAuto[auto]
	if b == nil || len(b.In(tx.Now, Ready, Failed, Unknown)) == 0 || len(b.In(tx.Now, Refused, Rejected)) > 0 {
		return nil
	}
	if tx.Now.After(b.Expires(0)) {
		return nil
	}
	return b
}

// Open returns, oldest first, the batches with an item in one of the states
// that never lapse: AwaitingApproval and Unknown.
func (tx *Tx) Open(state State) []*Batch {
	return slices.DeleteFunc(slices.Clone(tx.index.batches.order), func(b *Batch) bool { return len(b.In(tx.Now, state)) == 0 })
}

// Verdict returns the ledger's latest verdict on did, if it has one.
func (tx *Tx) Verdict(did syntax.DID) (batchctx.Verdict, bool) {
	v, ok := tx.index.verdicts[did]
	if !ok {
		return batchctx.Verdict{DID: did}, false
	}
	return batchctx.Verdict{DID: did, Bot: v.count > 0, Count: v.count, Reason: v.reason, At: time.Unix(0, v.at).UTC()}, true
}

// Bots returns the standing bot verdicts, by DID.
func (tx *Tx) Bots() []batchctx.Verdict {
	var bots []batchctx.Verdict
	for did := range maps.Keys(tx.index.verdicts) {
		if v, _ := tx.Verdict(did); v.Bot {
			bots = append(bots, v)
		}
	}
	slices.SortFunc(bots, func(a, b batchctx.Verdict) int { return strings.Compare(a.DID.String(), b.DID.String()) })
	return bots
}
