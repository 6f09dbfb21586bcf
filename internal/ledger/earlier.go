package ledger

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// This file has what an account has said or drafted before, for the guards to compare with.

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
	return tx.draftsWith(account, hasContent, content, func(it *Item) bool { return it.ContentKey(account) == content })
}

// DraftsByKey is like [Tx.DraftsByContent], for an item's Key.
func (tx *Tx) DraftsByKey(account syntax.DID, key string) ([]*Batch, error) {
	return tx.draftsWith(account, hasKey, key, func(it *Item) bool { return it.Key == key })
}

// DraftsByParent is like [Tx.DraftsByContent], for a reply to parent.
func (tx *Tx) DraftsByParent(account syntax.DID, parent syntax.ATURI) ([]*Batch, error) {
	return tx.draftsWith(account, `parent = $1 AND parent > ''`, parent.String(), func(it *Item) bool { return it.Read(account).Parent.URI == parent })
}

// LatestRejection returns when the owner last rejected an item of the account's with
// a ContentKey or, if that is "", with key. It is the zero time if they never did.
func (tx *Tx) LatestRejection(account syntax.DID, content, key string) (at time.Time, _ error) {
	where, value := hasContent, content
	if content == "" {
		where, value = hasKey, key
	}
	batches, err := tx.batchesWithItem(account, where, value)
	for _, b := range batches {
		for _, it := range b.Items {
			if it.ownerRejected() && cmp.Or(it.ContentKey(account), it.Key) == value {
				at = latest(at, it.Decision.At)
			}
		}
	}
	return at, err
}

// Only an item that waits, or that the owner rejected, can meet these conditions.
const (
	hasContent = `content = $1 AND content > ''`
	hasKey     = `key = $1 AND key > ''`
)

func (tx *Tx) batchesWithItem(account syntax.DID, where, value string) ([]*Batch, error) {
	return tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE `+where+` AND account = $2`, value, account)
}

func (tx *Tx) draftsWith(account syntax.DID, where, value string, want func(*Item) bool) ([]*Batch, error) {
	batches, err := tx.batchesWithItem(account, where, value)
	slices.Reverse(batches)
	return slices.DeleteFunc(batches, func(b *Batch) bool { return !b.hasWaiting(tx.Now, want) }), err
}

func (b *Batch) hasWaiting(now time.Time, want func(*Item) bool) bool {
	return slices.ContainsFunc(b.Waiting(now), func(i int) bool { return want(&b.Items[i]) })
}

// waitingBatches yields, newest first, the account's batches with an item that
// matches a condition and waits, or did until it expired.
func (tx *Tx) waitingBatches(account syntax.DID, where string) iter.Seq2[*Batch, error] {
	limit := 1
	return paged(1, &Batch{seq: math.MaxInt64}, func(last *Batch) ([]*Batch, error) {
		limit *= 2 // Most readers stop at the first.
		page, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE account = $1 AND waits = 1 AND seal < $2 AND `+where+`
			ORDER BY seal DESC LIMIT $3`, account, last.seq, limit)
		slices.Reverse(page)
		return page, err
	})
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

// A WriteFilter picks some of the writes of claims.
type WriteFilter func(*Claim, *Write) bool

// recentUntil is the latest time of a recent write. A writer's clock may be ahead of this
// one. What is dated later than this was dated by a wrong clock, and would never lapse.
func (tx *Tx) recentUntil() time.Time { return minuteOf(tx.Now).Add(time.Hour) }

// recentClaims yields the account's sent and unknown claims that match a condition and were
// tried from the minute of since on, the last tried first.
func (tx *Tx) recentClaims(account syntax.DID, where string, since time.Time) iter.Seq2[*Claim, error] {
	limit := 1
	return paged(4, &Claim{Tried: tx.recentUntil()}, func(last *Claim) ([]*Claim, error) {
		limit *= 4 // Most readers stop after a few.
		return tx.claimsBefore(account, where, since, last, limit)
	})
}

// RecentWrites yields the account's sent and unknown writes of the last hour, newest
// first, other than those that skip picks.
func (tx *Tx) RecentWrites(account syntax.DID, skip WriteFilter) iter.Seq2[batchctx.Past, error] {
	since := tx.Now.Add(-time.Hour)
	return func(yield func(batchctx.Past, error) bool) {
		for c, err := range tx.recentClaims(account, `TRUE`, since) {
			if err != nil {
				yield(batchctx.Past{}, err)
				return
			}
			for i := range slices.Backward(c.Writes) {
				if c.Tried.After(since) && !skip(c, &c.Writes[i]) && !yield(c.past(i), nil) {
					return
				}
			}
		}
	}
}

// RecentActivity is RecentWrites without Text and Links, and so reads no entry. skip
// sees only a claim's Batch and State, and a write's Key and Kind.
func (tx *Tx) RecentActivity(account syntax.DID, skip WriteFilter) iter.Seq2[batchctx.Past, error] {
	since := tx.Now.Add(-time.Hour).Truncate(time.Microsecond)
	return func(yield func(batchctx.Past, error) bool) {
		tried, seq, n := tx.recentUntil(), int64(0), int64(0)
		// The first page is as much as the rate guard needs for a post.
		for page := 64; ; page *= 4 {
			rows, err := tx.query(`SELECT c.seq, c.tried, c.batch, c.state, w.key, w.kind, w.uri, w.parent, w.addressed, w.recipients, w.mentions, w.n
				FROM guard_claims c CROSS JOIN guard_writes w
				WHERE w.claim = c.seq AND c.account = $1 AND c.tried >= $2 AND c.tried <= $3 AND c.state <> 'failed'
					AND (c.tried < $3 OR c.seq < $4 OR c.seq = $4 AND w.n < $5)
				ORDER BY c.tried DESC, c.seq DESC, w.n DESC LIMIT $6`,
				account, minuteOf(since), tried, seq, n, page)
			if err != nil {
				yield(batchctx.Past{}, err)
				return
			}
			for _, r := range rows {
				seq, tried, n = r.Int(0), r.time(1), r.Int(11)
				p := batchctx.Past{
					At: tried, Batch: r.Text(2), Kind: batchctx.Kind(r.Text(5)), URI: syntax.ATURI(r.Text(6)), Parent: syntax.ATURI(r.Text(7)),
					Addressed: r.Int(8) == 1, Recipients: splitDIDs(r.Text(9)), Mentions: splitDIDs(r.Text(10)),
				}
				if tried.After(since) && !skip(&Claim{Batch: p.Batch, State: State(r.Text(3))}, &Write{Key: r.Text(4), Kind: p.Kind}) && !yield(p, nil) {
					return
				}
			}
			if len(rows) < page {
				return
			}
		}
	}
}

func joinDIDs(dids []syntax.DID) string {
	names := make([]string, len(dids))
	for i, did := range dids {
		names[i] = did.String()
	}
	return strings.Join(names, " ")
}

func splitDIDs(joined string) (dids []syntax.DID) {
	for name := range strings.FieldsSeq(joined) {
		dids = append(dids, syntax.DID(name))
	}
	return dids
}

// past returns the claim's write i as guards see it.
func (c *Claim) past(i int) batchctx.Past {
	w := &c.Writes[i]
	read := w.Read(c.Account)
	return batchctx.Past{
		Batch: c.Batch, At: c.Tried, Kind: w.Kind, Text: read.Text, URI: w.URI(c.Account), Parent: syntax.ATURI(w.Parent),
		Addressed: w.Addressed, Recipients: w.To, Mentions: richtext.Mentioned(read, c.Account), Links: read.Links(),
	}
}

// enoughTexts is how many texts the guards on style compare at the least.
const enoughTexts = 3

// ComparableTexts returns, newest first, the account's addressed texts that b's are
// compared with: a few that were sent within window and, if b is being sealed, a few
// that wait. same picks the earlier writes that are really b's own.
func (tx *Tx) ComparableTexts(b *Batch, same WriteFilter, window time.Duration) ([]batchctx.Past, error) {
	var sent, waiting textSample
	if err := tx.sampleSent(&sent, b, same, window); err != nil {
		return nil, err
	}
	if err := tx.sampleWaiting(&waiting, b); err != nil {
		return nil, err
	}
	texts := slices.Concat(sent.texts, waiting.texts)
	slices.SortStableFunc(texts, func(a, b batchctx.Past) int { return b.At.Compare(a.At) })
	return texts, nil
}

// A textSample takes whole batches, and every reply to a parent that it has, until
// there are enough texts to compare.
type textSample struct {
	texts []batchctx.Past
	count int // of texts, where the replies to one parent are one
}

// add reports whether the sample had room for p.
func (s *textSample) add(p batchctx.Past) bool {
	if !slices.ContainsFunc(s.texts, func(t batchctx.Past) bool { return t.Parent == p.Parent && p.Parent != "" }) {
		if s.count >= enoughTexts && !slices.ContainsFunc(s.texts, func(t batchctx.Past) bool { return t.Batch == p.Batch }) {
			return false
		}
		s.count++
	}
	s.texts = append(s.texts, p)
	return true
}

func (tx *Tx) sampleSent(s *textSample, b *Batch, same WriteFilter, window time.Duration) error {
	if window <= 0 {
		return nil
	}
	// What the owner decides must not be undone by a later draft.
	since, onlyEarlier := tx.Now.Add(-window), b.seq > 0 && b.goesToOwner()
	for c, err := range tx.recentClaims(b.Account, `addressed = 1`, since) {
		if err != nil || !c.Tried.After(since) {
			return err
		}
		if onlyEarlier && c.seq > b.seq {
			other, err := tx.FindBatch(c.Batch)
			if err != nil {
				return err
			}
			if other != nil && other.After(b) {
				continue
			}
		}
		for i := range slices.Backward(c.Writes) {
			if w := &c.Writes[i]; w.Addressed && !same(c, w) && !s.add(c.past(i)) {
				return nil
			}
		}
	}
	return nil
}

func (tx *Tx) sampleWaiting(s *textSample, b *Batch) error {
	if b.seq > 0 {
		return nil
	}
	for other, err := range tx.waitingBatches(b.Account, `TRUE`) {
		if err != nil {
			return err
		}
		for _, i := range slices.Backward(other.Waiting(tx.Now)) {
			it := &other.Items[i]
			w := it.Read(other.Account)
			// A draft that is sealed a second time is still one text.
			if !w.Addressed || b.Supersedes(other, i) || slices.ContainsFunc(b.Items, func(own Item) bool { return own.Key == it.Key }) {
				continue
			}
			if !s.add(batchctx.Past{Batch: other.ID, At: other.Sealed, Kind: w.Kind, Text: w.Text, Addressed: true, Parent: w.Parent.URI, Waiting: true}) {
				return nil
			}
		}
	}
	return nil
}

// Supersedes reports whether b has an edit of item i of old, or a post that was put over it.
func (b *Batch) Supersedes(old *Batch, i int) bool {
	if it := &old.Items[i]; it.IsNewPost() && it.RKey != "" {
		n := b.ItemAt(it.URI(old.Account))
		if n >= 0 && (b.ID != old.ID || n != i) && (b.Auto != "" || b.Items[n].IsAttached) {
			return true
		}
	}
	return b.Replaces == old.ID && slices.Contains(b.Replaced, i)
}

// goesToOwner reports whether the owner has decided, or has yet to decide, any item.
func (b *Batch) goesToOwner() bool {
	return slices.ContainsFunc(b.Items, func(it Item) bool { return it.Decision.Type != "" }) || len(b.In(time.Time{}, AwaitingApproval)) > 0
}

// PointsSpent returns the write points that the account used in the last window.
// A writer's clock may be ahead of this one, so the next window counts too.
func (tx *Tx) PointsSpent(account syntax.DID, window time.Duration) (points int, _ error) {
	start := tx.Now.Add(-window)
	// Only the window's first minute can lie partly outside it.
	rows, err := tx.query(`SELECT points, latest FROM guard_points WHERE account = $1 AND minute = $2
		UNION ALL SELECT CAST(COALESCE(SUM(points), 0) AS BIGINT), 0 FROM guard_points WHERE account = $1 AND minute > $2 AND minute <= $3`,
		account, minuteOf(start), minuteOf(tx.Now.Add(window)))
	for _, r := range rows {
		if latest := r.Int(1); latest == 0 || latest > start.UnixNano() {
			points += int(r.Int(0))
		}
	}
	return max(0, points), err
}

// pointsReserved returns the write points that the account's batches still need,
// of those that began in the last window.
func (tx *Tx) pointsReserved(account syntax.DID, window time.Duration) (points int, _ error) {
	batches, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE account = $1 AND began <> 0 AND began >= $2`, account, minuteOf(tx.Now.Add(-window)))
	for _, b := range batches {
		if tx.Now.Sub(b.began).Abs() >= window {
			continue
		}
		for _, i := range b.In(tx.Now, Ready) {
			points += b.Items[i].Points()
		}
	}
	return points, err
}

// FitsAt returns when the account's spending over window will be down to room
// points, or the zero time if it is. What is reserved counts as spent now. The
// window slides, where the server's is fixed, so the answer can be late but is
// never early.
func (tx *Tx) FitsAt(account syntax.DID, window time.Duration, room int) (time.Time, error) {
	spent, err := tx.PointsSpent(account, window)
	if err != nil {
		return time.Time{}, err
	}
	reserved, err := tx.pointsReserved(account, window)
	excess := spent + reserved - room
	if err != nil || excess <= 0 {
		return time.Time{}, err
	}
	start := tx.Now.Add(-window)
	rows, err := tx.query(`SELECT points, latest FROM guard_points WHERE account = $1 AND minute >= $2 AND minute <= $3 AND latest > $4 ORDER BY minute`,
		account, minuteOf(start), tx.Now.Add(window), start.UnixNano())
	for _, r := range rows {
		if excess -= int(r.Int(0)); excess <= 0 {
			return time.Unix(0, r.Int(1)).Add(window).UTC(), nil
		}
	}
	// A whole minute keeps the answer the same for a caller who asks in a loop.
	return minuteOf(tx.Now).Add(window + time.Minute), err
}
