package engine

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/compose"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// Package guardedxrpc exports and documents these errors.
var (
	ErrRefused          = errors.New("bskyguard: refused")
	ErrAwaitingApproval = errors.New("bskyguard: awaiting approval")
	ErrScheduled        = errors.New("bskyguard: scheduled")
	ErrUnavailable      = errors.New("bskyguard: unavailable, nothing was sent")
	ErrOutcomeUnknown   = errors.New("bskyguard: outcome unknown, it may have been sent")
	ErrPaused           = fmt.Errorf("%w: the owner paused all writes", ErrUnavailable)
	ErrTooManyWaiting   = fmt.Errorf("%w: too many drafts wait for the owner", ErrUnavailable)
)

// A RefusedError gives every reason for a refusal, each worded so that a model
// can redraft from it. It matches [ErrRefused].
type RefusedError struct {
	Batch      string // "" if the refusal came before there was one
	Violations []batchctx.Violation

	// These are set for a write that only has to wait.
	FutureURI syntax.ATURI // the address that its record will have
	SendAt    time.Time    // when it is due, if it has a time

	waits error // ErrAwaitingApproval or ErrScheduled
}

func (e *RefusedError) Error() string {
	batch := ""
	if e.Batch != "" {
		batch = " batch " + e.Batch
	}
	if e.waits != nil {
		return plain.Line(fmt.Sprintf("%v, NOT SENT:%s: %s", e.waits, batch, e.Violations[0].Message))
	}
	var reasons []string
	for _, v := range e.Violations {
		reasons = append(reasons, v.String())
	}
	return plain.Line(fmt.Sprintf("%v%s: %s", ErrRefused, batch, strings.Join(reasons, "; ")))
}

// Is reports whether target is [ErrRefused] or, where that is the reason,
// [ErrAwaitingApproval] or [ErrScheduled].
func (e *RefusedError) Is(target error) bool {
	return target == ErrRefused || e.waits != nil && target == e.waits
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

// The library's own rules, named in a Violation as a guard would be.
const (
	RuleOptions = "options"
	RuleRequest = "request"
	ruleItem    = "item"
	RuleSeal    = "seal"
	ruleLimits  = "write limits"
	RuleUndo    = "undo"
)

// Refuse returns a refusal for one reason.
func Refuse(batch, rule, message string, items ...int) *RefusedError {
	return &RefusedError{Batch: batch, Violations: []batchctx.Violation{{Guard: rule, Items: items, Message: message}}}
}

// CheckAccount refuses to act on the batch of another account.
func CheckAccount(b *ledger.Batch, account syntax.DID) error {
	if b.Account != account {
		return Refuse(b.ID, RuleSeal, fmt.Sprintf("the batch was sealed for %s, and this write is by %s", b.Account, account))
	}
	return nil
}

// refuseByState is the refusal of item i, whose state lets nothing be sent.
func refuseByState(b *ledger.Batch, i int, now time.Time) *RefusedError {
	state := b.Standing(i, now)
	if state == ledger.Refused {
		return &RefusedError{Batch: b.ID, Violations: b.Refusal(i)}
	}
	reason := b.Reason(i, now)
	switch {
	case state == ledger.Scheduled:
		return mustWaitError(b, i, state, reason, now)
	case state == ledger.AwaitingApproval && b.State(i, now) == ledger.Unknown:
		return mustWaitError(b, i, ledger.Unknown, fmt.Sprintf("sending it again needs a new approval; if it did not go out, "+
			"the owner can run bskyguard resolve %s %d --as failed --reason WHY, and then approve it", b.ID, i+1), now)
	case state == ledger.AwaitingApproval && reason != "":
		return mustWaitError(b, i, state, "it can be sent once the owner approves it ("+reason+")", now)
	case state == ledger.AwaitingApproval:
		return mustWaitError(b, i, state, "it can be sent once the owner approves it", now)
	case state == ledger.Ready && b.Items[i].Follows != nil:
		return mustWaitError(b, i, ledger.Scheduled, fmt.Sprintf("it goes right after item %d", *b.Items[i].Follows+1), now)
	}
	return Refuse(b.ID, RuleSeal, fmt.Sprintf("item %d is %s: %s", i+1, state, reason), i)
}

// mustWaitError says that item i is kept, and will go later.
func mustWaitError(b *ledger.Batch, i int, state ledger.State, reason string, now time.Time) *RefusedError {
	e := Refuse(b.ID, RuleSeal, fmt.Sprintf("item %d is %s: %s", i+1, state, reason), i)
	e.waits, e.FutureURI, e.SendAt = ErrScheduled, b.FutureURI(i, now), b.Due(i)
	if state != ledger.Scheduled {
		e.waits = ErrAwaitingApproval
	}
	return e
}

// Unavailable says that nothing was sent because of cause. It returns nil for nil.
// A denial that trying again would not lift stays the server's own answer, and an
// error that already promises that nothing was sent stays as it is.
func Unavailable(cause error) error {
	if cause == nil || lookup.Lasts(cause) || sentNothing(cause) {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, cause)
}

func sentNothing(err error) bool { return errors.Is(err, ErrRefused) || errors.Is(err, ErrUnavailable) }

// refuseItem refuses item i of a batch that is not recorded.
func refuseItem(i int, fault error) *RefusedError {
	return Refuse("", ruleItem, fmt.Sprintf("item %d: %v", i+1, fault), i)
}

// inputError returns the error for one of package compose: a refusal if the caller is
// at fault, and otherwise that a lookup failed.
func inputError(batch, rule string, err error, items ...int) error {
	if errors.As(err, new(compose.BadInput)) {
		return Refuse(batch, rule, err.Error(), items...)
	}
	return Unavailable(err)
}

// LedgerError is the error for a ledger that failed, or that lacks a batch.
func LedgerError(batch string, cause error) error {
	if errors.Is(cause, ledger.ErrNoBatch) {
		return Refuse(batch, RuleSeal, "this client's ledger has no such batch; seal and send with the same ledger")
	}
	return Unavailable(cause)
}

// outcomeUnknown says that a write may have been stored. If cause promises that
// nothing was sent, that is true only of the latest attempt, so only its text is
// kept and errors.Is does not find it.
func outcomeUnknown(batch string, cause error) error {
	if sentNothing(cause) {
		cause = errors.New("it was not sent again: " + strings.TrimPrefix(cause.Error(), ErrUnavailable.Error()+": "))
	}
	return fmt.Errorf("%w: batch %s: %w", ErrOutcomeUnknown, batch, cause)
}
