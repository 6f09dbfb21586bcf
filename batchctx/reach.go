package batchctx

import "errors"

// ErrNotYet means that the AppView does not show a post or an account, and may
// only be behind. If that is all that keeps the guards from passing a batch, the
// batch is recorded, and can be resumed.
var ErrNotYet = errors.New("the AppView does not show it yet")

// An Absence is why the platform does not show a post.
type Absence int

// The absences.
const (
	// AbsenceUnindexed is any absence that may be the AppView's lag.
	AbsenceUnindexed Absence = iota
	// AbsenceMissing is a post that its own PDS does not have, or that has been
	// absent for longer than the AppView lags.
	AbsenceMissing
	// AbsenceDeleted is a post that an earlier check of the same item did see.
	AbsenceDeleted
)

// A Barrier is what the AppView puts between a reply or a quote and its readers.
type Barrier int

// The barriers. Later releases may add others.
const (
	BarrierNotApplicable Barrier = iota // the write is no reply to, or quote of, someone else
	BarrierNone                         // nothing would hide it
	BarrierUnknown                      // the AppView cannot be asked, or has not seen the post
	BarrierGate                         // a threadgate or a postgate shuts the account out
	BarrierBlockedBy                    // the post's author blocks the account
	BarrierBlocking                     // the account blocks the post's author
)
