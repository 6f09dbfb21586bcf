package guardedxrpc

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A write is one request on its way from RoundTrip to the ledger:
//
//	parse → match → recover → look up → check and claim → send → record
type write struct {
	guard    *Transport
	ledger   *journal.Journal
	caller   *http.Request
	request  operation.Request
	platform lookup.Platform
	account  syntax.DID

	batchID string
	seal    *journal.Entry // AutoSeal's batch, until it is recorded
	items   []int          // the item of each operation, once that is known
	resumed bool           // Resume made the request, for items that were unknown

	// As of the latest match.
	batch *journal.Batch
	slots []slot

	absent    map[string]int  // by claim, the attempts it had when this try found nothing stored
	deleted   map[string]bool // the URIs of twins that are gone
	forwarded bool            // something was sent on the caller's request
}

// A slot is one operation of a request, and where its item stands.
type slot struct {
	op     operation.Op
	key    string
	item   int
	state  journal.State
	result operation.Result // if Sent
	claim  *journal.Claim   // if Unknown, unless a repair set the claim aside
	twin   *journal.Twin    // an identical reply, which may stand for this one
}

// write takes a request down the road, and tries again where that is safe.
func (t *Transport) write(req *http.Request, route operation.Route) (*http.Response, error) {
	body, err := readBody(req)
	if err == nil && checkedAbove(req.Context(), body) {
		return t.post(req.Context(), req, body)
	}
	w := &write{guard: t, caller: req, platform: t.platformOf(req, route), deleted: map[string]bool{}}
	if err == nil {
		w.request, err = operation.Parse(route, body)
	}
	if err != nil {
		return nil, refuse("", ruleRequest, fmt.Sprintf("the body of %s cannot be checked: %v", route, err))
	}

	// An http.Client that times out replaces the error, and the caller must
	// learn whether the write may have gone out.
	ctx, cancel := early(req.Context())
	defer cancel()
	var resp *response
	if err = w.begin(ctx); err == nil {
		resp, err = w.retry(ctx)
	}

	denial, denied := errors.AsType[*lookup.Denial](err)
	switch {
	case err == nil:
		return resp.to(req), nil
	case denied && denial.WantsRefresh() && req.Header.Get("Authorization") != "":
		// The write would have met it too, and the caller may refresh its token.
		return relay(denial).to(req), nil
	case w.any(journal.Unknown) && !errors.Is(err, ErrOutcomeUnknown):
		return nil, outcomeUnknown(w.batchID, err)
	}
	return nil, err
}

// try is one attempt at the whole request. It goes round again when another
// sender got there first, or when part of the request was an earlier claim.
func (w *write) try(ctx context.Context) (*response, error) {
	w.absent = map[string]int{}
	for {
		if err := decide(ctx, w.ledger, w.match); err != nil {
			return nil, err
		}
		if w.all(journal.Sent) {
			return w.answer()
		}
		if i := slices.IndexFunc(w.slots, w.inDoubt); i >= 0 {
			if err := w.recover(ctx, w.slots[i]); err != nil {
				return nil, err
			}
			continue
		}

		next, err := w.next()
		if err != nil {
			return nil, err
		}
		found, err := w.lookUp(ctx, next)
		if err != nil {
			return nil, err
		}
		claim, err := w.checkAndClaim(ctx, next, found)
		if errors.Is(err, errOvertaken) {
			continue
		} else if err != nil {
			return nil, err
		}

		resp, err := w.send(ctx, next, claim)
		if resp != nil || err != nil {
			return resp, err
		}
		if w.all(journal.Sent) {
			return w.answer()
		}
	}
}

func (w *write) finder() *lookup.Finder {
	return lookup.New(w.platform, &w.guard.cache, w.ledger.Now())
}

func (w *write) any(state journal.State) bool {
	return slices.ContainsFunc(w.slots, func(s slot) bool { return s.state == state })
}

func (w *write) all(state journal.State) bool {
	return !slices.ContainsFunc(w.slots, func(s slot) bool { return s.state != state })
}

// record appends an entry about the batch, after the batch itself if AutoSeal
// has yet to record that.
func (w *write) record(tx *journal.Tx, e journal.Entry) {
	w.recordSeal(tx)
	e.Batch, e.At = w.batchID, tx.Now
	tx.Append(e)
	w.batch.Apply(&e)
}

func (w *write) recordSeal(tx *journal.Tx) {
	if w.seal != nil {
		tx.Append(*w.seal)
		w.seal = nil
	}
}

// early returns a context that ends a little before ctx does.
func early(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/10, time.Second)))
}
