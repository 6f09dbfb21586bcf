package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// A Client is the guarded client through which Resume sends. Its requests go
// through the client's own login and then come back to [Engine.Write], like any
// other, so Resume has no way round the guards.
type Client interface {
	// Post makes the request for a part of a batch, and returns the body of
	// the answer. If chat is set, that is where the request goes.
	Post(ctx context.Context, batchID string, p Part, route operation.Route, body []byte, chat *lookup.Service) ([]byte, error)
	// Upload stores a blob in the account's repo.
	Upload(ctx context.Context, mime string, blob Blob) error
	// TurnsAway reports whether err is a server's answer that the next
	// request would get too.
	TurnsAway(err error) bool
}

// Progress is what one Resume did with a batch.
type Progress struct {
	// Accepted holds what the server said that it stored, by item. It outranks a
	// ledger that failed to record it.
	Accepted map[int]operation.Result
	// Unclear lists the items that were tried with no promise that nothing was sent.
	Unclear []int
	// Errs holds the error of each request that failed.
	Errs []error

	batch *ledger.Batch // as last read
	tried map[int]bool
	holds int // how many of its requests found that an item had to wait
}

// Resume makes a request for each part of a batch that has yet to be sent. With
// onlyApproved it leaves out the items that were neither approved nor scheduled, and judges
// the rest by the policy of their seal. Its error is one that kept it from starting.
func (e *Engine) Resume(ctx context.Context, c Client, account syntax.DID, batchID string, onlyApproved bool) (*Progress, error) {
	p := &Progress{Accepted: map[int]operation.Result{}, tried: map[int]bool{}}
	b, err := e.readForResume(ctx, batchID)
	if err != nil {
		return p, LedgerError(batchID, err)
	}
	if err := CheckAccount(b, account); err != nil {
		return p, err
	}
	if b, err = e.reopen(ctx, b, onlyApproved); err != nil {
		p.Errs = append(p.Errs, err)
	}
	for i := range b.Items {
		if onlyApproved && !b.GoesUnasked(i) {
			p.tried[i] = true
		}
	}

	// One item's trouble stops no other, but two failures in a row are an outage.
	for failures := 0; failures < 2; {
		p.batch = b
		part := nextPart(b, e.Ledger.Now(), p.tried)
		if part.items == nil {
			break
		}
		part.sealedPolicy = onlyApproved
		results, err := e.sendPart(ctx, c, b, part)
		isHeld := errors.Is(err, ErrAwaitingApproval) || errors.Is(err, ErrScheduled)
		if isHeld && p.holds < len(b.Items) {
			p.holds++ // Some items have just been held. The others can go, and no error is owed.
		} else {
			p.note(part.items, results, err)
		}
		if stopsTheBatch(c, err) || len(p.tried) == len(b.Items) {
			break
		}
		switch {
		case !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrOutcomeUnknown):
			failures = 0
		case !part.unknown: // An item that was unknown already is no sign of an outage.
			failures++
		}
		if b, err = e.readForResume(ctx, batchID); err != nil {
			p.Errs = append(p.Errs, fmt.Errorf("what is left of the batch: %w", LedgerError(batchID, err)))
			break
		}
	}
	return p, nil
}

// stopsTheBatch reports whether every other item would get the same error.
func stopsTheBatch(c Client, err error) bool {
	return c.TurnsAway(err) || errors.As(err, new(*HeldError)) || errors.Is(err, ErrPaused)
}

// note records what came of the request for some items.
func (p *Progress) note(items []int, results []operation.Result, err error) {
	var numbers []int
	for n, i := range items {
		p.tried[i] = true
		numbers = append(numbers, i+1)
		switch {
		case err == nil:
			p.Accepted[i] = results[n]
		case !errors.Is(err, ErrRefused) && !errors.Is(err, ErrUnavailable):
			p.Unclear = append(p.Unclear, i)
		}
	}
	switch {
	case err == nil:
	case len(items) == 1:
		p.Errs = append(p.Errs, fmt.Errorf("item %d: %w", numbers[0], err))
	default:
		p.Errs = append(p.Errs, fmt.Errorf("items %s: %w", plain.List(numbers), err))
	}
}

// WithUntried returns errs with a reason for each state that kept items from being tried.
func (p *Progress) WithUntried(errs []error, now time.Time) []error {
	if p.batch == nil {
		return errs
	}
	for _, state := range []ledger.State{ledger.Refused, ledger.AwaitingApproval, ledger.Scheduled, ledger.Expired, ledger.Rejected} {
		untried := slices.DeleteFunc(p.batch.In(now, state), func(i int) bool { return p.tried[i] })
		isExplained := state == ledger.Rejected && len(errs) > 0 || state == ledger.Refused && errors.Is(errors.Join(errs...), ErrRefused)
		if len(untried) > 0 && !isExplained {
			errs = append(errs, refuseByState(p.batch, untried[0], now))
		}
	}
	return errs
}

// readForResume returns a copy of a batch. Resume's caller is about to hear of every
// item that is sent, so none of those is unreported any longer.
func (e *Engine) readForResume(ctx context.Context, id string) (b *ledger.Batch, err error) {
	err = e.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		current, err := tx.Batch(id)
		if err != nil {
			return err
		}
		b = current.Clone()
		if b.Auto != "" {
			return nil // Its caller is the agent's own request, and not Resume.
		}
		for _, i := range b.In(tx.Now, ledger.Sent) {
			it := &b.Items[i]
			c, err := tx.ClaimByID(it.Claim)
			if err != nil {
				return err
			}
			if c != nil && c.Unreported(it.Position) {
				report := reportEntry(i, c, it.Position, it.Result)
				report.Batch = id
				tx.Append(report)
			}
		}
		return nil
	})
	return b, err
}

// reopen gives the items whose refusal has cleared with time another run of the
// guards, and lifts the refusal if they pass. It returns b as it then stands.
func (e *Engine) reopen(ctx context.Context, b *ledger.Batch, sealedPolicy bool) (*ledger.Batch, error) {
	cleared := b.Cleared(e.Ledger.Now())
	if len(cleared) == 0 {
		return b, nil
	}
	p, missingGuard, err := e.policyFor(ctx, b, sealedPolicy)
	if err := cmp.Or(err, missingGuard); err != nil {
		return b, err
	}
	items := slices.Concat(cleared, b.In(e.Ledger.Now(), possibleStates...))
	slices.Sort(items)
	check := policy.Check{Batch: b, Writes: b.Views(items), Due: cleared}
	err = e.runGuards(ctx, e.Finder(), p, &check, func(tx *ledger.Tx, results []batchctx.Result) error {
		current, err := tx.Batch(b.ID)
		if err != nil {
			return Unavailable(err)
		}
		b = current.Clone()
		if !slices.Equal(b.Cleared(tx.Now), cleared) {
			return nil // Another process got there first.
		}
		entry := ledger.Entry{Type: ledger.TypeReopen, At: tx.Now, Batch: b.ID, Items: cleared, Checked: cleared, Checks: results}
		verdict := verdictOn(b.ID, results, nil)
		switch {
		case errors.Is(verdict, ErrRefused):
			entry.Type = ledger.TypeRefusal
		case verdict != nil:
			return verdict
		}
		tx.Append(entry)
		b.Apply(&entry)
		return verdict
	})
	return b, err
}
