package policy

import (
	"iter"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// facts joins what the platform said to the locked ledger.
type facts struct {
	draft.Unimplementable
	lookup.Findings
	tx     *journal.Tx
	batch  *journal.Batch
	writes []batchctx.Write
	keys   map[string]bool // of the batch's items
}

func newFacts(tx *journal.Tx, b *journal.Batch, writes []batchctx.Write, found lookup.Findings) *facts {
	f := &facts{Findings: found, tx: tx, batch: b, writes: writes, keys: make(map[string]bool, len(b.Items))}
	for i := range b.Items {
		f.keys[b.Items[i].Key] = true
	}
	return f
}

func (f *facts) Now() time.Time { return f.tx.Now }

// Post also knows the batch's own posts, which a thread answers before they
// are on the platform.
func (f *facts) Post(uri syntax.ATURI) (*batchctx.Fetched, error) {
	i := slices.IndexFunc(f.writes, func(w batchctx.Write) bool {
		return w.URI == uri && w.Collection == operation.Posts && w.Kind != batchctx.KindDelete
	})
	if i < 0 || f.Refetched(uri) {
		return f.Findings.Post(uri)
	}
	w := f.writes[i]
	cid, err := operation.Op{Action: operation.Create, Record: []byte(w.Record)}.CID()
	return &batchctx.Fetched{Ref: batchctx.Ref{URI: uri, CID: cid}, Text: w.Text, Parent: w.Parent, Root: w.Root, Record: w.Record}, err
}

func (f *facts) Bot(did syntax.DID) (v batchctx.Verdict, err error) {
	v, ok := f.tx.Verdict(did)
	if !ok {
		v.Bot, err = f.LabelsItselfBot(did)
	}
	return v, err
}

// Recent leaves out the earlier writes that the batch's items would only
// resume or repeat. Those are the same writes, and must not count twice.
func (f *facts) Recent() iter.Seq[batchctx.Past] {
	return f.tx.Recent(f.Account(), func(c *journal.Claim, w *journal.Write) bool {
		return c.Batch == f.batch.ID || f.keys[w.Key] && (c.State == journal.Unknown || w.Kind == batchctx.KindReply)
	})
}

func (f *facts) Answered(w batchctx.Write) (bool, error) {
	account := f.Account()
	same := []string{w.URI.String()}
	if 0 <= w.Index && w.Index < len(f.batch.Items) {
		key := f.batch.Items[w.Index].Key
		if twin, ok := f.tx.Twin(account, key); ok {
			same = append(same, twin.URI)
		}
		for _, c := range f.tx.Unknown(account, key) {
			for _, prior := range c.Writes {
				if prior.Key == key {
					same = append(same, prior.URI(account).String())
				}
			}
		}
	}
	return f.tx.Answered(account, w.Parent.URI.String(), same)
}
