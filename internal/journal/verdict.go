package journal

import (
	"cmp"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// entryBytes is about what an Entry takes in memory apart from its texts, which
// is several times a verdict's row.
const entryBytes = 512

type verdict struct {
	Count  int // since the last clearing
	Latest Ref
}

func (x *index) applyVerdict(e *Entry) {
	k, count := hashed(e.DID.String()), 0
	if e.Type == TypeBot {
		v, _ := verdicts.get(x, k)
		count = v.Count + 1
	}
	verdicts.put(x, k, verdict{count, x.row})
	x.verdictEntries.add(x.row, e, e.size+entryBytes)
}

func (x *index) readVerdict(v verdict) batchctx.Verdict {
	e, ok := x.verdictEntries.get(v.Latest)
	if !ok {
		if e = x.entry(v.Latest); e == nil {
			return batchctx.Verdict{}
		}
		x.verdictEntries.add(v.Latest, e, e.size+entryBytes)
	}
	return batchctx.Verdict{DID: e.DID, Bot: v.Count > 0, Count: v.Count, Reason: e.Reason, At: e.At.UTC()}
}

// Verdict returns the ledger's latest verdict on did, if it has one.
func (tx *Tx) Verdict(did syntax.DID) (batchctx.Verdict, bool) {
	v, ok := verdicts.get(tx.index, hashed(did.String()))
	if !ok {
		return batchctx.Verdict{DID: did}, false
	}
	return tx.index.readVerdict(v), true
}

// Bots returns the standing bot verdicts, by DID.
func (tx *Tx) Bots() (bots []batchctx.Verdict) {
	var standing []verdict
	for _, v := range verdicts.ascend(tx.index, under("")) {
		if v.Count > 0 {
			standing = append(standing, v)
		}
	}
	// A store reads rows faster in their own order.
	slices.SortFunc(standing, func(a, b verdict) int { return cmp.Compare(a.Latest.At, b.Latest.At) })
	for _, v := range standing {
		bots = append(bots, tx.index.readVerdict(v))
	}
	slices.SortFunc(bots, func(a, b batchctx.Verdict) int { return cmp.Compare(a.DID, b.DID) })
	return bots
}
