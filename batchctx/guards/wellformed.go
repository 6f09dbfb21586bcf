package guards

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/lexicon"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// WellFormed refuses what the platform would reject, or would store and then
// hide or show wrongly: a record or message that its lexicon does not allow, a
// facet over the wrong bytes, a createdAt in the future, a follow of the account
// itself, or a reply with the wrong root or with a handle in its parent's URI.
//
// A reply, or a quote that the library builds, is refused if its post is gone, and
// fails with [batchctx.ErrNotYet] if that may only be unindexed. For a whole record
// the guard abstains in that last case: an agent that reads the firehose can be ahead
// of the server that it would ask.
type WellFormed struct{ _ struct{} }

// Name returns "well-formed".
func (WellFormed) Name() string { return "well-formed" }

// maxAhead allows for a clock that is wrong, but not for a local time marked as UTC.
const maxAhead = 30 * time.Minute

// Check implements [batchctx.Guard].
func (WellFormed) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		if w.Kind == batchctx.KindDelete || w.Kind == batchctx.KindRecord && !lexicon.Knows(w.Collection) {
			continue
		}
		faults := lexiconFaults(w)
		if len(faults) == 0 {
			faults = slices.Concat(textFaults(w), fieldFaults(w, facts))
		}
		threadFault, unseen, parentErr := checkParent(w, facts)
		quoteFault, quoteErr := checkQuote(w, facts)
		faults = slices.DeleteFunc(append(faults, threadFault, quoteFault), func(fault *batchctx.Violation) bool { return fault == nil })
		for _, fault := range faults {
			fault.Message = fmt.Sprintf("%s: %s", w, fault.Message)
		}
		if err := cmp.Or(parentErr, quoteErr); unseen && len(faults) == 0 && err == nil {
			r.Abstain(w)
		} else {
			judge(&r, w, err, faults...)
		}
	}
	return r
}

// graphemeLimit is the longest that the text of w may be.
func graphemeLimit(w batchctx.Write) int {
	if w.Kind == batchctx.KindMessage {
		return richtext.MessageGraphemes
	}
	return richtext.PostGraphemes
}

func lexiconFaults(w batchctx.Write) (faults []*batchctx.Violation) {
	stored := operation.Op{Collection: w.Collection, Record: []byte(w.Record)}.Stored()
	record := lexicon.Record{Collection: w.Collection, RKey: w.URI.RecordKey().String(), JSON: stored, Unpinned: !w.Whole}
	for _, f := range lexicon.Validate(record) {
		fault := finding(f.Message, fmt.Sprintf("Bluesky would not accept its %q. ", f.Field), agentMustFix)
		if n, limit := richtext.Length(w.Text), graphemeLimit(w); f.Field == "text" && n > limit {
			fault.Owner = batchctx.Say("It has ", n, " characters, and Bluesky allows ", limit, ". Cut ", n-limit, ".")
		}
		faults = append(faults, fault)
	}
	return faults
}

func textFaults(w batchctx.Write) (faults []*batchctx.Violation) {
	if isBlankItem(w) {
		faults = append(faults, finding("the text is blank", "It has no text."))
	}
	for i, err := range richtext.Misplaced(w.Text, w.Facets) {
		fault := finding(err.Error(), "A link, tag or mention is on the wrong characters. ", agentMustFix)
		if f := w.Facets[i]; richtext.Validate(w.Text, f) == nil {
			fault.Marks = w.Mark(f.Start, f.End)
		}
		faults = append(faults, fault)
	}
	return faults
}

// isBlankItem reports whether the library was asked to make a post or a message of nothing.
func isBlankItem(w batchctx.Write) bool {
	embeds := len(w.Images) > 0 || w.Card.URI != "" || w.Quote.URI != ""
	return !w.Whole && operation.HasText(w.Kind) && strings.TrimSpace(w.Text) == "" && !embeds
}

// fieldFaults reads the record itself, for what a Write leaves out or tidies.
func fieldFaults(w batchctx.Write, facts batchctx.Facts) (faults []*batchctx.Violation) {
	// A test may have stopped the ledger's clock in the past, or may call Check
	// with no facts, and its records still bear the real time.
	now := time.Now()
	if facts != nil && facts.Now().After(now) {
		now = facts.Now()
	}
	if at := createdAt(w); at.Sub(now) > maxAhead {
		faults = append(faults, finding(
			fmt.Sprintf("createdAt %s is ahead, since it is %s; give the time of writing, and write Z only after a time in UTC", plain.Time(at), plain.Time(now)),
			"It is dated in the future, so the agent's clock or time zone is wrong. ", agentMustFix))
	}
	if w.Kind == batchctx.KindFollow && facts != nil && isBy(w.Subject, facts.Account()) {
		faults = append(faults, finding("its subject is the account itself; drop it", "An account cannot follow itself."))
	}
	if handle := writtenParent(w).Authority(); handle.IsHandle() {
		faults = append(faults, finding(
			fmt.Sprintf("its reply.parent.uri holds the handle %s, so it would never join the thread; use %s", handle, w.Parent.URI),
			"It would never appear under ", w.Parent.URI, " that it answers. ", agentMustFix))
	}
	return faults
}

// createdAt returns the time in w's record, or the zero time if it has none or the
// library chose it.
func createdAt(w batchctx.Write) time.Time {
	if !w.Whole {
		return time.Time{}
	}
	return operation.Op{Record: []byte(w.Record)}.CreatedAt()
}

// writtenParent returns the URI of a reply's parent before any handle in it was resolved.
func writtenParent(w batchctx.Write) syntax.ATURI {
	var record struct {
		Reply struct {
			Parent batchctx.Ref `json:"parent"`
		} `json:"reply"`
	}
	if w.Kind != batchctx.KindReply || json.Unmarshal(w.Record, &record) != nil {
		return ""
	}
	return record.Reply.Parent.URI
}

// checkParent reports as unseen a parent that w may go without.
func checkParent(w batchctx.Write, facts batchctx.Facts) (fault *batchctx.Violation, unseen bool, err error) {
	if w.Kind != batchctx.KindReply {
		return nil, false, nil
	}
	switch parent, err := facts.Post(w.Parent.URI); {
	case err != nil:
		return nil, false, err
	case parent != nil:
		return rootFault(w, parent), false, nil
	case w.Whole && facts.Absence(w, w.Parent.URI) == batchctx.AbsenceUnindexed:
		return nil, true, nil
	}
	fault, err = absent("its parent "+w.Parent.URI.String(), "answers", w, w.Parent.URI, facts)
	return fault, false, err
}

func checkQuote(w batchctx.Write, facts batchctx.Facts) (fault *batchctx.Violation, err error) {
	if w.Whole || w.Quote.URI == "" {
		return nil, nil
	}
	if quoted, err := facts.Post(w.Quote.URI); quoted != nil || err != nil {
		return nil, err
	}
	return absent("the quoted post "+w.Quote.URI.String(), "quotes", w, w.Quote.URI, facts)
}

func rootFault(w batchctx.Write, parent *batchctx.Fetched) *batchctx.Violation {
	// A draft that was made before its thread could be seen gets its root when it is sent.
	if !w.Whole && (w.Root.CID == "" || parent.Root.URI != "" && parent.Root.CID == "") {
		return nil
	}
	root := cmp.Or(parent.Root.URI, w.Parent.URI)
	// The parent's author may have named the root by handle.
	byHandle := root.Authority().IsHandle() && root.Path() == w.Root.URI.Path()
	if w.Root.URI == root || byHandle {
		return nil
	}
	return finding(fmt.Sprintf("its root is %s, so it would be hidden; the thread's root is %s", w.Root.URI, root),
		"It answers ", w.Parent.URI, " but names the wrong thread, so Bluesky would hide it. ", agentMustFix)
}
