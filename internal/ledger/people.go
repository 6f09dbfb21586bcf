package ledger

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
)

// VerdictOn returns the latest verdict on did that holds for an account, or for any if
// that is "". The reason that one account's agent gave is not shown to another's.
func (tx *Tx) VerdictOn(account, did syntax.DID) (latest batchctx.Verdict, found bool, _ error) {
	verdicts, err := tx.verdicts(`v.did = $1`, did)
	latest, marks := batchctx.Verdict{DID: did}, 0
	for _, v := range verdicts {
		if account == "" || v.Account == "" || v.Account == account {
			latest, found, marks = v, true, marks+v.Count
		}
	}
	latest.Count = marks
	return latest, found, err
}

// AllBots returns the standing bot verdicts, by DID and then oldest first.
func (tx *Tx) AllBots() ([]batchctx.Verdict, error) { return tx.verdicts(`v.marks > 0`) }

func (tx *Tx) verdicts(where string, args ...any) (verdicts []batchctx.Verdict, _ error) {
	rows, err := tx.query(`SELECT v.seq, e.checksum, e.body, v.marks FROM guard_verdicts v LEFT JOIN guard_entries e ON e.seq = v.seq
		WHERE `+where+` ORDER BY v.seq`, args...)
	if err != nil {
		return nil, err
	}
	entries, err := tx.entriesIn(rows)
	for n, e := range entries {
		verdicts = append(verdicts, batchctx.Verdict{
			DID: e.DID, Bot: e.Type == TypeBot, Count: int(rows[n].Int(3)), Reason: e.Reason, At: e.At.UTC(), Account: e.Account,
		})
	}
	slices.SortStableFunc(verdicts, func(a, b batchctx.Verdict) int { return cmp.Compare(a.DID, b.DID) })
	return verdicts, err
}

// OptOutOf returns did's standing opt-out, if it has one.
func (tx *Tx) OptOutOf(did syntax.DID) (_ batchctx.OptOut, found bool, _ error) {
	optOuts, err := tx.optOuts(`o.did = $1`, did)
	if len(optOuts) == 0 {
		return batchctx.OptOut{}, false, err
	}
	return optOuts[0], true, nil
}

// AnyOptOuts reports whether anyone's opt-out stands.
func (tx *Tx) AnyOptOuts() (bool, error) { return tx.exists(`SELECT 1 FROM guard_opt_outs`) }

// AllOptOuts returns the standing opt-outs, by DID.
func (tx *Tx) AllOptOuts() ([]batchctx.OptOut, error) { return tx.optOuts(`TRUE`) }

func (tx *Tx) optOuts(where string, args ...any) (optOuts []batchctx.OptOut, _ error) {
	rows, err := tx.query(`SELECT o.seq, e.checksum, e.body FROM guard_opt_outs o LEFT JOIN guard_entries e ON e.seq = o.seq WHERE `+where, args...)
	if err != nil {
		return nil, err
	}
	entries, err := tx.entriesIn(rows)
	for _, e := range entries {
		optOuts = append(optOuts, batchctx.OptOut{DID: e.DID, Reason: e.Reason, At: e.At.UTC()})
	}
	slices.SortFunc(optOuts, func(a, b batchctx.OptOut) int { return cmp.Compare(a.DID, b.DID) })
	return optOuts, err
}

// HasWrittenTo reports whether the account has ever answered did or sent them a message.
func (tx *Tx) HasWrittenTo(account, did syntax.DID) (bool, error) {
	return tx.exists(`SELECT 1 FROM guard_contacts WHERE account = $1 AND did = $2`, account, did)
}

// A target is what can be answered: a post, by its URI, or a conversation, by its ID.
// What follows says what was done about each: the drafts that answer it, the agent's skips,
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

// isDropped reports whether the refused item i was refused for another reason than that its
// target is to have no answer, or has one already.
func (b *Batch) isDropped(i int) bool {
	final := []string{RuleLeft, guards.KnownBot{}.Name(), guards.OptOut{}.Name(), guards.Repeat{}.Name(), guards.OncePerParent{}.Name()}
	return !slices.ContainsFunc(b.Refusal(i), func(v batchctx.Violation) bool { return Names(v, i) && slices.Contains(final, v.Guard) })
}

// BatchesAnswering returns, oldest first, the account's batches with an item for target.
func (tx *Tx) BatchesAnswering(account syntax.DID, target string) ([]*Batch, error) {
	return tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE target = $1 AND target > '' AND account = $2`, target, account)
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
	rows, err := tx.query(`SELECT batch, item FROM guard_items t WHERE dropped = 1 AND target <> ''
		AND NOT EXISTS (SELECT 1 FROM guard_items l WHERE l.target = t.target AND l.target > '' AND l.account = t.account AND l.seal > t.seal)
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

// Rejections yields, newest first, the reject entries of the account's batches from since on.
func (tx *Tx) Rejections(account syntax.DID, since time.Time) iter.Seq2[*Entry, error] {
	const page = 32
	return paged(page, &Entry{At: forever()}, func(last *Entry) ([]*Entry, error) {
		return tx.entries(`type = 'reject' AND at >= $2 AND at <= $3 AND (at < $3 OR seq < $4) AND EXISTS (
			SELECT 1 FROM guard_entries s CROSS JOIN guard_batches b WHERE s.batch = guard_entries.batch AND b.seq = s.seq AND b.account = $1)
			ORDER BY at DESC, seq DESC LIMIT $5`, account, since, last.At, last.seq, page)
	})
}

// UndosAndRejections returns the batches that an undo made, or that had an item rejected,
// at or after since.
func (tx *Tx) UndosAndRejections(since time.Time) ([]*Batch, error) {
	return tx.batchesWithIDs(`SELECT id FROM guard_batches WHERE undo = 1 AND sealed >= $1
		UNION ALL SELECT batch FROM guard_entries WHERE type = 'reject' AND at >= $1`, since)
}
