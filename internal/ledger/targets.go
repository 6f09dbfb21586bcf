package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
)

// A target is what can be answered: a post, by its URI, or a conversation, by its ID.
// This file has what was done about each: the drafts that answer it, the agent's skips,
// and the owner's word that it is to be left.

// RuleLeft names the refusal of an answer to a target that the owner has left.
const RuleLeft = "left unanswered"

// TargetOf returns what w answers, or "". The account's own posts are no targets.
func TargetOf(w batchctx.Write, account syntax.DID) string {
	if w.Parent.URI.Authority().String() == account.String() {
		return ""
	}
	return cmp.Or(w.Parent.URI.String(), w.Convo)
}

// Target returns what item i answers, or "".
func (b *Batch) Target(i int) string { return TargetOf(b.Items[i].Read(b.Account), b.Account) }

// isDropped reports whether item i was refused, and not because its target is to have no
// answer or has one already.
func (b *Batch) isDropped(i int) bool {
	final := []string{RuleLeft, guards.KnownBot{}.Name(), guards.OptOut{}.Name(), guards.Repeat{}.Name(), guards.OncePerParent{}.Name()}
	isFinal := func(v batchctx.Violation) bool { return Names(v, i) && slices.Contains(final, v.Guard) }
	return b.State(i, time.Time{}) == Refused && !slices.ContainsFunc(b.Refusal(i), isFinal)
}

// writeTargets writes the rows of guard_targets that differ from those of old, which may be nil.
func (d *derivation) writeTargets(b, old *Batch) {
	for i := range b.Items {
		if old != nil && i < len(old.Items) && old.isDropped(i) == b.isDropped(i) {
			continue
		}
		if target := b.Target(i); target != "" {
			d.tx.queue(`INSERT INTO guard_targets VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (seal, item) DO UPDATE SET dropped = $6`,
				b.seq, i, b.ID, b.Account, target, b.isDropped(i))
		}
	}
}

// addSkips notes the targets that e skips or leaves, if any.
func (d *derivation) addSkips(e *Entry) {
	const insert = `INSERT INTO guard_skips VALUES ($1, $2, $3, $4, $5)`
	if e.Type == TypeSkip || e.Type == TypeLeave {
		d.tx.queue(insert, e.Target, e.seq, e.Account, e.Ask, e.Type == TypeLeave)
	}
	for target := range e.Skipped {
		d.tx.queue(insert, target, e.seq, e.Account, false, false)
	}
}

// BatchesAnswering returns, oldest first, the account's batches with an item for target.
func (tx *Tx) BatchesAnswering(account syntax.DID, target string) ([]*Batch, error) {
	return tx.batchesWithIDs(`SELECT batch FROM guard_targets WHERE target = $1 AND account = $2`, target, account)
}

// SkipsOf returns, oldest first, the skip and leave entries about one of the account's
// targets. Of an archived skip it has only the time.
func (tx *Tx) SkipsOf(account syntax.DID, target string) ([]*Entry, error) {
	entries, err := tx.entriesInOrder(`seq IN (SELECT seq FROM guard_skips WHERE target = $1 AND account IN ($2, ''))`, target, account)
	for i, e := range entries {
		if e.Type == TypeKept {
			entries[i] = &Entry{Type: TypeSkip, At: e.Skipped[target]}
		}
	}
	return entries, err
}

// LatestLeave returns the owner's latest word that the agent is not to answer target, or nil.
func (tx *Tx) LatestLeave(account syntax.DID, target string) (*Entry, error) {
	return first(tx.entries(`seq = (SELECT MAX(seq) FROM guard_skips WHERE target = $1 AND account = $2 AND leaves = 1)`, target, account))
}

// OpenAsks returns, oldest first, the skips that ask for a person, unless the owner has
// left their targets since.
func (tx *Tx) OpenAsks() ([]*Entry, error) {
	return tx.entriesInOrder(`seq IN (SELECT seq FROM guard_skips s WHERE asks = 1 AND NOT EXISTS (
		SELECT 1 FROM guard_skips l WHERE l.target = s.target AND l.account = s.account AND l.leaves = 1 AND l.seq > s.seq))`)
}

// DroppedAnswers calls visit, oldest first, with each refused item whose target has had
// no later draft, and has not been left since.
func (tx *Tx) DroppedAnswers(visit func(b *Batch, i int)) error {
	rows, err := tx.query(`SELECT batch, item FROM guard_targets t WHERE dropped = 1
		AND NOT EXISTS (SELECT 1 FROM guard_targets l WHERE l.target = t.target AND l.account = t.account AND l.seal > t.seal)
		AND NOT EXISTS (SELECT 1 FROM guard_skips l WHERE l.target = t.target AND l.account = t.account AND l.leaves = 1 AND l.seq > t.seal)
		ORDER BY seal, item`)
	for _, r := range rows {
		b, err := tx.Batch(r.Text(0))
		if err != nil {
			return err
		}
		visit(b, int(r.Int(1)))
	}
	return err
}

// RejectedBatches returns, oldest first, the batches of the account's latest limit
// rejections from since on.
func (tx *Tx) RejectedBatches(account syntax.DID, since time.Time, limit int) ([]*Batch, error) {
	return tx.batchesWithIDs(`SELECT r.batch FROM guard_entries r WHERE r.type = 'reject' AND r.at >= $2 AND EXISTS (
		SELECT 1 FROM guard_entries s CROSS JOIN guard_batches b WHERE s.batch = r.batch AND b.seq = s.seq AND b.account = $1)
		ORDER BY r.at DESC LIMIT $3`, account, since, limit)
}
