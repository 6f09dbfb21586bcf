package journal

import (
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/operation"
)

// ClaimsWithKey returns, newest first, the account's sent and unknown claims that
// were tried after since and hold a write with key.
func (tx *Tx) ClaimsWithKey(account syntax.DID, key string, since time.Time) []*Claim {
	return tx.claimsSince(hashed(account.String(), "key", key), since)
}

// ClaimsWithContent is like [Tx.ClaimsWithKey], for a write's ContentKey.
func (tx *Tx) ClaimsWithContent(account syntax.DID, content string, since time.Time) []*Claim {
	return tx.claimsSince(hashed(account.String(), content), since)
}

// LatestPostClaim returns the account's newest sent or unknown claim that creates
// a top-level post, or nil.
func (tx *Tx) LatestPostClaim(account syntax.DID) *Claim {
	for _, id := range claimsByText.descend(tx.index, under(hashed(account.String(), "post"))) {
		if c := tx.index.claim(id); c != nil && c.State != Failed {
			return c
		}
	}
	return nil
}

func (tx *Tx) claimsSince(prefix key, since time.Time) (claims []*Claim) {
	// A time far ahead was written by a wrong clock, and would never lapse.
	for _, id := range claimsByText.descend(tx.index, under(prefix).after(moment(since)).before(moment(tx.Now.Add(day)))) {
		if c := tx.index.claim(id); c != nil && c.State != Failed && !slices.ContainsFunc(claims, func(other *Claim) bool { return other.ID == id }) {
			claims = append(claims, c)
		}
	}
	return claims
}

// DraftsWithContent returns, newest first, the account's batches in which an item
// with a ContentKey waits.
func (tx *Tx) DraftsWithContent(account syntax.DID, content string) []*Batch {
	return tx.draftsWith(account, func(it *Item) bool { return it.ContentKey(account) == content })
}

// DraftsWithKey is like [Tx.DraftsWithContent], for an item's Key.
func (tx *Tx) DraftsWithKey(account syntax.DID, key string) []*Batch {
	return tx.draftsWith(account, func(it *Item) bool { return it.Key == key })
}

// DraftsAnswering is like [Tx.DraftsWithContent], for a reply to parent.
func (tx *Tx) DraftsAnswering(account syntax.DID, parent syntax.ATURI) []*Batch {
	return tx.draftsWith(account, func(it *Item) bool { return it.Read(account).Parent.URI == parent })
}

// LatestPostDraft returns the account's newest batch in which a top-level post
// waits, or nil.
func (tx *Tx) LatestPostDraft(account syntax.DID) *Batch {
	for _, b := range tx.draftsWith(account, func(it *Item) bool { return it.IsTopLevelPost() }) {
		return b
	}
	return nil
}

func (tx *Tx) draftsWith(account syntax.DID, want func(*Item) bool) (batches []*Batch) {
	for _, id := range waitingBatches.descend(tx.index, under(hashed(account.String()))) {
		if b := tx.index.batch(id); b != nil && slices.ContainsFunc(b.Waiting(tx.Now), func(i int) bool { return want(&b.Items[i]) }) {
			batches = append(batches, b)
		}
	}
	return batches
}

// HasLaterPost reports whether another top-level post of the account comes after
// item i of b, which is sent, unknown or waiting. Drafts that wait count only if
// withDrafts is set.
func (tx *Tx) HasLaterPost(b *Batch, i int, withDrafts bool) bool {
	waiting := b.Waiting(tx.Now)
	for later := i + 1; later < len(b.Items); later++ {
		it := &b.Items[later]
		if it.IsTopLevelPost() && (it.MayBeStored() || withDrafts && slices.Contains(waiting, later)) {
			return true
		}
	}
	if it := &b.Items[i]; it.MayBeStored() {
		if latest := tx.LatestPostClaim(b.Account); latest != nil && latest.ID != it.Claim {
			return true
		}
	}
	if !withDrafts {
		return false
	}
	latest := tx.LatestPostDraft(b.Account)
	return latest != nil && latest.After(b)
}

// Predecessor returns the message that w's conversation ended with before c sent w.
// A claim that did not record it has only its own time to go by.
func (w Write) Predecessor(c *Claim) operation.Result {
	if w.After != nil {
		return *w.After
	}
	return operation.Result{SentAt: c.At.UTC().Format(syntax.AtprotoDatetimeLayout)}
}
