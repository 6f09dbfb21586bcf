package batchctx

import (
	"fmt"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A Guard judges a batch. The built-in guards and an agent's own are the same
// to the library.
//
// Check runs when a batch is sealed and again before each write, and always
// sees every item that may still go out or already has. Before a later write,
// only what it says of that write counts.
//
// Check runs while the ledger is locked, so that what it saw still holds when
// the write is claimed. It must be quick, must not use the network or the
// ledger, and must not keep or change its arguments. One guard given to
// clients with different ledgers may be called concurrently.
//
// A guard may have a method Needs() [Need], which spares the lookups that it
// leaves out. Without one it is given parents, reposted posts and bots.
type Guard interface {
	// Name identifies the guard in refusals, reports and options.
	Name() string
	Check(writes []Write, facts Facts) Result
}

// A Result is what one guard made of a batch. Start from the zero value and
// call a method for each write that the guard applies to. A write that it
// leaves out is reported as one that the guard did not apply to.
type Result struct {
	// Guard and Observed are filled in by the library. The violations of
	// an observed guard, or lint, are recorded and stop nothing.
	Guard    string `json:"guard"`
	Observed bool   `json:"observed,omitzero"`

	Measured   []int       `json:"measured,omitempty"`  // items judged, whether they passed or not
	Abstained  []int       `json:"abstained,omitempty"` // items with too little to judge them by
	Violations []Violation `json:"violations,omitempty"`
	Undecided  []Undecided `json:"undecided,omitempty"`
	// Rulings are filled in by the library, for a guard whose mode is "ask" and for
	// a house rule that does not refuse.
	Rulings []Ruling `json:"rulings,omitempty"`

	// Note is what the guard measured, in its own words, for the ledger.
	Note string `json:"note,omitempty"`

	_ struct{}
}

// Pass records that the guard measured the writes and has no objection.
func (r *Result) Pass(writes ...Write) { r.Measured = append(r.Measured, indexes(writes)...) }

// Abstain records that the guard applies to the writes but had too little to
// go on. They may be sent, and are not reported as having passed.
func (r *Result) Abstain(writes ...Write) { r.Abstained = append(r.Abstained, indexes(writes)...) }

// Refuse records a violation by the writes or, if there are none, by the whole
// batch. A good message gives the items, the numbers and the remedy.
func (r *Result) Refuse(message string, writes ...Write) {
	r.RefuseWith(Violation{Message: message}, writes...)
}

// RefuseWith is [Result.Refuse] for a violation that has more than a message, such
// as a wording for the owner. It fills in v.Items.
func (r *Result) RefuseWith(v Violation, writes ...Write) {
	r.Pass(writes...)
	v.Items = indexes(writes)
	r.Violations = append(r.Violations, v)
}

// Fail records that a fact needed to judge w could not be had. The write is
// not sent now, and may be tried again.
func (r *Result) Fail(w Write, err error) {
	u := Undecided{Item: w.Index, Reason: "no reason was given", err: err}
	if err != nil {
		u.Reason = err.Error()
	}
	r.Undecided = append(r.Undecided, u)
}

func indexes(writes []Write) []int {
	var items []int
	for _, w := range writes {
		items = append(items, w.Index)
	}
	return items
}

// A Violation is one reason to refuse. Its Message is worded so that a model can
// act on it.
type Violation struct {
	Guard   string    `json:"guard"`
	Items   []int     `json:"items,omitempty"` // from 0; none means the whole batch
	Message string    `json:"message"`
	Clears  time.Time `json:"clears,omitzero"` // when the same items would pass, if waiting helps

	// Owner and Marks are for the owner's page, and may be empty.
	Owner Wording `json:"owner,omitempty"`
	Marks []Mark  `json:"marks,omitempty"`

	_ struct{}
}

// ForOwner returns v in the owner's words, or its Message if the guard gave none.
func (v Violation) ForOwner() Wording {
	if len(v.Owner) == 0 {
		return Say(v.Message)
	}
	return v.Owner
}

// String returns the guard's name and the message.
func (v Violation) String() string { return v.Guard + ": " + v.Message }

// A Ruling is a finding that refuses nothing, and says how its items go out.
type Ruling struct {
	Violation
	Then string `json:"then"`
	Rule string `json:"rule,omitempty"` // its name, if a house rule made the finding
	// Seconds is the length of a delay.
	Seconds float64 `json:"seconds,omitzero"`

	_ struct{}
}

// The values of [Ruling.Then].
const (
	ThenAsk   = "ask"   // the items wait for the owner's approval
	ThenDelay = "delay" // they go after the delay, unless the owner objects
	ThenSend  = "send"  // they go without the approval that the policy would ask for
)

// Undecided is the error that kept a guard from judging an item.
type Undecided struct {
	Item   int    `json:"item"` // from 0
	Reason string `json:"reason"`

	err error
}

// Error returns the reason.
func (u Undecided) Error() string { return u.Reason }

// Unwrap returns the error given to [Result.Fail].
func (u Undecided) Unwrap() error { return u.err }

// A Wording is a finding in the owner's words: whole sentences that say what is
// wrong with the draft beside them, and what the owner can do. Make one with [Say].
type Wording []Phrase

// A Phrase is a part of a [Wording]. If it names an account or a post, the owner's
// page shows a handle or a link, and Text is what to show without those.
type Phrase struct {
	Text    string       `json:"text"`
	Account syntax.DID   `json:"account,omitempty"`
	Post    syntax.ATURI `json:"post,omitempty"`

	_ struct{}
}

// Say joins parts into a Wording, with nothing between them. A [syntax.DID] names
// an account and a [syntax.ATURI] names a post. Any other part is printed as text.
//
//	batchctx.Say("It answers ", w.Parent.URI, ", and ", did, " asked for no replies.")
func Say(parts ...any) Wording {
	wording := make(Wording, len(parts))
	for i, part := range parts {
		switch part := part.(type) {
		case syntax.DID:
			wording[i] = Phrase{Text: "an account", Account: part}
		case syntax.ATURI:
			wording[i] = Phrase{Text: "a post", Post: part}
		default:
			wording[i] = Phrase{Text: fmt.Sprint(part)}
		}
	}
	return wording
}

// String returns the wording as plain text.
func (w Wording) String() string {
	var text strings.Builder
	for _, phrase := range w {
		text.WriteString(phrase.Text)
	}
	return text.String()
}

// A Mark is the part of an item's text that a finding is about: the bytes
// [Start, End) of [Write.Text].
type Mark struct {
	Item  int `json:"item"` // from 0
	Start int `json:"start"`
	End   int `json:"end"`

	_ struct{}
}

// Mark returns the marks of a finding that is about the bytes [start, end) of w.Text.
func (w Write) Mark(start, end int) []Mark {
	return []Mark{{Item: w.Index, Start: start, End: end}}
}
