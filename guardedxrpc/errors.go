package guardedxrpc

import (
	"errors"
	"fmt"

	"github.com/bskyguard/bskyguard/internal/engine"
)

// Test for these with [errors.Is]. An error that is none of them is the
// server's own answer, as indigo reports it.
var (
	// ErrRefused means that the guard said no. Nothing was sent, and trying
	// again helps only if a violation says when it clears. The error is also
	// a [*RefusedError].
	ErrRefused = engine.ErrRefused
	// ErrAwaitingApproval is the refusal that the owner's approval lifts. The
	// write is kept as a draft. It also matches ErrRefused.
	ErrAwaitingApproval = engine.ErrAwaitingApproval
	// ErrScheduled means that the write is kept as a draft until its time comes, when
	// [ResumeAll] or a running gateway sends it. It also matches ErrRefused.
	ErrScheduled = engine.ErrScheduled
	// ErrUnavailable means that a lookup, the connection or the ledger
	// failed, or that the AppView is behind. Nothing was sent; try again.
	ErrUnavailable = engine.ErrUnavailable
	// ErrPaused means that the owner has paused the ledger. Nothing was sent;
	// try again after they unpause it. It also matches ErrUnavailable.
	ErrPaused = engine.ErrPaused
	// ErrTooManyWaiting means that the draft of a [RemoteAgent] was not recorded,
	// because the owner has too many to decide. It also matches ErrUnavailable.
	ErrTooManyWaiting = engine.ErrTooManyWaiting
	// ErrOutcomeUnknown means that the write may have been sent. It is safe
	// to try again: the transport looks before it sends.
	ErrOutcomeUnknown = engine.ErrOutcomeUnknown
	// ErrNotGuarded means that a client carries no guard. Nothing was sent.
	ErrNotGuarded = errors.New("bskyguard: this client carries no guard; pass it to New, Wrap or WrapAPI after its http.Client is set")
)

// A RefusedError gives every reason for a refusal, each worded so that a model
// can redraft from it. It matches [ErrRefused]. Its fields are:
//
//	Batch      string // "" if the refusal came before there was one
//	Violations []batchctx.Violation
//	FutureURI  syntax.ATURI // of a record that only has to wait
//	SendAt     time.Time    // when that is due, if it has a time
type RefusedError = engine.RefusedError

// A HeldError means that a batch does not fit what is left of the account's
// write limits, so none of it was sent. It matches [ErrUnavailable]. Its fields
// are:
//
//	Batch  string
//	Points int       // what the batch needs
//	Until  time.Time // when it will fit
type HeldError = engine.HeldError

// badRequest refuses a request that the guard cannot take as it stands.
func badRequest(format string, args ...any) error {
	return engine.Refuse("", engine.RuleRequest, fmt.Sprintf(format, args...))
}
