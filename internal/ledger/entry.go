package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// The errors of a ledger that cannot be read.
var (
	ErrNewerFormat = errors.New("the ledger is in a newer format; upgrade bskyguard")
	ErrDamaged     = errors.New("the ledger is damaged; run bskyguard repair")
)

// MaxNotes is the most bytes that a caller may put in the labels of one item or
// skip, or in a reason for AllowBot.
const MaxNotes = 64 << 10

// ErasedCID stands where erase removed a record's CID, from which a guess at its text
// could be confirmed. An empty one would mean that there is no record.
const ErasedCID = "erased"

// SameRecord reports whether the record with the CID stored, or "" for none, is the
// one that the ledger knows by the CID recorded. If that was erased, any record is.
func SameRecord(stored, recorded string) bool {
	return stored == recorded || recorded == ErasedCID && stored != ""
}

// Type says what an entry records.
type Type string

// The types of entry.
const (
	TypeSeal     Type = "seal"     // a batch, and what the guards made of it
	TypeRefusal  Type = "refusal"  // the guards stopped a request
	TypeHold     Type = "hold"     // the batch did not fit the write limits
	TypeAsk      Type = "ask"      // items that were free to go need an approval, or a new one
	TypeSchedule Type = "schedule" // items are not to go before Until
	TypeAttach   Type = "attach"   // drafts join the batch of one that they name, as its Items
	TypeApprove  Type = "approve"
	TypeReject   Type = "reject"
	TypeClaim    Type = "claim"   // a request is about to leave
	TypeRetry    Type = "retry"   // a claim's request is about to leave again
	TypeJoin     Type = "join"    // items are the same as those of another batch's claim
	TypeOutcome  Type = "outcome" // what became of a claim
	TypeReopen   Type = "reopen"  // a refusal has cleared, and the guards passed its items
	TypeSkip     Type = "skip"    // the agent chose not to answer
	TypeLeave    Type = "leave"   // the owner says that the agent is not to answer Target
	TypeLint     Type = "lint"    // a message to the owner was checked

	TypeBot     Type = "bot"
	TypeClear   Type = "clear"
	TypeOptOut  Type = "optout" // an account asked to be left alone
	TypeOptIn   Type = "optin"  // its opt-out is withdrawn
	TypePause   Type = "pause"  // no write may start
	TypeUnpause Type = "unpause"

	TypeOutside Type = "outside" // the repo holds a write that did not go through the ledger

	TypeRestored Type = "restored" // items were unsent when the ledger was copied
	TypeLost     Type = "lost"     // stands where a damaged entry stood
	TypeArchive  Type = "archive"  // compact moved batches to the file Target
	TypeKept     Type = "kept"     // what the guards still need of archived batches
	TypeErasure  Type = "erasure"  // erase removed some texts
)

// An Entry is one row of the ledger. Which fields it has depends on its Type.
type Entry struct {
	At      time.Time  `json:"at"`
	Type    Type       `json:"type"`
	Batch   string     `json:"batch,omitempty"`
	Claim   string     `json:"claim,omitempty"`
	Account syntax.DID `json:"account,omitempty"`
	Items   []int      `json:"items,omitempty"`

	Drafts   []Draft           `json:"drafts,omitempty"`
	TTL      int64             `json:"ttlMs,omitzero"`
	Approval bool              `json:"approval,omitzero"`
	Auto     string            `json:"auto,omitempty"`    // identifies the request that AutoSeal sealed
	Removed  map[string]string `json:"removed,omitempty"` // the reason, by guard
	Policy   jsontext.Value    `json:"policy,omitzero"`   // where it differs from the default

	Undo bool `json:"undo,omitzero"` // the owner's undo made the batch, which only deletes
	// Replaces is the batch whose Items an edit seals again, one for each draft.
	// ReplacedBy is in the rejection of those items, and names the new batch.
	Replaces   string `json:"replaces,omitempty"`
	ReplacedBy string `json:"replacedBy,omitempty"`

	// IgnoresPauses marks an approval whose time runs during a pause too.
	IgnoresPauses bool `json:"ignoresPauses,omitzero"`

	Writes    []Write `json:"writes,omitempty"`
	Positions []int   `json:"positions,omitempty"` // of Items among the joined claim's writes

	Checked []int             `json:"checked,omitempty"` // the items that Checks speak of
	Checks  []batchctx.Result `json:"checks,omitempty"`

	State   State              `json:"state,omitempty"`
	Answer  Answer             `json:"answer,omitempty"`
	Results []operation.Result `json:"results,omitempty"` // one for each of Items
	// Unreported marks a sent outcome that the write's own caller has yet to
	// hear of. A later outcome with Positions says that it has.
	Unreported bool `json:"unreported,omitzero"`
	// Uncharged marks an attempt for which the server took no write points.
	Uncharged bool `json:"uncharged,omitzero"`

	Until  time.Time         `json:"until,omitzero"`
	DID    syntax.DID        `json:"did,omitempty"`
	Rule   string            `json:"rule,omitempty"`
	Target string            `json:"target,omitempty"`
	Ask    bool              `json:"ask,omitzero"` // a skip asks for a person
	Text   string            `json:"text,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	By     string            `json:"by,omitempty"`
	Reason string            `json:"reason,omitempty"`

	Replies      map[string]string `json:"replies,omitempty"`  // the parent of each archived reply, by URI
	Contacts     []syntax.DID      `json:"contacts,omitempty"` // whom archived batches wrote to
	LabelChecked bool              `json:"labelChecked,omitzero"`

	Skipped map[string]time.Time `json:"skipped,omitempty"` // the time of each archived skip, by target
	Records map[string]string    `json:"records,omitempty"` // the CID, or "" after a delete, that archived writes left at each URI
	Given   map[string][]string  `json:"given,omitempty"`   // the CIDs that each had as a draft, or none if it was never sent
	Began   time.Time            `json:"began,omitzero"`    // the ledger; an archive that leaves no Records lacks it

	Written time.Time `json:"written,omitzero"` // an estimate of when an outside write was made
	Alarm   string    `json:"alarm,omitempty"`
	Own     bool      `json:"own,omitzero"` // it deleted or changed a record that the ledger sent

	// These are set once it is stored.
	seq  int64
	body string
}

// A Draft is a sealed item. The creation of a post has an rkey, for its thread
// to name; it is used unless the request brings its own.
type Draft struct {
	operation.Op
	Key      string            `json:"key"`
	Whole    bool              `json:"whole,omitzero"`
	Follows  *int              `json:"follows,omitzero"` // the earlier item that it answers
	Labels   map[string]string `json:"labels,omitempty"`
	AllowBot string            `json:"allowBot,omitempty"`
	// Exempt is set if the batch awaits approval and this draft does not.
	Exempt bool      `json:"exempt,omitzero"`
	Ask    string    `json:"ask,omitempty"`   // the agent's reason for asking the owner
	SendAt time.Time `json:"sendAt,omitzero"` // the time that the agent asked for
	// NotBefore is when it is to go, given the times of its thread, a delay and quiet hours.
	NotBefore time.Time `json:"notBefore,omitzero"`
	Rule      string    `json:"rule,omitempty"` // the house rule that holds it
	// Pin is set if it puts the profile, and changes nothing there but the pinned post.
	Pin bool `json:"pin,omitzero"`
	// Swap is the swapRecord of its request, which holds whoever sends it.
	Swap jsontext.Value `json:"swap,omitzero"`
	// Redate is set if the record's createdAt is only the time of drafting.
	Redate bool     `json:"redate,omitzero"`
	Blobs  []string `json:"blobs,omitempty"` // the CIDs of the files to upload before it is written
	// Named is whom it mentioned or quoted, once it is erased, so that a later erasure can
	// find what has gone on from it.
	Named []syntax.DID `json:"named,omitempty"`
}

// A Write is an operation of a claim, as it was sent.
type Write struct {
	Item int `json:"item"`
	operation.Op
	Key       string        `json:"key"`
	CID       string        `json:"cid,omitempty"` // expected
	Kind      batchctx.Kind `json:"kind"`
	Parent    string        `json:"parent,omitempty"`
	Addressed bool          `json:"addressed,omitzero"`
	To        []syntax.DID  `json:"to,omitempty"`
	// After is the latest message in the conversation before this one left. It
	// is empty if there was none, and nil if the writer did not record it.
	After *operation.Result `json:"after,omitzero"`
	Named []syntax.DID      `json:"named,omitempty"` // as in a Draft
}

// isUnique reports whether an equal write is the same write whoever asks for it, as
// with a reply or a like. Two equal posts or messages may well both be meant.
func (w Write) isUnique() bool {
	return w.Kind == batchctx.KindReply || w.OnePerSubject() || w.Action == operation.Put || w.Action == operation.Delete
}

// Predecessor returns the message that w's conversation ended with before c sent w.
// A claim that did not record it has only its own time to go by.
func (w Write) Predecessor(c *Claim) operation.Result {
	if w.After != nil {
		return *w.After
	}
	return operation.Result{SentAt: c.At.UTC().Format(syntax.AtprotoDatetimeLayout)}
}

// Answer is how the server answered one attempt.
type Answer string

// The answers. An outcome that came from a lookup or a person has none.
const (
	Accepted Answer = "accepted"
	Declined Answer = "declined" // this attempt certainly wrote nothing
	Unclear  Answer = "unclear"
)

// Seq returns the number of an entry that was read from a ledger. Later entries
// have higher ones.
func (e *Entry) Seq() int64 { return e.seq }

// ItemOf returns the item of its batch that e's draft n is.
func (e *Entry) ItemOf(n int) int {
	if e.Type == TypeAttach {
		return e.Items[n]
	}
	return n
}

// createdURI returns the address of the record that d creates, or "".
func (d *Draft) createdURI(account syntax.DID) syntax.ATURI {
	if d.Action != operation.Create {
		return ""
	}
	return d.URI(account)
}

// Encode returns e as one line of JSON. Invalid UTF-8 can only be in a label or a
// reason, and is replaced there so that the entry is not lost.
func (e Entry) Encode() ([]byte, error) {
	e.At = e.At.UTC()
	if err := e.Validate(); err != nil {
		return nil, err
	}
	return json.Marshal(&e, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
}

// Decode is the reverse of Encode.
func Decode(body []byte) (*Entry, error) {
	e := new(Entry)
	if n := bytes.Count(body, []byte(`{"guard":`)); n > 0 {
		e.Checks = make([]batchctx.Result, 0, n) // Growing it would take a third of the time.
	}
	if err := json.Unmarshal(body, e); err != nil {
		return nil, err
	}
	if err := e.Validate(); err != nil {
		return nil, err
	}
	return e, nil
}

// readEntry returns the entry in a row whose first columns are seq, checksum and body.
func readEntry(r Row) (*Entry, error) {
	stored := Entry{seq: r.Int(0), body: r.Text(2)}
	if stored.checksum() != r.Int(1) {
		return nil, fmt.Errorf("%w: entry %d is not as it was written", ErrDamaged, stored.seq)
	}
	e, err := Decode([]byte(stored.body))
	if err != nil {
		// It is as its writer meant it, so that writer knew more.
		return nil, fmt.Errorf("%w (entry %d: %w)", ErrNewerFormat, stored.seq, err)
	}
	e.seq, e.body = stored.seq, stored.body
	return e, nil
}

func (e *Entry) checksum() int64 {
	return int64(crc32.ChecksumIEEE(fmt.Appendf(nil, "%d %s", e.seq, e.body)))
}

// Validate returns an error unless e has all that its type needs.
func (e *Entry) Validate() error {
	if e.At.IsZero() {
		return errors.New("it has no time")
	}
	complete := e.Batch != ""
	switch e.Type {
	case TypeSeal, TypeAttach:
		complete = complete && e.Account != "" && len(e.Drafts) > 0 && (e.Type == TypeSeal || len(e.Items) == len(e.Drafts))
		for n, d := range e.Drafts {
			complete = complete && (d.Follows == nil || 0 <= *d.Follows && *d.Follows < e.ItemOf(n))
		}
	case TypeClaim:
		complete = complete && e.Claim != "" && e.Account != "" && len(e.Writes) > 0
	case TypeOutside:
		complete = e.Account != "" && len(e.Writes) == 1
	case TypeRetry:
		complete = complete && e.Claim != ""
	case TypeJoin:
		complete = complete && e.Claim != "" && len(e.Positions) == len(e.Items) && len(e.Results) == len(e.Items)
	case TypeOutcome:
		complete = complete && (e.State == Failed || e.State == Unknown || e.State == Sent && len(e.Results) == len(e.Items))
	case TypeRefusal, TypeHold, TypeSchedule, TypeAsk, TypeApprove, TypeReject, TypeLint, TypeReopen, TypeRestored:
	case TypeBot, TypeClear, TypeOptOut, TypeOptIn:
		complete = e.DID != ""
	case TypeArchive:
		complete = e.Target != ""
	case TypeLeave:
		complete = e.Account != "" && e.Target != ""
	case TypeKept:
		complete = e.Account != "" || len(e.Skipped) > 0
	case TypeSkip, TypeLost, TypePause, TypeUnpause, TypeErasure:
		complete = true
	default:
		return fmt.Errorf("it has the unknown type %q", e.Type)
	}
	if !complete {
		return fmt.Errorf("it is not a whole %s entry", e.Type)
	}
	return nil
}

// isOwnersDecision reports whether only a person could record e again.
func (e *Entry) isOwnersDecision() bool {
	return e.By != "" || slices.Contains([]Type{TypeBot, TypeClear, TypeOptOut, TypeOptIn, TypeRestored}, e.Type)
}

// labelLint is the name under which guards.BotLabel's results are recorded.
const labelLint = "bot label"

// ChecksOwnLabel reports whether e shows that its account's own bot label was judged.
func (e *Entry) ChecksOwnLabel() bool {
	judged := func(r batchctx.Result) bool { return r.Guard == labelLint && len(r.Measured) > 0 }
	return e.Account != "" && (e.LabelChecked || slices.ContainsFunc(e.Checks, judged))
}

// CheckLabels refuses labels that are over the limit.
func CheckLabels(labels map[string]string) error {
	size := 0
	for key, value := range labels {
		size += len(key) + len(value)
	}
	if size > MaxNotes {
		return fmt.Errorf("its labels are %d bytes and the limit is %d; shorten them", size, MaxNotes)
	}
	return nil
}
