package journal

import (
	"bytes"
	"iter"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

const (
	// enoughTexts is how many texts the guards on style compare at the least.
	enoughTexts = 3
)

// applyToTexts lists the texts that an entry sends, or puts before the owner.
func (x *index) applyToTexts(e *Entry) {
	if e.Type == TypeClaim || e.Type == TypeRetry {
		x.listSent(x.claim(e.Claim))
	}
	if e.Batch != "" {
		x.listDrafts(x.batch(e.Batch))
	}
}

func (x *index) listSent(c *Claim) {
	if c == nil {
		return
	}
	when := moment(c.Tried) + number(c.triedRow)
	for _, w := range c.Writes {
		if w.Addressed {
			addressedClaims.put(x, hashed(c.Account.String())+when, c.ID)
		}
		claimsByText.put(x, hashed(c.Account.String(), "key", w.Key)+when, c.ID)
		if content := w.ContentKey(c.Account); content != "" {
			claimsByText.put(x, hashed(c.Account.String(), content)+when, c.ID)
		}
		if w.IsTopLevelPost() {
			claimsByText.put(x, hashed(c.Account.String(), "post")+number(c.triedRow), c.ID)
		}
	}
}

func (x *index) listDrafts(b *Batch) {
	if b == nil || !b.goesToOwner() {
		return
	}
	// The fold has no clock, so an approved draft stays listed after it expires.
	if k := hashed(b.Account.String()) + number(b.row); len(b.Waiting(time.Time{})) > 0 {
		waitingBatches.put(x, k, b.ID)
	} else {
		waitingBatches.delete(x, k)
	}
}

// goesToOwner reports whether the owner has decided, or has yet to decide, any item.
func (b *Batch) goesToOwner() bool {
	return slices.ContainsFunc(b.Items, func(it Item) bool { return it.Decision.Type != "" }) || len(b.In(time.Time{}, AwaitingApproval)) > 0
}

// Waiting returns the items that await approval, or are approved and unsent.
func (b *Batch) Waiting(now time.Time) []int {
	return slices.DeleteFunc(b.In(now, AwaitingApproval, Ready, Failed), func(i int) bool {
		return b.Items[i].Decision.Type != TypeApprove && b.State(i, now) != AwaitingApproval
	})
}

// past returns the claim's write i as guards see it.
func (c *Claim) past(i int) batchctx.Past {
	w := &c.Writes[i]
	p := batchctx.Past{Batch: c.Batch, At: c.Tried, Kind: w.Kind, Text: c.text(i), Addressed: w.Addressed, Recipients: w.To, Parent: syntax.ATURI(w.Parent)}
	p.URI = w.URI(c.Account)
	if bytes.Contains(w.Record, []byte("#mention")) || bytes.Contains(w.Record, []byte(`"http`)) { // Most records need not be read again.
		read := w.Read(c.Account)
		p.Mentions, p.Links = richtext.Mentioned(read, c.Account), read.Links()
	}
	return p
}

// Others finds the account's texts that a batch is compared with.
type Others struct {
	Tx    *Tx
	Batch *Batch
	// Same picks the earlier writes that are really the batch's own.
	Same func(*Claim, *Write) bool
}

// Texts implements [batchctx.Facts].
func (o Others) Texts(window time.Duration) []batchctx.Past {
	x, account := o.Tx.index, hashed(o.Batch.Account.String())
	texts := enough(o.sent(addressedClaims, account, window, func(w *Write) bool { return w.Addressed }))
	texts = append(texts, enough(o.drafts(waitingBatches.descend(x, under(account)), func(it *Item, w batchctx.Write) bool {
		// A draft that is sealed a second time is still one text.
		return w.Addressed && !slices.ContainsFunc(o.Batch.Items, func(own Item) bool { return own.Key == it.Key })
	}))...)
	slices.SortStableFunc(texts, func(a, b batchctx.Past) int { return b.At.Compare(a.At) })
	return texts
}

// enough takes whole batches from the start of texts, and every reply to a
// parent that it has, until there are enough to compare.
func enough(texts iter.Seq[batchctx.Past]) (taken []batchctx.Past) {
	count, batches, parents := 0, map[string]bool{}, map[syntax.ATURI]bool{}
	for p := range texts {
		if !parents[p.Parent] {
			if count >= enoughTexts && !batches[p.Batch] {
				break
			}
			count++
		}
		batches[p.Batch], parents[p.Parent] = true, p.Parent != ""
		taken = append(taken, p)
	}
	return taken
}

// sent yields the wanted writes, sent or unknown within window, of the claims
// that t lists under prefix, newest first.
func (o Others) sent(t table[string], prefix key, window time.Duration, want func(*Write) bool) iter.Seq[batchctx.Past] {
	return func(yield func(batchctx.Past) bool) {
		if window <= 0 {
			return
		}
		// A time far ahead was written by a wrong clock, and would never lapse.
		x, span := o.Tx.index, under(prefix).after(moment(o.Tx.Now.Add(-window))).before(moment(o.Tx.Now.Add(time.Hour)))
		// What the owner decides must not be undone by a later draft.
		onlyEarlier, seen := o.Batch.row > 0 && o.Batch.goesToOwner(), map[string]bool{}
		for _, id := range t.descend(x, span) {
			c := x.claim(id)
			if c == nil || c.State == Failed || seen[id] {
				continue
			}
			if seen[id] = true; onlyEarlier {
				if b := x.batch(c.Batch); b != nil && b.row > o.Batch.row {
					continue
				}
			}
			for i := len(c.Writes) - 1; i >= 0; i-- {
				if w := &c.Writes[i]; !o.Same(c, w) && want(w) && !yield(c.past(i)) {
					return
				}
			}
		}
	}
}

// drafts yields the wanted waiting drafts of some batches. They count only
// against a batch that is being sealed, which has no row yet.
func (o Others) drafts(ids iter.Seq2[key, string], want func(*Item, batchctx.Write) bool) iter.Seq[batchctx.Past] {
	return func(yield func(batchctx.Past) bool) {
		if o.Batch.row > 0 {
			return
		}
		for _, id := range ids {
			b := o.Tx.index.batch(id)
			if b == nil {
				continue
			}
			for _, i := range slices.Backward(b.Waiting(o.Tx.Now)) {
				w := b.Items[i].Read(b.Account)
				p := batchctx.Past{Batch: b.ID, At: b.Sealed, Kind: w.Kind, Text: w.Text, Addressed: w.Addressed, Parent: w.Parent.URI, Waiting: true}
				if !o.Batch.replaces(b, i) && want(&b.Items[i], w) && !yield(p) {
					return
				}
			}
		}
	}
}
