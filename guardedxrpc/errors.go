package guardedxrpc

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// Test for these with [errors.Is]. An error that is none of them is the
// server's own answer, as indigo reports it.
var (
	// ErrRefused means that the guard said no. Nothing was sent, and trying
	// again will not help. The error is also a [*RefusedError].
	ErrRefused = errors.New("bskyguard: refused")
	// ErrAwaitingApproval is the refusal that the owner's approval lifts.
	ErrAwaitingApproval = errors.New("bskyguard: awaiting approval")
	// ErrUnavailable means that a lookup, the connection or the ledger
	// failed. Nothing was sent; try again.
	ErrUnavailable = errors.New("bskyguard: unavailable, nothing was sent")
	// ErrOutcomeUnknown means that the write may have been sent. It is safe
	// to try again: the transport looks before it sends.
	ErrOutcomeUnknown = errors.New("bskyguard: outcome unknown, it may have been sent")
	// ErrNotGuarded means that a client carries no guard. Nothing was sent.
	ErrNotGuarded = errors.New("bskyguard: this client carries no guard; pass it to New, Wrap or WrapAPI after its http.Client is set")
)

// A RefusedError gives every reason for a refusal, each worded so that a model
// can redraft from it. It matches [ErrRefused].
type RefusedError struct {
	Batch      string // "" if the refusal came before there was one
	Violations []batchctx.Violation

	awaiting bool
}

func (e *RefusedError) Error() string {
	reasons := make([]string, len(e.Violations))
	for i, v := range e.Violations {
		reasons[i] = v.String()
	}
	batch := ""
	if e.Batch != "" {
		batch = " batch " + e.Batch
	}
	return plain.Line(fmt.Sprintf("%v%s: %s", ErrRefused, batch, strings.Join(reasons, "; ")))
}

// Is reports whether target is [ErrRefused] or, where that is the reason,
// [ErrAwaitingApproval].
func (e *RefusedError) Is(target error) bool {
	return target == ErrRefused || e.awaiting && target == ErrAwaitingApproval
}

// A HeldError means that a batch does not fit what is left of the account's
// write limits, so none of it was sent. It matches [ErrUnavailable].
type HeldError struct {
	Batch  string
	Points int       // what the batch needs
	Until  time.Time // when it will fit

	_ struct{}
}

func (e *HeldError) Error() string {
	return fmt.Sprintf("%v: batch %s needs %s and is held until %s", ErrUnavailable, e.Batch, plain.Count(e.Points, "write point"), plain.Time(e.Until))
}

// Unwrap returns [ErrUnavailable].
func (e *HeldError) Unwrap() error { return ErrUnavailable }

// The transport's own rules, named in a Violation as a guard would be.
const (
	ruleOptions = "options"
	ruleRequest = "request"
	ruleItem    = "item"
	ruleSeal    = "seal"
	ruleLimits  = "write limits"
)

func refuse(batch, rule, message string, items ...int) *RefusedError {
	return &RefusedError{Batch: batch, Violations: []batchctx.Violation{{Guard: rule, Items: items, Message: message}}}
}

// refuseByState is the refusal of item i, whose state lets nothing be sent.
func refuseByState(b *journal.Batch, i int, now time.Time) *RefusedError {
	state := b.Standing(i, now)
	if state == journal.Refused {
		return &RefusedError{Batch: b.ID, Violations: b.Refusal(i)}
	}
	reason := b.Reason(i, now)
	if state == journal.AwaitingApproval {
		reason = "it can be sent once the owner approves it"
	}
	e := refuse(b.ID, ruleSeal, fmt.Sprintf("item %d is %s: %s", i+1, state, reason), i)
	e.awaiting = state == journal.AwaitingApproval
	return e
}

func unavailable(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, cause)
}

// ledgerError is the error for a ledger that failed, or that lacks a batch.
func ledgerError(batch string, cause error) error {
	if errors.Is(cause, journal.ErrNoBatch) {
		return refuse(batch, ruleSeal, "this client's ledger has no such batch; seal and send with the same ledger")
	}
	return unavailable(cause)
}

// outcomeUnknown keeps only the text of a cause that promises that nothing was
// sent.
func outcomeUnknown(batch string, cause error) error {
	if errors.Is(cause, ErrRefused) || errors.Is(cause, ErrUnavailable) {
		cause = errors.New("it was not sent again: " + strings.TrimPrefix(cause.Error(), ErrUnavailable.Error()+": "))
	}
	return fmt.Errorf("%w: batch %s: %w", ErrOutcomeUnknown, batch, cause)
}
