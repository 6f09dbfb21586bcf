package guards

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// WellFormed refuses what the platform would reject, or would store and then
// hide: a text over its limit, a broken facet, bad langs or tags, a createdAt
// that is malformed or far ahead, a follow of the account itself, or a reply
// with the wrong root or with a handle in its parent's URI.
//
// A reply or a quote that the library builds is refused if its post is gone, and
// fails with [batchctx.ErrNotYet] if that may only be unindexed. For a whole record
// the guard abstains instead, unless it saw the parent earlier: an agent that reads
// the firehose can be ahead of the server that it would ask.
type WellFormed struct{ _ struct{} }

// Name returns "well-formed".
func (WellFormed) Name() string { return "well-formed" }

// Check implements [batchctx.Guard].
func (WellFormed) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	// A test may have stopped the ledger's clock in the past, or may call Check
	// with no facts, and its records still bear the real time.
	now := time.Now()
	if facts != nil && facts.Now().After(now) {
		now = facts.Now()
	}
	for _, w := range writes {
		if w.Kind == batchctx.KindDelete || w.Kind == batchctx.KindRecord {
			continue
		}
		faults := append(textFaults(w), fieldFaults(w, now)...)
		if w.Kind == batchctx.KindFollow && facts != nil && isBy(w.Subject, facts.Account()) {
			faults = append(faults, errors.New("its subject is the account itself; drop it"))
		}
		threadFault, unseen, parentErr := checkParent(w, facts)
		quoteFault, quoteErr := checkQuote(w, facts)
		faults = slices.DeleteFunc(append(faults, threadFault, quoteFault), func(fault error) bool { return fault == nil })
		err := cmp.Or(parentErr, quoteErr)
		for _, fault := range faults {
			r.Refuse(fmt.Sprintf("%s: %v", w, fault), w)
		}
		switch {
		case len(faults) > 0:
		case err != nil:
			r.Fail(w, err)
		case unseen:
			r.Abstain(w)
		default:
			r.Pass(w)
		}
	}
	return r
}

func limits(w batchctx.Write) (graphemes, bytes int) {
	if w.Kind == batchctx.KindMessage {
		return richtext.MessageGraphemes, richtext.MessageBytes
	}
	return richtext.PostGraphemes, richtext.PostBytes
}

func textFaults(w batchctx.Write) (faults []error) {
	maxGraphemes, maxBytes := limits(w)
	switch n := richtext.Length(w.Text); {
	case n > maxGraphemes:
		faults = append(faults, fmt.Errorf("the text is %d graphemes and the limit is %d; cut %d", n, maxGraphemes, n-maxGraphemes))
	case len(w.Text) > maxBytes:
		faults = append(faults, fmt.Errorf("the text is %d bytes and the limit is %d; shorten it", len(w.Text), maxBytes))
	case !w.Whole && w.Kind != batchctx.KindRepost && strings.TrimSpace(w.Text) == "" && len(w.Images) == 0 && w.Card.URI == "" && w.Quote.URI == "":
		faults = append(faults, errors.New("the text is blank"))
	}
	for _, f := range w.Facets {
		if err := richtext.Validate(w.Text, f); err != nil {
			faults = append(faults, err)
		}
	}
	return faults
}

// checkParent reports as unseen a parent that w may go without.
func checkParent(w batchctx.Write, facts batchctx.Facts) (fault error, unseen bool, err error) {
	if w.Kind != batchctx.KindReply {
		return nil, false, nil
	}
	switch parent, err := facts.Post(w.Parent.URI); {
	case err != nil:
		return nil, false, err
	case parent != nil:
		return rootFault(w, parent), false, nil
	case w.Whole && facts.Absence(w, w.Parent.URI) != batchctx.AbsenceDeleted:
		return nil, true, nil
	}
	fault, err = absent("its parent "+w.Parent.URI.String(), w, w.Parent.URI, facts)
	return fault, false, err
}

func checkQuote(w batchctx.Write, facts batchctx.Facts) (fault, err error) {
	if w.Whole || w.Quote.URI == "" {
		return nil, nil
	}
	if quoted, err := facts.Post(w.Quote.URI); quoted != nil || err != nil {
		return nil, err
	}
	return absent("the quoted post "+w.Quote.URI.String(), w, w.Quote.URI, facts)
}

func rootFault(w batchctx.Write, parent *batchctx.Fetched) error {
	// A draft that was made before its thread could be seen gets its root when it is sent.
	if !w.Whole && (w.Root.CID == "" || parent.Root.URI != "" && parent.Root.CID == "") {
		return nil
	}
	root := parent.Root.URI
	if root == "" {
		root = w.Parent.URI
	}
	// The parent's author may have named the root by handle.
	byHandle := root.Authority().IsHandle() && root.Path() == w.Root.URI.Path()
	if w.Root.URI != root && !byHandle {
		return fmt.Errorf("its root is %s, so it would be hidden; the thread's root is %s", w.Root.URI, root)
	}
	return nil
}
