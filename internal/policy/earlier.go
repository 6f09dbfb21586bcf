package policy

import (
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// maxEqualWrites bounds how many earlier equal writes are looked for on the platform.
const maxEqualWrites = 10

// Repeated implements [batchctx.Facts].
func (f *facts) Repeated(w batchctx.Write, window time.Duration) (*batchctx.Past, error) {
	account, content := f.Batch.Account, operation.ContentKey(w)
	if content == "" {
		return nil, nil
	}
	if f.Sealing {
		isEqual := func(it *journal.Item) bool { return it.ContentKey(account) == content }
		if b, i := f.firstDraft(f.tx.DraftsWithContent(account, content), isEqual); b != nil {
			return f.past(b, i), nil
		}
	}
	claims := f.tx.ClaimsWithContent(account, content, f.tx.Now.Add(-window))
	for _, c := range claims[:min(len(claims), maxEqualWrites)] {
		for position, prior := range slices.Backward(c.Writes) {
			if prior.ContentKey(account) != content || f.isItself(w, c, position) {
				continue
			}
			if p, err := f.ifItStands(c, position); p != nil || err != nil {
				return p, err
			}
		}
	}
	return nil, nil
}

// isItself reports whether the write at position in c is w itself, or one whose
// result w will be given in place of being sent.
func (f *facts) isItself(w batchctx.Write, c *journal.Claim, position int) bool {
	prior := c.Writes[position]
	if c.Batch == f.Batch.ID || w.URI != "" && w.URI == prior.URI(c.Account) {
		return true
	}
	if w.Index < 0 || w.Index >= len(f.Batch.Items) {
		return false
	}
	it := &f.Batch.Items[w.Index]
	switch {
	case it.MayBeStored() && it.Claim == c.ID:
		return true
	case prior.Key != it.Key:
		return false
	case slices.Contains(f.Leaving, w.Index):
		return false // The engine has found that it is a new write.
	case c.State == journal.Unknown:
		return true
	case f.Sealing && f.asksOwner:
		return false // The owner is not to be asked about what has gone already.
	}
	return prior.Kind == batchctx.KindReply || c.Unreported(position) && !WasDraft(f.tx, c, position)
}

// WasDraft reports whether the write at position in c had to wait before it left.
func WasDraft(tx *journal.Tx, c *journal.Claim, position int) bool {
	b, err := tx.Batch(c.Batch) // A failed read fails the transaction.
	item := c.Writes[position].Item
	return err == nil && item < len(b.Items) && b.WasHeld(item)
}

// ifItStands returns the write at position in c, unless it has been deleted or,
// if it is a message, answered.
func (f *facts) ifItStands(c *journal.Claim, position int) (*batchctx.Past, error) {
	prior := c.Writes[position]
	if f.tx.SurelyDeleted(c, prior.URI(c.Account)) {
		return nil, nil
	}
	// An unknown record that is not there may yet arrive.
	if c.State == journal.Sent || prior.Action == operation.Message {
		since := f.since(SentBy(f.tx, c, position))
		if since.Err != nil || since.Changed || since.Answered {
			return nil, since.Err
		}
	}
	b, err := f.tx.Batch(c.Batch)
	if err != nil {
		return nil, err
	}
	p := f.past(b, prior.Item)
	p.At = c.Tried
	return p, nil
}

// since returns what has happened after a write. If that has not been looked up, it
// notes the question for the engine, and says that nothing has.
func (f *facts) since(sent lookup.Sent) lookup.Since {
	since, ok := f.Since[sent]
	if !ok && !slices.Contains(f.unasked, sent) {
		f.unasked = append(f.unasked, sent)
	}
	return since
}

// SentBy names the write at position in c for [lookup.Finder.Since].
func SentBy(tx *journal.Tx, c *journal.Claim, position int) lookup.Sent {
	w, results := c.Writes[position], tx.Results(c)
	if w.Action != operation.Message {
		return lookup.Sent{Result: results[position]}
	}
	// The messages of one request count as sent together.
	sent := lookup.Sent{Convo: w.Convo}
	for n, other := range c.Writes {
		if other.Convo == w.Convo {
			sent.Result = results[n]
		}
	}
	if sent.ID == "" {
		sent.Result = w.Predecessor(c)
	}
	return sent
}

// Answered implements [batchctx.Facts].
func (f *facts) Answered(w batchctx.Write) (*batchctx.Past, error) {
	account := f.Batch.Account
	if f.Sealing {
		answers := func(it *journal.Item) bool { return it.Read(account).Parent.URI == w.Parent.URI }
		if b, i := f.firstDraft(f.tx.DraftsAnswering(account, w.Parent.URI), answers); b != nil {
			return f.past(b, i), nil
		}
	}
	for _, reply := range f.tx.Replies(account, w.Parent.URI) {
		c := f.tx.Claim(reply.Claim)
		if c == nil { // Its batch was archived.
			return &batchctx.Past{Kind: batchctx.KindReply, Parent: w.Parent.URI, URI: reply.URI}, nil
		}
		position := slices.IndexFunc(c.Writes, func(prior journal.Write) bool { return prior.URI(account) == reply.URI })
		if position < 0 || f.isItself(w, c, position) {
			continue
		}
		if p, err := f.ifItStands(c, position); p != nil || err != nil {
			return p, err
		}
	}
	return nil, nil
}

// firstDraft returns the first waiting item of batches that want picks, other than
// those that the batch under judgement is an edit of.
func (f *facts) firstDraft(batches []*journal.Batch, want func(*journal.Item) bool) (*journal.Batch, int) {
	for _, b := range batches {
		for _, i := range slices.Backward(b.Waiting(f.tx.Now)) {
			isReplaced := f.Batch.Replaces == b.ID && slices.Contains(f.Batch.Replaced, i)
			if !isReplaced && want(&b.Items[i]) {
				return b, i
			}
		}
	}
	return nil, 0
}

// past returns item i of b as guards see an earlier write.
func (f *facts) past(b *journal.Batch, i int) *batchctx.Past {
	it := &b.Items[i]
	w := it.Read(b.Account)
	p := &batchctx.Past{
		Batch: b.ID, At: b.Sealed, Kind: w.Kind, Text: w.Text, Addressed: w.Addressed, Parent: w.Parent.URI,
		URI: syntax.ATURI(it.Result.URI), Waiting: !it.MayBeStored(),
	}
	p.Latest = w.Kind == batchctx.KindPost && !f.tx.HasLaterPost(b, i, f.Sealing)
	return p
}
