package upkeep

import (
	"maps"
	"slices"
	"strconv"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// archivedBatch stands for the batch in the entries that restate what is still
// true of archived ones. It has no seal, so no listing or report shows it.
const archivedBatch = "archived"

// lasting is what the guards need to know of a batch at any age.
type lasting struct {
	replies     map[string]reply     // sent and not deleted, by URI
	labelChecks map[syntax.DID]*node // where each account's own label was judged
}

type reply struct {
	account syntax.DID
	parent  string
	in      *node
}

func newLasting() lasting { return lasting{map[string]reply{}, map[syntax.DID]*node{}} }

// noteSent notes a write that went through at uri.
func (l lasting) noteSent(account syntax.DID, w journal.Write, uri string, in *node) {
	// A delete or a put does away with what was there.
	if delete(l.replies, uri); w.Collection == operation.Posts && w.Parent != "" {
		l.replies[uri] = reply{account, w.Parent, in}
	}
}

func (l lasting) noteLabelCheck(e *journal.Entry, in *node) {
	for _, r := range e.Checks {
		if r.Guard == (guards.BotLabel{}).Name() && len(r.Measured) > 0 && e.Account != "" && l.labelChecks[e.Account] == nil {
			l.labelChecks[e.Account] = in
		}
	}
}

// remains returns entries that say what lasts of the batches that move, and hold
// no text. Replies are restated as claims that were sent, which every release
// reads, and are dated too early for any window to count them.
func (s *survey) remains() (entries []journal.Entry) {
	at := s.before
	for _, n := range s.batches {
		if n.last.Before(at) {
			at = n.last
		}
	}
	byAccount := map[syntax.DID][]string{}
	for uri, r := range s.replies {
		if !r.in.stays {
			byAccount[r.account] = append(byAccount[r.account], uri)
		}
	}
	for _, account := range slices.Sorted(maps.Keys(byAccount)) {
		slices.Sort(byAccount[account])
		for uris := range slices.Chunk(byAccount[account], operation.MaxOps) {
			id := archivedBatch + "-" + strconv.Itoa(len(entries)/2+1)
			claim := journal.Entry{Type: journal.TypeClaim, At: at, Batch: archivedBatch, Claim: id, Account: account}
			sent := journal.Entry{Type: journal.TypeOutcome, At: at, Batch: archivedBatch, Claim: id, State: journal.Sent}
			for i, uri := range uris {
				op := operation.Op{Action: operation.Create, Collection: operation.Posts}
				claim.Writes = append(claim.Writes, journal.Write{Item: i, Op: op, Kind: batchctx.KindReply, Parent: s.replies[uri].parent})
				sent.Items, sent.Results = append(sent.Items, i), append(sent.Results, operation.Result{URI: uri})
			}
			entries = append(entries, claim, sent)
		}
	}
	for _, account := range slices.Sorted(maps.Keys(s.labelChecks)) {
		if !s.labelChecks[account].stays {
			checked := batchctx.Result{Guard: guards.BotLabel{}.Name(), Observed: true, Measured: []int{0}}
			entries = append(entries, journal.Entry{Type: journal.TypeLost, At: at, Batch: archivedBatch, Account: account, Checks: []batchctx.Result{checked}})
		}
	}
	return entries
}
