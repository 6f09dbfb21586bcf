package journal

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// versions holds each type that was added after format 1. A release that does
// not know a type takes it for damage at version 1, but stops at a higher one.
var versions = map[Type]int{TypePause: 2, TypeUnpause: 2, TypeReopen: 2, TypeOptOut: 2, TypeOptIn: 2}

// version is the "v" that e is written with, and the highest that this release
// reads in such an entry. It is the lowest that is safe, so that older releases
// can share the ledger. docs/format.md specifies each version.
func (e *Entry) version() int {
	// A release that reads only version 1 would send such a draft without its files.
	if slices.ContainsFunc(e.Drafts, func(d Draft) bool { return len(d.Blobs) > 0 }) {
		return 2
	}
	return max(1, versions[e.Type])
}

// ErrNewerFormat marks a row that a later release wrote. It is not damage.
var ErrNewerFormat = errors.New("the ledger is in a newer format; upgrade bskyguard")

// Type says what an entry records.
type Type string

// The types of entry.
const (
	TypeSeal    Type = "seal"    // a batch, and what the guards made of it
	TypeRefusal Type = "refusal" // the guards stopped a request
	TypeHold    Type = "hold"    // the batch did not fit the write limits
	TypeAsk     Type = "ask"     // a client wants approval for a batch sealed without it
	TypeApprove Type = "approve"
	TypeReject  Type = "reject"
	TypeClaim   Type = "claim"   // a request is about to leave
	TypeRetry   Type = "retry"   // a claim's request is about to leave again
	TypeJoin    Type = "join"    // items are the same as those of another batch's claim
	TypeOutcome Type = "outcome" // what became of a claim
	TypeBot     Type = "bot"
	TypeClear   Type = "clear"
	TypeSkip    Type = "skip" // the agent chose not to answer
	TypeLint    Type = "lint" // a message to the owner was checked
	TypeLost    Type = "lost" // stands where a damaged row stood

	TypePause   Type = "pause" // no write may start
	TypeUnpause Type = "unpause"
	TypeReopen  Type = "reopen" // a refusal has cleared, and the guards passed its items
)

// An Entry is one row of the ledger. Which fields it has depends on its Type.
type Entry struct {
	V       int        `json:"v"`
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
	Target string            `json:"target,omitempty"`
	Text   string            `json:"text,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	By     string            `json:"by,omitempty"`
	Reason string            `json:"reason,omitempty"`

	size int64 // of the row that it was decoded from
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
	Exempt bool `json:"exempt,omitzero"`
	// Redate is set if the record's createdAt is only the time of drafting.
	Redate bool     `json:"redate,omitzero"`
	Blobs  []string `json:"blobs,omitempty"` // the CIDs of the files to upload before it is written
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
}

// Answer is how the server answered one attempt.
type Answer string

// The answers. An outcome that came from a lookup or a person has none.
const (
	Accepted Answer = "accepted"
	Declined Answer = "declined" // this attempt certainly wrote nothing
	Unclear  Answer = "unclear"
)

// Encode returns e as a row, without a newline. Invalid UTF-8 can only be in
// a label or a reason, and is replaced there so that the row is not lost.
func (e Entry) Encode() ([]byte, error) {
	e.V, e.At = e.version(), e.At.UTC()
	if err := e.validate(); err != nil {
		return nil, err
	}
	return json.Marshal(&e, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
}

// Decode reads a row. It returns nil for a blank one.
func Decode(row []byte) (*Entry, error) {
	row = bytes.TrimSpace(bytes.TrimPrefix(row, []byte("\ufeff")))
	if len(row) == 0 {
		return nil, nil
	}
	e := &Entry{size: int64(len(row))}
	err := json.Unmarshal(row, e)
	if err != nil {
		// A newer format may have given a field another type.
		var version struct {
			V int `json:"v"`
		}
		_ = json.Unmarshal(row, &version)
		e.V = version.V
	}
	if e.V > e.version() {
		return nil, fmt.Errorf("%w (the row has format %d, and this release reads %d)", ErrNewerFormat, e.V, e.version())
	}
	if err == nil {
		err = e.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("damaged row (bskyguard repair sets such rows aside): %w", err)
	}
	return e, nil
}

func (e *Entry) validate() error {
	if e.V < 1 || e.At.IsZero() {
		return errors.New("it has no format version or no time")
	}
	complete := e.Batch != ""
	switch e.Type {
	case TypeSeal:
		complete = complete && e.Account != "" && len(e.Drafts) > 0
		for i, d := range e.Drafts {
			complete = complete && (d.Follows == nil || 0 <= *d.Follows && *d.Follows < i)
		}
	case TypeClaim:
		complete = complete && e.Claim != "" && e.Account != "" && len(e.Writes) > 0
	case TypeRetry:
		complete = complete && e.Claim != ""
	case TypeJoin:
		complete = complete && e.Claim != "" && len(e.Positions) == len(e.Items) && len(e.Results) == len(e.Items)
	case TypeOutcome:
		complete = complete && (e.State == Failed || e.State == Unknown || e.State == Sent && len(e.Results) == len(e.Items))
	case TypeRefusal, TypeHold, TypeAsk, TypeApprove, TypeReject, TypeLint, TypeReopen:
	case TypeBot, TypeClear, TypeOptOut, TypeOptIn:
		complete = e.DID != ""
	case TypeSkip, TypeLost:
		complete = true
	default:
		if complete = versions[e.Type] > 0; !complete {
			return fmt.Errorf("it has the unknown type %q", e.Type)
		}
	}
	if !complete {
		return fmt.Errorf("it is not a whole %s entry", e.Type)
	}
	return nil
}
