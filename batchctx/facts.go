package batchctx

import (
	"encoding/json"
	"iter"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/draft"
)

// Facts is what the platform and the ledger say about a batch. It is valid
// only during [Guard.Check].
//
// Everything from the platform is looked up before the guards run. A method
// returns an error if its lookup failed or is not one that the library makes;
// hand that error to [Result.Fail].
//
// Only the library implements Facts, and later releases may add methods.
type Facts interface {
	// Account is the account that is writing.
	Account() syntax.DID
	// Now is the time by the ledger's clock.
	Now() time.Time

	// Post returns the parent of a reply, the subject of a repost, or that
	// subject's parent. The last two are fetched afresh for every check.
	// It returns nil if the platform says that there is no such record.
	Post(uri syntax.ATURI) (*Fetched, error)
	// Recipients returns whom an addressed text speaks to: the author of
	// its parent, or the other members of its conversation.
	Recipients(w Write) ([]syntax.DID, error)
	// Targets returns everyone that w reaches: its recipients, and whoever
	// it quotes, mentions, likes, follows or reposts. The account itself
	// is never a target.
	Targets(w Write) ([]syntax.DID, error)
	// Bot says whether a target is a known bot.
	Bot(did syntax.DID) (Verdict, error)

	// Recent yields the account's sent and unknown writes of the last
	// hour, newest first, apart from those in the batch being checked.
	Recent() iter.Seq[Past]
	// Answered reports whether the ledger holds another reply by the
	// account to w's parent, of any age, that has not been deleted.
	Answered(w Write) (bool, error)

	draft.Unimplementable
}

// Fetched is a record as the platform returned it. Parent and Root are its
// author's claims: they may hold a handle, or name a post that never existed.
type Fetched struct {
	Ref    Ref
	Text   string
	Parent Ref // zero unless it is a reply
	Root   Ref
	Record json.RawMessage

	_ struct{}
}

// Past is a write that went out, or may have.
type Past struct {
	Batch      string
	At         time.Time
	Kind       Kind
	Text       string
	Addressed  bool
	Recipients []syntax.DID

	_ struct{}
}

// A Verdict says whether an account is a bot. The ledger's latest verdict
// stands; only where it has none does the account's own label count.
type Verdict struct {
	DID    syntax.DID `json:"did"`
	Bot    bool       `json:"bot"`
	Count  int        `json:"count"` // bot verdicts since it was last cleared; 0 for a self-label
	Reason string     `json:"reason,omitempty"`
	At     time.Time  `json:"at,omitzero"` // of the latest verdict in the ledger

	_ struct{}
}
