package batchctx

import (
	"encoding/json"
	"errors"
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
	// Sealed is when the batch was sealed, or the present if it is being sealed.
	Sealed() time.Time

	// Post returns the parent of a reply, the subject of a repost, or that
	// subject's parent. The last two are fetched afresh for every check.
	// It returns nil if the platform says that there is no such record.
	// A [Need] can ask for other records.
	Post(uri syntax.ATURI) (*Fetched, error)
	// Absence says why Post returned nil for a post that w points at.
	Absence(w Write, uri syntax.ATURI) Absence
	// Barriers returns what would hide w as a reply, and what would hide the
	// post that it quotes. With an error it still returns what it knows.
	Barriers(w Write) (reply, quote Barrier, err error)
	// Recipients returns whom an addressed text speaks to: the author of
	// its parent, or the other members of its conversation.
	Recipients(w Write) ([]syntax.DID, error)
	// Targets returns everyone that w reaches: its recipients, and whoever
	// it quotes, mentions, likes, follows or reposts. The account itself
	// is never a target.
	Targets(w Write) ([]syntax.DID, error)
	// Bot says whether a target is a known bot.
	Bot(did syntax.DID) (Verdict, error)
	// OwnLabel reports whether the account's own profile has the self-label "bot".
	OwnLabel() (bool, error)

	// Recent yields the account's sent and unknown writes of the last
	// hour, newest first, apart from those in the batch being checked.
	Recent() iter.Seq[Past]
	// Activity is Recent without each write's Text and Links. It costs far less, so
	// a guard that only counts should use it.
	Activity() iter.Seq[Past]
	// Texts returns the account's latest other addressed texts, newest first:
	// those sent or unknown within window and, while the batch is being sealed,
	// the drafts that await approval or are approved and unsent. A batch that
	// needs approval is not shown what was drafted after it. Texts that are
	// older than the latest three of each sort may be left out.
	Texts(window time.Duration) []Past
	// Repeated returns the latest write of another batch that says what w says in
	// the same place, whatever its letter case and spacing, or nil. It counts a draft
	// that waits, as Texts does, and what was sent or unknown within window, unless it
	// has been deleted, by w's own request too, or, if it is a message, answered. The window
	// is around w's SendAt, and a draft counts only if its own is within it. In a batch
	// that has any SendAt, what the batch itself has sent counts too.
	Repeated(w Write, window time.Duration) (*Past, error)
	// OptOuts returns the opt-outs of w's targets, and of whoever else it
	// notifies or lists: see [NeedAncestors] and [Write.Via].
	OptOuts(w Write) ([]OptOut, error)
	// Answered returns another batch's reply to w's parent, or nil: a draft that
	// waits, as in Texts, or a reply of any age that has not been deleted.
	Answered(w Write) (*Past, error)

	draft.Unimplementable
}

// A Need is a set of facts that take a request to the platform. A fact is
// fetched only if some guard needs it. Recipients, targets and whatever comes
// from the ledger are always there.
type Need uint

// The needs. Combine them with |.
const (
	NeedParents   Need = 1 << iota // Facts.Post of a reply's parent, and of a post given to WithQuote
	NeedReposted                   // Facts.Post of a repost's subject, and of its parent
	NeedBots                       // Facts.Bot of a target with no verdict in the ledger
	NeedLiked                      // Facts.Post of a like's subject
	NeedProfile                    // Facts.Post of the account's profile, for a write that replaces it
	NeedBarriers                   // Facts.Barriers
	NeedOwnLabel                   // Facts.OwnLabel
	NeedAncestors                  // Facts.OptOuts of the authors above a reply; fetched only if anyone has opted out
)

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

// Past is a write that went out or may have, or a draft that is waiting to.
type Past struct {
	Batch      string
	At         time.Time
	Kind       Kind
	Text       string
	Addressed  bool
	Recipients []syntax.DID
	Parent     syntax.ATURI // of a reply
	Mentions   []syntax.DID // the other accounts that a post mentions
	Links      []string     // as [Write.Links] returns them
	URI        syntax.ATURI // of a record that went out
	Waiting    bool         // it is a draft, and At is when it was sealed

	// Latest is true of a top-level post that no other has come after. Only
	// Facts.Repeated sets it.
	Latest bool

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
	// Account is set if the verdict is that of one account's agent, and so holds for no other.
	Account syntax.DID `json:"account,omitempty"`

	_ struct{}
}

// An OptOut is the record that an account asked to be left alone.
type OptOut struct {
	DID    syntax.DID `json:"did"`
	Reason string     `json:"reason"`
	At     time.Time  `json:"at"`

	_ struct{}
}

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
