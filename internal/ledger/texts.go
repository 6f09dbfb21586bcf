package ledger

import (
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// enoughTexts is how many texts the guards on style compare at the least.
const enoughTexts = 3

// A WriteFilter picks some of the writes of claims.
type WriteFilter func(*Claim, *Write) bool

// RecentWrites yields the account's sent and unknown writes of the last hour, newest
// first, other than those that skip picks.
func (tx *Tx) RecentWrites(account syntax.DID, skip WriteFilter) iter.Seq2[batchctx.Past, error] {
	return func(yield func(batchctx.Past, error) bool) {
		for c, err := range tx.claimsAround(account, time.Hour, `TRUE`) {
			if err != nil {
				yield(batchctx.Past{}, err)
				return
			}
			for i := range slices.Backward(c.Writes) {
				if !skip(c, &c.Writes[i]) && !yield(c.past(i), nil) {
					return
				}
			}
		}
	}
}

// RecentActivity is RecentWrites without Text and Links, and so reads no entry. skip
// sees only a claim's Batch and State, and a write's Key and Kind.
func (tx *Tx) RecentActivity(account syntax.DID, skip WriteFilter) iter.Seq2[batchctx.Past, error] {
	const page = 64 // claims, which is more than the rate guard needs for a post
	since, until := tx.Now.Add(-time.Hour).Truncate(time.Microsecond), tx.Now.Add(time.Hour)
	return func(yield func(batchctx.Past, error) bool) {
		tried, seq := minuteOf(until).Add(time.Minute), int64(math.MaxInt64)
		for claims := page; claims == page; {
			rows, err := tx.query(`SELECT c.seq, c.tried, c.batch, c.state, w.key, w.kind, w.uri, w.parent, w.addressed, w.recipients, w.mentions
				FROM (SELECT seq, tried, batch, state FROM guard_claims
					WHERE account = $1 AND tried >= $2 AND tried <= $3 AND (tried < $3 OR seq < $4) AND state <> 'failed'
					ORDER BY tried DESC, seq DESC LIMIT $5) c
				CROSS JOIN guard_writes w WHERE w.claim = c.seq ORDER BY c.tried DESC, c.seq DESC, w.n DESC`,
				account, minuteOf(since), tried, seq, page)
			if err != nil {
				yield(batchctx.Past{}, err)
				return
			}
			claims = 0
			for _, r := range rows {
				if r.Int(0) != seq {
					claims, seq, tried = claims+1, r.Int(0), r.time(1)
				}
				p := batchctx.Past{
					At: tried, Batch: r.Text(2), Kind: batchctx.Kind(r.Text(5)), URI: syntax.ATURI(r.Text(6)), Parent: syntax.ATURI(r.Text(7)),
					Addressed: r.Int(8) == 1, Recipients: splitDIDs(r.Text(9)), Mentions: splitDIDs(r.Text(10)),
				}
				if !tried.After(since) || !tried.Before(until) || skip(&Claim{Batch: p.Batch, State: State(r.Text(3))}, &Write{Key: r.Text(4), Kind: p.Kind}) {
					continue
				}
				if !yield(p, nil) {
					return
				}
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
	onlyEarlier := b.seq > 0 && b.goesToOwner()
	for c, err := range tx.claimsAround(b.Account, window, `addressed = 1`) {
		if err != nil {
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
			if !w.Addressed || b.replaces(other, i) || slices.ContainsFunc(b.Items, func(own Item) bool { return own.Key == it.Key }) {
				continue
			}
			if !s.add(batchctx.Past{Batch: other.ID, At: other.Sealed, Kind: w.Kind, Text: w.Text, Addressed: true, Parent: w.Parent.URI, Waiting: true}) {
				return nil
			}
		}
	}
	return nil
}

// waitingBatches yields, newest first, the account's batches with an item that
// matches a condition and waits, or did until it expired.
func (tx *Tx) waitingBatches(account syntax.DID, where string) iter.Seq2[*Batch, error] {
	return func(yield func(*Batch, error) bool) {
		for before := int64(math.MaxInt64); ; {
			page, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE account = $1 AND waits = 1 AND seal < $2 AND `+where+`
				ORDER BY seal DESC LIMIT 8`, account, before)
			if err != nil {
				yield(nil, err)
			}
			if len(page) == 0 {
				return
			}
			for _, b := range slices.Backward(page) {
				if !yield(b, nil) {
					return
				}
			}
			before = page[0].seq
		}
	}
}

// goesToOwner reports whether the owner has decided, or has yet to decide, any item.
func (b *Batch) goesToOwner() bool {
	return slices.ContainsFunc(b.Items, func(it Item) bool { return it.Decision.Type != "" }) || len(b.In(time.Time{}, AwaitingApproval)) > 0
}
