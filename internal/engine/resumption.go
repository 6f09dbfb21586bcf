package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A resumption is the course of one Resume.
type resumption struct {
	onlyApproved bool

	batch    *journal.Batch // as last read
	tried    map[int]bool
	accepted map[int]operation.Result
	doubtful []int // tried, with no promise that nothing was sent
	errs     []error
}

// note records what came of the request for some items.
func (d *resumption) note(items []int, results []operation.Result, err error) {
	numbers := make([]int, len(items))
	for n, i := range items {
		if d.tried[i], numbers[n] = true, i+1; err == nil {
			d.accepted[i] = results[n]
		} else if !errors.Is(err, ErrRefused) && !errors.Is(err, ErrUnavailable) {
			d.doubtful = append(d.doubtful, i)
		}
	}
	switch {
	case err == nil:
	case len(items) == 1:
		d.errs = append(d.errs, fmt.Errorf("item %d: %w", numbers[0], err))
	default:
		d.errs = append(d.errs, fmt.Errorf("items %s: %w", plain.List(numbers), err))
	}
}

// verdict returns an error that agrees with the receipt.
func (d *resumption) verdict(r ledgerfile.Receipt, now time.Time) error {
	sent := r.Count(ledgerfile.Sent)
	if sent > 0 && sent+r.Count(ledgerfile.Rejected) == len(r.Items) {
		return nil
	}
	errs := d.errs
	if r.Count(ledgerfile.Unknown) > 0 && !errors.Is(errors.Join(errs...), ErrOutcomeUnknown) {
		errs = append(errs, fmt.Errorf("%w: %s", ErrOutcomeUnknown, r.Summary()))
	}
	if b := d.batch; b != nil {
		for _, state := range []journal.State{journal.Refused, journal.AwaitingApproval, journal.Expired, journal.Rejected} {
			untried := slices.DeleteFunc(b.In(now, state), func(i int) bool { return d.tried[i] })
			explained := state == journal.Rejected && len(errs) > 0 || state == journal.Refused && errors.Is(errors.Join(errs...), ErrRefused)
			if len(untried) > 0 && !explained {
				errs = append(errs, refuseByState(b, untried[0], now))
			}
		}
	}
	if len(errs) == 0 { // Another process changed the batch just now.
		return Unavailable(errors.New(r.Summary()))
	}
	return errors.Join(errs...)
}
