package ledgerfile

import "github.com/bskyguard/bskyguard/internal/ledger"

// State is where an item stands. Its value is the one label that errors,
// receipts, reports and the command line use for it.
type State string

// The states. There is no "sending": until its answer is recorded, a request
// that has left is Unknown.
const (
	// Refused by a guard. Redraft and seal a new batch or, if the refusal says
	// when it clears, resume the batch then.
	Refused = State(ledger.Refused)
	// AwaitingApproval by the owner; see [Ledger.Approve].
	AwaitingApproval = State(ledger.AwaitingApproval)
	// Scheduled for a time that has not come. See [Ledger.ApproveAt].
	Scheduled = State(ledger.Scheduled)
	// Rejected by the owner.
	Rejected = State(ledger.Rejected)
	// Ready to be sent.
	Ready = State(ledger.Ready)
	// Expired before it was sent. Seal it again, or approve it again.
	Expired = State(ledger.Expired)
	// Sent is final.
	Sent = State(ledger.Sent)
	// Failed means that the server certainly stored nothing. The item may be
	// sent again.
	Failed = State(ledger.Failed)
	// Unknown means that it may have been sent. guardedxrpc.Settle looks,
	// and [Ledger.Resolve] takes a person's word.
	Unknown = State(ledger.Unknown)
)

// States returns every State.
func States() []State {
	return []State{Refused, AwaitingApproval, Scheduled, Rejected, Ready, Expired, Sent, Failed, Unknown}
}
