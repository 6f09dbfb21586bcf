package journal

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/operation"
)

// listRecords notes which records a new claim would create or delete.
func (x *index) listRecords(c *Claim) {
	for _, w := range c.Writes {
		switch k := c.keyUnder(w.URI(c.Account).String()); w.Action {
		case operation.Create:
			unknownCreates.put(x, k, c.ID)
		case operation.Delete:
			deletes.put(x, k, c.ID)
		}
	}
}

// unlistRecords is for a claim that is no longer unknown.
func (x *index) unlistRecords(c *Claim) {
	for _, w := range c.Writes {
		switch k := c.keyUnder(w.URI(c.Account).String()); {
		case w.Action == operation.Create:
			unknownCreates.delete(x, k)
		case w.Action == operation.Delete && c.State == Failed:
			deletes.delete(x, k)
		}
	}
}

// Creating returns an unknown claim that would create the account's record at
// uri, or nil.
func (tx *Tx) Creating(account syntax.DID, uri syntax.ATURI) *Claim {
	for _, c := range tx.index.claimsIn(unknownCreates, hashed(account.String(), uri.String())) {
		return c
	}
	return nil
}

// Deleted reports whether a later claim deleted the record that c creates at uri,
// or may have.
func (tx *Tx) Deleted(c *Claim, uri syntax.ATURI) bool {
	for range deletes.ascend(tx.index, under(hashed(c.Account.String(), uri.String())).after(number(c.row))) {
		return true
	}
	return false
}
