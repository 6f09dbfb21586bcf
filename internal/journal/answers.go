package journal

import (
	"hash/maphash"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/operation"
)

// answers is every reply that was sent and not deleted. It is the one part of
// the index that grows with history, so it holds hashes and is built only for
// a guard that asks.
type answers struct {
	seed    maphash.Seed
	replies map[uint64][]uint64 // by account and parent
	parents map[uint64]uint64   // the reverse
}

func newAnswers() *answers {
	return &answers{maphash.MakeSeed(), map[uint64][]uint64{}, map[uint64]uint64{}}
}

func (a *answers) hash(s string) uint64 { return maphash.String(a.seed, s) }

func (a *answers) record(c *Claim, results []operation.Result) {
	for i, w := range c.Writes {
		if w.Collection != operation.Posts {
			continue
		}
		// A delete or a put does away with what was there.
		reply := a.hash(results[i].URI)
		if parent, ok := a.parents[reply]; ok {
			a.replies[parent] = slices.DeleteFunc(a.replies[parent], func(r uint64) bool { return r == reply })
			delete(a.parents, reply)
		}
		if w.Parent != "" {
			parent := a.hash(c.Account.String() + w.Parent)
			a.replies[parent], a.parents[reply] = append(a.replies[parent], reply), parent
		}
	}
}

// Answered reports whether the account has a sent or unknown reply to parent
// whose URI is not in except.
func (tx *Tx) Answered(account syntax.DID, parent string, except []string) (bool, error) {
	if tx.index.answers == nil {
		again := newIndex(tx.index.now)
		again.answers = newAnswers()
		if err := tx.store.Scan(tx.ctx, tx.index.rows, again.Row); err != nil {
			return false, err
		}
		tx.index.answers = again.answers
	}
	a := tx.index.answers
	for _, reply := range a.replies[a.hash(account.String()+parent)] {
		if !slices.ContainsFunc(except, func(uri string) bool { return a.hash(uri) == reply }) {
			return true, nil
		}
	}
	for _, claims := range tx.index.account(account).unknown {
		for _, c := range claims {
			if slices.ContainsFunc(c.Writes, func(w Write) bool {
				return w.Parent == parent && !slices.Contains(except, w.URI(account).String())
			}) {
				return true, nil
			}
		}
	}
	return false, nil
}
