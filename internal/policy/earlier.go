package policy

import (
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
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
	leaves := func(sendAt time.Time) time.Time { return f.tx.Now.Add(max(0, sendAt.Sub(f.tx.Now))) }
	if f.Sealing {
		isEqual := func(it *ledger.Item) bool {
			return it.ContentKey(account) == content && leaves(it.SendAt).Sub(leaves(w.SendAt)).Abs() < window
		}
		drafts, err := f.tx.DraftsByContent(account, content)
		if err != nil {
			return nil, err
		}
		if b, i := f.firstDraft(drafts, isEqual); b != nil {
			return f.past(b, i)
		}
	}
	claims, err := f.tx.ClaimsByContent(account, content, leaves(w.SendAt).Add(-window))
	if err != nil {
		return nil, err
	}
	for _, c := range claims[:min(len(claims), maxEqualWrites)] {
		for position, prior := range slices.Backward(c.Writes) {
			if prior.ContentKey(account) != content {
				continue
			}
			if p, err := f.ifItStands(w, c, position); p != nil || err != nil {
				return p, err
			}
		}
	}
	return nil, nil
}

// isItself reports whether the write at position in c is w itself, or one whose
// result w will be given in place of being sent.
func (f *facts) isItself(w batchctx.Write, c *ledger.Claim, position int) (bool, error) {
	prior := c.Writes[position]
	// The guard compares a batch's items itself, but cannot tell when a scheduled one really left.
	isScheduled := func(it ledger.Item) bool { return !it.SendAt.IsZero() }
	isOwn := c.Batch == f.Batch.ID && (prior.Item == w.Index || !slices.ContainsFunc(f.Batch.Items, isScheduled))
	if isOwn || w.URI != "" && w.URI == prior.URI(c.Account) {
		return true, nil
	}
	if w.Index < 0 || w.Index >= len(f.Batch.Items) {
		return false, nil
	}
	it := &f.Batch.Items[w.Index]
	switch {
	case it.MayBeStored() && it.Claim == c.ID:
		return true, nil
	case prior.Key != it.Key:
		return false, nil
	case slices.Contains(f.Leaving, w.Index):
		return false, nil // The engine has found that it is a new write.
	case c.State == ledger.Unknown:
		return true, nil
	case f.Sealing && (f.policy.MayHold() || it.Ask != ""):
		return false, nil // The owner is not to be asked about what has gone already.
	}
	wasDraft, err := WasUnreportedDraft(f.tx, c, position)
	return prior.Kind == batchctx.KindReply || c.Unreported(position) && !wasDraft, err
}

// WasUnreportedDraft reports whether the write at position in c had to wait before it
// left, and its caller has yet to hear that it did.
func WasUnreportedDraft(tx *ledger.Tx, c *ledger.Claim, position int) (bool, error) {
	if !c.Unreported(position) {
		return false, nil
	}
	b, err := tx.FindBatch(c.Batch)
	item := c.Writes[position].Item
	return b != nil && item < len(b.Items) && b.WasHeld(item), err
}

// ifItStands returns the write at position in c, unless it is w itself, has been
// deleted or is in the same request or, if it is a message, has been answered.
func (f *facts) ifItStands(w batchctx.Write, c *ledger.Claim, position int) (*batchctx.Past, error) {
	if isItself, err := f.isItself(w, c, position); isItself || err != nil {
		return nil, err
	}
	prior := c.Writes[position]
	if slices.ContainsFunc(f.Writes, func(other batchctx.Write) bool {
		return other.Kind == batchctx.KindDelete && other.URI == prior.URI(c.Account) && slices.Contains(f.Leaving, other.Index)
	}) {
		return nil, nil
	}
	if isDeleted, err := f.tx.IsDeleted(c, prior.URI(c.Account)); isDeleted || err != nil {
		return nil, err
	}
	// An unknown record that is not there may yet arrive.
	if c.State == ledger.Sent || prior.Action == operation.Message {
		sent, err := SentBy(f.tx, c, position)
		if err != nil {
			return nil, err
		}
		since := f.since(sent)
		if since.Err != nil || since.Changed || since.Answered {
			return nil, since.Err
		}
	}
	b, err := f.tx.FindBatch(c.Batch)
	if err != nil {
		return nil, err
	}
	if b == nil || prior.Item >= len(b.Items) { // Its draft was lost to damage.
		return &batchctx.Past{Batch: c.Batch, At: c.Tried, Kind: prior.Kind, Parent: syntax.ATURI(prior.Parent), URI: prior.URI(c.Account)}, nil
	}
	p, err := f.past(b, prior.Item)
	p.At = c.Tried
	return p, err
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
func SentBy(tx *ledger.Tx, c *ledger.Claim, position int) (lookup.Sent, error) {
	results, err := tx.ResultsOf(c)
	if err != nil {
		return lookup.Sent{}, err
	}
	w := c.Writes[position]
	if w.Action != operation.Message {
		return lookup.Sent{Result: results[position]}, nil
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
	return sent, nil
}

// Answered implements [batchctx.Facts].
func (f *facts) Answered(w batchctx.Write) (*batchctx.Past, error) {
	account := f.Batch.Account
	if f.Sealing {
		answers := func(it *ledger.Item) bool { return it.Read(account).Parent.URI == w.Parent.URI }
		drafts, err := f.tx.DraftsByParent(account, w.Parent.URI)
		if err != nil {
			return nil, err
		}
		if b, i := f.firstDraft(drafts, answers); b != nil {
			return f.past(b, i)
		}
	}
	replies, err := f.tx.RepliesTo(account, w.Parent.URI)
	if err != nil {
		return nil, err
	}
	for _, reply := range replies {
		c, err := f.tx.ClaimByID(reply.Claim)
		if err != nil {
			return nil, err
		}
		if c == nil { // Its batch was archived.
			return &batchctx.Past{Kind: batchctx.KindReply, Parent: w.Parent.URI, URI: reply.URI}, nil
		}
		position := slices.IndexFunc(c.Writes, func(prior ledger.Write) bool { return prior.URI(account) == reply.URI })
		if position < 0 {
			continue
		}
		if p, err := f.ifItStands(w, c, position); p != nil || err != nil {
			return p, err
		}
	}
	return nil, nil
}

// firstDraft returns the first waiting item of batches that want picks, other than
// those that the batch under judgement takes the place of.
func (f *facts) firstDraft(batches []*ledger.Batch, want func(*ledger.Item) bool) (*ledger.Batch, int) {
	for _, b := range batches {
		for _, i := range slices.Backward(b.Waiting(f.tx.Now)) {
			if !f.Batch.Supersedes(b, i) && want(&b.Items[i]) {
				return b, i
			}
		}
	}
	return nil, 0
}

// past returns item i of b as guards see an earlier write.
func (f *facts) past(b *ledger.Batch, i int) (*batchctx.Past, error) {
	it := &b.Items[i]
	w := it.Read(b.Account)
	p := &batchctx.Past{
		Batch: b.ID, At: b.Sealed, Kind: w.Kind, Text: w.Text, Addressed: w.Addressed, Parent: w.Parent.URI,
		URI: syntax.ATURI(it.Result.URI), Waiting: !it.MayBeStored(),
	}
	if w.Kind != batchctx.KindPost {
		return p, nil
	}
	isFollowed, err := f.tx.IsFollowedByPost(b, i, f.Sealing)
	p.Latest = !isFollowed
	return p, err
}
