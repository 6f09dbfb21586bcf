package journal

import (
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// These are for callers that have yet to take a question's error. A failed read still
// fails their transaction.

func unchecked[T any](answer T, _ error) T { return answer }

func unchecked2[A, B any](a A, b B, _ error) (A, B) { return a, b }

// Claim is ClaimByID without its error.
func (tx *Tx) Claim(id string) *Claim { return unchecked(tx.ClaimByID(id)) }

// Open is BatchesIn without its error.
func (tx *Tx) Open(state State) []*Batch { return unchecked(tx.BatchesIn(state)) }

// Approved is ApprovedBatches without its error.
func (tx *Tx) Approved(account syntax.DID) []*Batch { return unchecked(tx.ApprovedBatches(account)) }

// HasOptOuts is AnyOptOuts without its error.
func (tx *Tx) HasOptOuts() bool { return unchecked(tx.AnyOptOuts()) }

// OptOuts is AllOptOuts without its error.
func (tx *Tx) OptOuts() []batchctx.OptOut { return unchecked(tx.AllOptOuts()) }

// Bots is AllBots without its error.
func (tx *Tx) Bots() []batchctx.Verdict { return unchecked(tx.AllBots()) }

// Spent is PointsSpent without its error.
func (tx *Tx) Spent(account syntax.DID, window time.Duration) int {
	return unchecked(tx.PointsSpent(account, window))
}

// Fits is FitsAt without its error.
func (tx *Tx) Fits(account syntax.DID, window time.Duration, room int) time.Time {
	return unchecked(tx.FitsAt(account, window, room))
}

// Counts is ItemCounts without its error.
func (tx *Tx) Counts() map[time.Time]map[State]int { return unchecked(tx.ItemCounts()) }

// Refusals is RefusalCounts without its error.
func (tx *Tx) Refusals() map[string]int { return unchecked(tx.RefusalCounts()) }

// Unknown is UnknownClaims without its error.
func (tx *Tx) Unknown(account syntax.DID, key string) []*Claim {
	return unchecked(tx.UnknownClaims(account, key))
}

// Credited is MessageIsClaimed without its error.
func (tx *Tx) Credited(account syntax.DID, id string) bool {
	return unchecked(tx.MessageIsClaimed(account, id))
}

// Creating is ClaimCreating without its error.
func (tx *Tx) Creating(account syntax.DID, uri syntax.ATURI) *Claim {
	return unchecked(tx.ClaimCreating(account, uri))
}

// Deleted is MayBeDeleted without its error.
func (tx *Tx) Deleted(c *Claim, uri syntax.ATURI) bool { return unchecked(tx.MayBeDeleted(c, uri)) }

// SurelyDeleted is IsDeleted without its error.
func (tx *Tx) SurelyDeleted(c *Claim, uri syntax.ATURI) bool { return unchecked(tx.IsDeleted(c, uri)) }

// Results is ResultsOf without its error.
func (tx *Tx) Results(c *Claim) []operation.Result { return unchecked(tx.ResultsOf(c)) }

// Settle is RecordOutcome without its error.
func (tx *Tx) Settle(c *Claim, o Outcome) State { return unchecked(tx.RecordOutcome(c, o)) }

// LatestAuto is BatchOfRequest without its error.
func (tx *Tx) LatestAuto(auto string) *Batch { return unchecked(tx.BatchOfRequest(auto)) }

// Replacements is EditedWrites without its error.
func (tx *Tx) Replacements(b *Batch) []batchctx.Write { return unchecked(tx.EditedWrites(b)) }

// LabelCheckedIn is BatchThatCheckedLabel without its error.
func (tx *Tx) LabelCheckedIn(account syntax.DID) string {
	return unchecked(tx.BatchThatCheckedLabel(account))
}

// HasWritten is HasClaims without its error.
func (tx *Tx) HasWritten(account syntax.DID) bool { return unchecked(tx.HasClaims(account)) }

// ClaimsWithKey is ClaimsByKey without its error.
func (tx *Tx) ClaimsWithKey(account syntax.DID, key string, since time.Time) []*Claim {
	return unchecked(tx.ClaimsByKey(account, key, since))
}

// ClaimsWithContent is ClaimsByContent without its error.
func (tx *Tx) ClaimsWithContent(account syntax.DID, key string, since time.Time) []*Claim {
	return unchecked(tx.ClaimsByContent(account, key, since))
}

// DraftsWithKey is DraftsByKey without its error.
func (tx *Tx) DraftsWithKey(account syntax.DID, key string) []*Batch {
	return unchecked(tx.DraftsByKey(account, key))
}

// DraftsWithContent is DraftsByContent without its error.
func (tx *Tx) DraftsWithContent(account syntax.DID, key string) []*Batch {
	return unchecked(tx.DraftsByContent(account, key))
}

// DraftsAnswering is DraftsByParent without its error.
func (tx *Tx) DraftsAnswering(account syntax.DID, uri syntax.ATURI) []*Batch {
	return unchecked(tx.DraftsByParent(account, uri))
}

// HasLaterPost is IsFollowedByPost without its error.
func (tx *Tx) HasLaterPost(b *Batch, i int, withDrafts bool) bool {
	return unchecked(tx.IsFollowedByPost(b, i, withDrafts))
}

// Replies is RepliesTo without its error.
func (tx *Tx) Replies(account syntax.DID, uri syntax.ATURI) []Reply {
	return unchecked(tx.RepliesTo(account, uri))
}

// SameRefusal is earlierRefusal without its error.
func (tx *Tx) SameRefusal(b *Batch) *Batch { return unchecked(tx.earlierRefusal(b)) }

// Verdict is VerdictOn without its error.
func (tx *Tx) Verdict(did syntax.DID) (batchctx.Verdict, bool) { return unchecked2(tx.VerdictOn(did)) }

// OptOut is OptOutOf without its error.
func (tx *Tx) OptOut(did syntax.DID) (batchctx.OptOut, bool) { return unchecked2(tx.OptOutOf(did)) }

// Replacement is EditOf without its error.
func (tx *Tx) Replacement(b *Batch, i int) (*Batch, int) { return unchecked2(tx.EditOf(b, i)) }

// LatestEdit is LastEditOf without its error.
func (tx *Tx) LatestEdit(b *Batch, i int) (*Batch, int) { return unchecked2(tx.LastEditOf(b, i)) }

// Rows is LastSeq.
func (tx *Tx) Rows() int64 { return tx.LastSeq() }

// Answered reports whether RepliesTo has one that is not in except.
func (tx *Tx) Answered(account syntax.DID, parent string, except []string) (bool, error) {
	replies, err := tx.RepliesTo(account, syntax.ATURI(parent))
	return slices.ContainsFunc(replies, func(r Reply) bool { return !slices.Contains(except, r.URI.String()) }), err
}

// Others holds the arguments of ComparableTexts.
type Others struct {
	Tx    *Tx
	Batch *Batch
	Same  WriteFilter
}

// Texts is ComparableTexts without its error.
func (o Others) Texts(window time.Duration) []batchctx.Past {
	return unchecked(o.Tx.ComparableTexts(o.Batch, o.Same, window))
}

// Attend is Await.
func (j *Journal) Attend(claim string) (done func()) { return j.Await(claim) }

// Attended is IsAwaited.
func (j *Journal) Attended(claim string) bool { return j.IsAwaited(claim) }
