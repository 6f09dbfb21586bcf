package engine

import (
	"cmp"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// plainKey is what a request must share with its item. The library marks up a
// cashtag, and an agent's own client may not. key is op's own.
func plainKey(op operation.Op, key string, account syntax.DID) string {
	return cmp.Or(op.KeyWithoutCashtags(account), key)
}

// fits reports whether s asks for item i.
func (m *matcher) fits(s match, i int) bool {
	if m.keys[i] != s.key && m.plain[i] == "" {
		m.plain[i] = plainKey(m.batch.Items[i].Op, m.keys[i], m.batch.Account)
	}
	return m.keys[i] == s.key || m.plain[i] == s.plain || m.fitsUnpinned(s, i)
}

// repeatable is [journal.Tx.Repeatable] for a write's key and its plain key.
func repeatable(tx *journal.Tx, account syntax.DID, key, plain string) []*journal.Claim {
	claims := tx.Repeatable(account, key)
	if plain != key {
		claims = slices.Concat(claims, tx.Repeatable(account, plain))
	}
	return claims
}
