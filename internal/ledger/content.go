package ledger

import (
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// This file has the questions that tell whether something was said before.

// ClaimsByKey returns, newest first, the account's sent and unknown claims that
// were tried after since and hold a write with key.
func (tx *Tx) ClaimsByKey(account syntax.DID, key string, since time.Time) ([]*Claim, error) {
	return tx.claimsSince(account, `w.key = $2 AND w.key > ''`, key, since)
}

// ClaimsByContent is like [Tx.ClaimsByKey], for a write's ContentKey.
func (tx *Tx) ClaimsByContent(account syntax.DID, content string, since time.Time) ([]*Claim, error) {
	return tx.claimsSince(account, `w.content = $2 AND w.content > ''`, content, since)
}

func (tx *Tx) claimsSince(account syntax.DID, where, value string, since time.Time) ([]*Claim, error) {
	// Every window of up to a day is the same query, which can be asked ahead.
	from := tx.Now.Add(-max(day, tx.Now.Sub(since)))
	claims, err := tx.claimsWithIDs(claimsOfWrites+where+` AND c.state <> 'failed' AND c.tried >= $3`, account, value, minuteOf(from))
	// A time far ahead was written by a wrong clock, and would never lapse.
	return slices.DeleteFunc(claims, func(c *Claim) bool { return !c.Tried.After(since) || c.Tried.After(tx.Now.Add(day)) }), err
}

// LatestPostClaim returns the account's newest sent or unknown claim that creates
// a top-level post, or nil. It goes by the order of entries, since clocks may differ.
func (tx *Tx) LatestPostClaim(account syntax.DID) (*Claim, error) {
	return first(tx.claimsWithIDs(`SELECT id FROM guard_claims WHERE account = $1 AND top_level = 1 AND state <> 'failed'
		ORDER BY seq DESC LIMIT 1`, account))
}

// DraftsByContent returns, newest first, the account's batches in which an item
// with a ContentKey waits.
func (tx *Tx) DraftsByContent(account syntax.DID, content string) ([]*Batch, error) {
	return tx.draftsWith(account, `content = $1 AND content > ''`, content, func(it *Item) bool { return it.ContentKey(account) == content })
}

// DraftsByKey is like [Tx.DraftsByContent], for an item's Key.
func (tx *Tx) DraftsByKey(account syntax.DID, key string) ([]*Batch, error) {
	return tx.draftsWith(account, `key = $1 AND key > ''`, key, func(it *Item) bool { return it.Key == key })
}

// DraftsByParent is like [Tx.DraftsByContent], for a reply to parent.
func (tx *Tx) DraftsByParent(account syntax.DID, parent syntax.ATURI) ([]*Batch, error) {
	return tx.draftsWith(account, `parent = $1 AND parent > ''`, parent.String(), func(it *Item) bool { return it.Read(account).Parent.URI == parent })
}

func (tx *Tx) draftsWith(account syntax.DID, where, value string, want func(*Item) bool) ([]*Batch, error) {
	batches, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE `+where+` AND account = $2`, value, account)
	slices.Reverse(batches)
	return slices.DeleteFunc(batches, func(b *Batch) bool { return !b.hasWaiting(tx.Now, want) }), err
}

func (b *Batch) hasWaiting(now time.Time, want func(*Item) bool) bool {
	return slices.ContainsFunc(b.Waiting(now), func(i int) bool { return want(&b.Items[i]) })
}

// LatestPostDraft returns the account's newest batch in which a top-level post
// waits, or nil.
func (tx *Tx) LatestPostDraft(account syntax.DID) (*Batch, error) {
	for b, err := range tx.waitingBatches(account, `top_level = 1`) {
		if err != nil || b.hasWaiting(tx.Now, (*Item).IsTopLevelPost) {
			return b, err
		}
	}
	return nil, nil
}

// IsFollowedByPost reports whether another top-level post of the account comes after
// item i of b, which is sent, unknown or waiting. Drafts that wait count only if
// withDrafts is set.
func (tx *Tx) IsFollowedByPost(b *Batch, i int, withDrafts bool) (bool, error) {
	waiting := b.Waiting(tx.Now)
	for later := i + 1; later < len(b.Items); later++ {
		it := &b.Items[later]
		if it.IsTopLevelPost() && (it.MayBeStored() || withDrafts && slices.Contains(waiting, later)) {
			return true, nil
		}
	}
	if it := &b.Items[i]; it.MayBeStored() {
		latest, err := tx.LatestPostClaim(b.Account)
		if err != nil {
			return false, err
		}
		if latest != nil && latest.ID != it.Claim {
			return true, nil
		}
	}
	if !withDrafts {
		return false, nil
	}
	latest, err := tx.LatestPostDraft(b.Account)
	return latest != nil && latest.After(b), err
}

// A Reply is one that the account has sent and not deleted, or may have sent.
type Reply struct {
	Claim string // it may have been archived, and may then be ""
	URI   syntax.ATURI
}

// RepliesTo returns the account's replies to parent, of any age.
func (tx *Tx) RepliesTo(account syntax.DID, parent syntax.ATURI) (replies []Reply, _ error) {
	rows, err := tx.query(`SELECT claim, uri FROM guard_replies WHERE parent = $2 AND account = $1
		UNION SELECT c.id, w.uri FROM guard_writes w CROSS JOIN guard_claims c
		WHERE w.parent = $2 AND w.parent > '' AND c.seq = w.claim AND c.account = $1 AND c.state = 'unknown'`, account, parent)
	for _, r := range rows {
		replies = append(replies, Reply{r.Text(0), syntax.ATURI(r.Text(1))})
	}
	return replies, err
}
