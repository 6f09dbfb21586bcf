package ledgerfile

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

const (
	maxQueryWords = 20
	maxQueryBytes = 1000
)

// ErrBadQuery is the error for a search with no words, or too many.
var ErrBadQuery = fmt.Errorf("a search takes from 1 to %d words, and at most %d bytes", maxQueryWords, maxQueryBytes)

// A Query is what [Ledger.Search] looks for.
type Query struct {
	// Words must all be in a write's text, card or alt texts, in any order. Each may be
	// part of a longer word. Letter case, width and accents do not matter.
	Words string
	// Person also finds what answers, quotes, mentions, likes, reposts, follows or was
	// sent to this account, whatever its words.
	Person  syntax.DID
	Account syntax.DID // whose writes; "" for all
	State   State      // leaves out outside writes, and items in another state
	Since   time.Time  // leaves out what is older
	Limit   int        // the most to return; 0 means 50

	_ struct{}
}

func (q Query) keeps(w Write) bool {
	return (q.Account == "" || w.Account == q.Account) && (q.State == "" || w.State == q.State) && !w.At.Before(q.Since)
}

// Search finds drafts in any state, and what was written outside, newest first.
func (l *Ledger) Search(ctx context.Context, q Query) (found []Write, err error) {
	words := strings.Fields(cmp.Or(q.Words, q.Person.String()))
	limit := cmp.Or(max(q.Limit, 0), 50)
	var last *ledger.Hit
	for more := true; more && err == nil && len(found) < limit; {
		err = l.ledger().View(ctx, func(tx *ledger.Tx) error {
			if len(words) == 0 || len(words) > maxQueryWords || len(q.Words) > maxQueryBytes {
				return ErrBadQuery
			}
			hits, err := tx.Search(words, q.Person, last, limit)
			more = len(hits) == limit
			for _, hit := range hits {
				if hit.Entry.At.Before(q.Since) {
					more = false
					break
				}
				w, err := writeOf(tx, hit)
				if err != nil {
					return err
				}
				if q.keeps(w) && len(found) < limit {
					found = append(found, w)
				}
				last = &hit
			}
			return err
		})
	}
	return found, err
}

func writeOf(tx *ledger.Tx, hit ledger.Hit) (Write, error) {
	if hit.Entry.Type == ledger.TypeOutside {
		return outsideWrite(tx, hit.Entry)
	}
	b, err := tx.Batch(hit.Entry.Batch)
	if err != nil {
		return Write{}, err
	}
	it := newReceipt(b, tx.Now).Items[hit.Item]
	it.Deleted, err = isDeleted(tx, it)
	return Write{
		ID: hit.Entry.Seq(), Account: b.Account, At: b.Sealed, Batch: b.ID, Index: it.Index, State: it.State,
		Kind: it.Kind, Text: it.Text, Target: it.Target, URI: it.URI, CID: it.CID, Deleted: it.Deleted, Link: it.Link(),
	}, err
}
