package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A Client is the guarded client through which Resume sends. Its requests go
// through the client's own login and then come back to [Engine.Write], like any
// other, so Resume has no way round the guards.
type Client interface {
	// Post makes the request for a part of a batch, and returns the body of
	// the answer. If chat is set, that is where the request goes.
	Post(ctx context.Context, batchID string, p Part, route operation.Route, body []byte, chat *lookup.Service) ([]byte, error)
	// Upload stores a blob in the account's repo.
	Upload(ctx context.Context, mime string, data []byte) error
	// TurnsAway reports whether err is a server's answer that the next
	// request would get too.
	TurnsAway(err error) bool
}

// Resume makes a request for each part of a batch that has yet to be sent.
func (e *Engine) Resume(ctx context.Context, c Client, account syntax.DID, batchID string) (ledgerfile.Receipt, error) {
	d := resumption{tried: map[int]bool{}, accepted: map[int]operation.Result{}}
	r, err := e.resume(ctx, c, account, batchID, &d)
	if err != nil {
		return r, err
	}
	return r, d.verdict(r, e.Ledger.Now())
}

// resume leaves the errors of a batch's parts in d, and returns only one that
// kept it from starting.
func (e *Engine) resume(ctx context.Context, c Client, account syntax.DID, batchID string, d *resumption) (ledgerfile.Receipt, error) {
	before, err := e.Receipt(ctx, batchID)
	if err != nil {
		return ledgerfile.Receipt{Batch: batchID}, err
	}
	for setbacks := 0; setbacks < 2; {
		b, err := e.readBatch(ctx, batchID)
		if err != nil {
			d.errs = append(d.errs, fmt.Errorf("what is left of the batch: %w", ledgerError(batchID, err)))
			break
		}
		if err := sameAccount(b, account); err != nil {
			return before, err
		}
		if d.batch == nil {
			if b, err = e.reopen(ctx, b, d.onlyApproved); err != nil {
				d.errs = append(d.errs, err)
			}
			for i, it := range b.Items {
				if d.onlyApproved && it.Decision.Type != journal.TypeApprove {
					d.tried[i] = true
				}
			}
		}
		d.batch = b
		next := nextPart(b, e.Ledger.Now(), d.tried)
		next.sealedPolicy = d.onlyApproved
		if next.items == nil {
			break
		}
		results, err := e.sendPart(ctx, c, b, next)
		d.note(next.items, results, err)
		if c.TurnsAway(err) || errors.As(err, new(*HeldError)) || errors.Is(err, ErrAwaitingApproval) || errors.Is(err, ErrPaused) || len(d.tried) == len(b.Items) {
			break
		}
		// One item's trouble stops no other, but two in a row are an outage.
		// An item that was unknown already is no sign of one.
		if !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrOutcomeUnknown) {
			setbacks = 0
		} else if !next.unknown {
			setbacks++
		}
	}

	r, err := e.Receipt(ctx, batchID)
	if err != nil {
		r = before
		for _, i := range d.doubtful {
			r.Items[i].State, r.Items[i].Reason = ledgerfile.Unknown, "the ledger cannot be read"
		}
	}
	// What the server said outranks a ledger that failed to record it.
	for i, result := range d.accepted {
		if it := &r.Items[i]; it.State != ledgerfile.Sent {
			it.State, it.Reason = ledgerfile.Sent, "the ledger has yet to record it"
			it.URI, it.CID, it.MessageID = syntax.ATURI(result.URI), result.CID, result.ID
		}
	}
	return r, nil
}

// readBatch returns a copy of a batch for Resume. Its caller is about to hear of
// every item that is sent, so none of those is unreported any longer.
func (e *Engine) readBatch(ctx context.Context, id string) (b *journal.Batch, err error) {
	err = e.Ledger.Update(ctx, func(tx *journal.Tx) error {
		if b, err = tx.Batch(id); err != nil {
			return err
		}
		b = b.Clone()
		for i, it := range b.Items {
			if c := tx.Claim(it.Claim); c != nil && c.Unreported(it.Position) && b.Auto == "" && b.State(i, tx.Now) == journal.Sent {
				report := reportEntry(i, c, it.Position, it.Result)
				report.Batch = id
				tx.Append(report)
			}
		}
		return nil
	})
	return b, err
}

// sendPart returns a result for each item of p.
func (e *Engine) sendPart(ctx context.Context, c Client, b *journal.Batch, p Part) ([]operation.Result, error) {
	defer e.releaseBlobs(ctx, b, p.items)
	if err := e.uploadPart(ctx, c, b, p); err != nil {
		return nil, err
	}
	e.looked = e.Finder().After(e.looked)
	p.looked = e.looked
	b, err := pinned(ctx, e.looked, b, p.items)
	if err != nil {
		return nil, err
	}
	p.forAnother = b.Auto != ""
	request, err := p.request(b, e.Ledger.Stamps(len(p.items)))
	var body []byte
	if err == nil {
		body, err = request.Body()
	}
	if err != nil {
		return nil, Refuse(b.ID, ruleItem, err.Error(), p.items...)
	}
	var chat *lookup.Service
	if request.Route.IsChat() {
		if chat, err = e.Finder().Chat(ctx); err != nil {
			return nil, Unavailable(err)
		}
		e.Platform.Chat = chat // So it is asked once for the whole batch.
	}
	if body, err = c.Post(ctx, b.ID, p, request.Route, body, chat); err != nil {
		return nil, err
	}
	return request.Results(body, make([]operation.Result, len(p.items)))
}
