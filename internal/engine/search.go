package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

const foundReason = "found on the platform after an unclear answer"

// evidence is what the platform shows of a claim whose answer was unclear.
type evidence struct {
	attempts int // that the claim had when the search began
	stored   bool
	absent   bool                 // nothing is there, so the same bytes cannot make a second copy
	messages [][]operation.Result // for each message of the claim, those that could be it
	failed   bool                 // a lookup failed, so nothing is known
	reason   error                // why it is not stored, or not for certain
}

func searchFor(ctx context.Context, f *lookup.Finder, c *ledger.Claim) evidence {
	if c.Writes[0].Action == operation.Message {
		return searchForMessages(ctx, f, c)
	}
	// A claim is one transaction, so any create that is there proves all of
	// it. Failing those, every record must be as the claim would leave it.
	created := creates(c)
	if len(created) == 0 {
		return searchForChanges(ctx, f, c)
	}
	// The first nearly always tells; the rest matter if it was deleted since.
	first := searchForCreates(ctx, f, c, created[:1])
	if !first.absent {
		return first
	}
	// A repeat need not wait until all of those can be seen, since the PDS turns it
	// down whole if one is there.
	if rest := searchForCreates(ctx, f, c, created[1:]); !rest.failed {
		return rest
	}
	return first
}

func creates(c *ledger.Claim) []ledger.Write {
	return slices.DeleteFunc(slices.Clone(c.Writes), func(w ledger.Write) bool { return w.Action != operation.Create })
}

func searchForCreates(ctx context.Context, f *lookup.Finder, c *ledger.Claim, creates []ledger.Write) evidence {
	stored, err := f.CIDs(ctx, urisOf(c, creates)...)
	var other error
	for _, w := range creates {
		if uri := w.URI(c.Account); ledger.SameRecord(stored[uri], w.CID) {
			return evidence{stored: true}
		} else if stored[uri] != "" {
			other = fmt.Errorf("a different record is at %s, and only a put would replace it; a person must resolve this write", uri)
		}
	}
	if err != nil || other != nil {
		return evidence{failed: err != nil, reason: cmp.Or(err, other)}
	}
	return evidence{absent: true, reason: errors.New("it is not on the platform yet, and can safely be tried again")}
}

func searchForChanges(ctx context.Context, f *lookup.Finder, c *ledger.Claim) evidence {
	uris := urisOf(c, c.Writes)
	stored, err := f.CIDs(ctx, uris...)
	if err != nil {
		return evidence{failed: true, reason: err}
	}
	for i, uri := range uris {
		if isLast := !slices.Contains(uris[i+1:], uri); isLast && !ledger.SameRecord(stored[uri], c.Writes[i].CID) {
			return evidence{absent: true, reason: fmt.Errorf("%s does not show the change", uri)}
		}
	}
	return evidence{stored: true}
}

func urisOf(c *ledger.Claim, writes []ledger.Write) (uris []syntax.ATURI) {
	for _, w := range writes {
		uris = append(uris, w.URI(c.Account))
	}
	return uris
}

// searchForMessages never finds a message absent: having no key, one that is late
// would be there twice.
func searchForMessages(ctx context.Context, f *lookup.Finder, c *ledger.Claim) evidence {
	s := evidence{reason: errors.New("the conversation does not show it, and a message is never sent again on a guess; a person can resolve it")}
	later := map[string][]lookup.Message{}
	for _, w := range c.Writes {
		if _, ok := later[w.Convo]; !ok {
			messages, err := f.MessagesAfter(ctx, w.Convo, w.Predecessor(c))
			if err != nil {
				return evidence{failed: true, reason: err}
			}
			later[w.Convo] = messages
		}
		var equal []operation.Result
		for _, m := range later[w.Convo] {
			if m.Sender.DID == c.Account && m.Shows(w.Record) {
				equal = append(equal, m.Result)
			}
		}
		s.messages = append(s.messages, equal)
	}
	return s
}

// results returns what c stored, or nil if the evidence does not prove that.
func (s evidence) results(tx *ledger.Tx, c *ledger.Claim) (results []operation.Result, _ error) {
	if s.stored {
		return c.Expected(), nil
	}
	for i, candidates := range s.messages {
		// An equal message whose sender is still waiting may be the one seen.
		equal, err := tx.UnknownClaims(c.Account, c.Writes[i].Key)
		if err != nil || slices.ContainsFunc(equal, func(other *ledger.Claim) bool { return other.ID != c.ID && other.InFlight() }) {
			return nil, err
		}
		message, err := firstUnclaimed(tx, c, candidates, results)
		if message == nil {
			return nil, err
		}
		results = append(results, *message)
	}
	return results, nil
}

// firstUnclaimed returns the first of messages that is neither another claim's result
// nor in taken, or nil.
func firstUnclaimed(tx *ledger.Tx, c *ledger.Claim, messages, taken []operation.Result) (*operation.Result, error) {
	for _, m := range messages {
		isClaimed, err := tx.MessageIsClaimed(c.Account, m.ID)
		if err != nil {
			return nil, err
		}
		if !isClaimed && !slices.Contains(taken, m) {
			return &m, nil
		}
	}
	return nil, nil
}

// settleAtOnce is how many claims Settle searches for together. The Finder bounds
// how many of their lookups are in flight.
const settleAtOnce = 64

// Settle searches for each of the account's unknown claims, and records those
// that it finds as sent. It returns every batch that had one.
func (e *Engine) Settle(ctx context.Context, account syntax.DID) (batches []string, err error) {
	open, err := ledger.Query(ctx, e.Ledger, func(tx *ledger.Tx) ([]*ledger.Batch, error) { return tx.OpenBatches(ledger.Unknown) })
	if err != nil {
		return nil, Unavailable(err)
	}
	var claims []string
	seen := map[string]bool{"": true}
	for _, b := range slices.DeleteFunc(open, func(b *ledger.Batch) bool { return b.Account != account }) {
		batches = append(batches, b.ID)
		for _, i := range b.In(e.Ledger.Now(), ledger.Unknown) {
			if id := b.Items[i].Claim; !seen[id] {
				seen[id], claims = true, append(claims, id)
			}
		}
	}
	var errs []error
	for some := range slices.Chunk(claims, settleAtOnce) {
		failedLookups, err := e.settleEach(ctx, some)
		if err != nil {
			return nil, err
		}
		errs = append(errs, failedLookups...)
	}
	return batches, errors.Join(errs...)
}

// settleEach searches for some claims together. It records them in their own
// order, so that of two equal messages the earlier claim gets the earlier one.
func (e *Engine) settleEach(ctx context.Context, ids []string) (failedLookups []error, err error) {
	var claims []*ledger.Claim
	err = e.Ledger.View(ctx, func(tx *ledger.Tx) error {
		for _, id := range ids {
			c, err := tx.ClaimByID(id)
			if err != nil {
				return err
			}
			if c != nil {
				claims = append(claims, c)
			}
		}
		return nil
	})
	if err != nil {
		return nil, Unavailable(err)
	}
	f, found := e.Finder(), make([]evidence, len(claims))
	var wg sync.WaitGroup
	for i, c := range claims {
		wg.Go(func() { found[i] = searchFor(ctx, f, c) })
	}
	wg.Wait()
	for i, c := range claims {
		if found[i].failed {
			failedLookups = append(failedLookups, Unavailable(fmt.Errorf("batch %s: %w", c.Batch, found[i].reason)))
		} else if err := e.settle(ctx, c, found[i]); err != nil {
			return nil, err
		}
	}
	return failedLookups, nil
}

// settle records c as sent if the evidence proves it. Not finding a write proves
// nothing, since it may yet arrive.
func (e *Engine) settle(ctx context.Context, c *ledger.Claim, found evidence) error {
	if !found.stored && found.messages == nil {
		return nil
	}
	return e.locked(ctx, func(tx *ledger.Tx) error {
		results, err := found.results(tx, c)
		if results != nil {
			_, err = tx.RecordOutcome(c, ledger.Outcome{State: ledger.Sent, Results: results, Reason: foundReason, Unreported: true})
		}
		return err
	})
}
