package guards

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// WellFormed refuses what the platform would reject, or would store and then
// hide: a text over its limit, a broken facet, too many langs or tags, a
// createdAt with no time zone, or a reply with the wrong root.
//
// A reply made with [batchctx.Reply] is refused if its parent is gone. For a
// whole record the guard abstains instead, since an agent that reads the
// firehose can be ahead of the server that it would ask.
type WellFormed struct{ _ struct{} }

// Name returns "well-formed".
func (WellFormed) Name() string { return "well-formed" }

// Check implements [batchctx.Guard].
func (WellFormed) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		if w.Kind == batchctx.KindDelete || w.Kind == batchctx.KindRecord {
			continue
		}
		faults := append(textFaults(w), fieldFaults(w)...)
		var parent *batchctx.Fetched
		var err error
		if w.Kind == batchctx.KindReply {
			if parent, err = facts.Post(w.Parent.URI); err == nil {
				faults = append(faults, threadFaults(w, parent)...)
			}
		}
		for _, fault := range faults {
			r.Refuse(fmt.Sprintf("%s: %v", w, fault), w)
		}
		switch {
		case len(faults) > 0:
		case err != nil:
			r.Fail(w, err)
		case w.Kind == batchctx.KindReply && parent == nil:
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
	case !w.Whole && w.Kind != batchctx.KindRepost && strings.TrimSpace(w.Text) == "":
		faults = append(faults, errors.New("the text is blank"))
	}
	for _, f := range w.Facets {
		if err := richtext.Validate(w.Text, f); err != nil {
			faults = append(faults, err)
		}
	}
	return faults
}

func fieldFaults(w batchctx.Write) (faults []error) {
	var fields struct {
		CreatedAt *string  `json:"createdAt"`
		Langs     []string `json:"langs"`
		Tags      []string `json:"tags"`
	}
	if err := json.Unmarshal(w.Record, &fields); err != nil {
		return []error{err}
	}
	if at := fields.CreatedAt; at != nil {
		if _, err := syntax.ParseDatetime(*at + "Z"); err == nil {
			faults = append(faults, fmt.Errorf("createdAt %q has no time zone; end it with Z or an offset", *at))
		} else if _, err := syntax.ParseDatetimeLenient(*at); err != nil {
			faults = append(faults, fmt.Errorf("createdAt %q is not an RFC 3339 time with a time zone", *at))
		}
	}
	if len(fields.Langs) > 3 {
		faults = append(faults, fmt.Errorf("it has %d langs and the limit is 3", len(fields.Langs)))
	}
	if len(fields.Tags) > 8 {
		faults = append(faults, fmt.Errorf("it has %d tags and the limit is 8", len(fields.Tags)))
	}
	for _, tag := range fields.Tags {
		if err := richtext.ValidateTag(tag); err != nil {
			faults = append(faults, fmt.Errorf("it %w", err))
		}
	}
	return faults
}

func threadFaults(w batchctx.Write, parent *batchctx.Fetched) []error {
	if parent == nil {
		if w.Whole {
			return nil
		}
		return []error{fmt.Errorf("its parent %s does not exist or cannot be seen yet", w.Parent.URI)}
	}
	root := parent.Root.URI
	if root == "" {
		root = w.Parent.URI
	}
	// The parent's author may have named the root by handle.
	byHandle := root.Authority().IsHandle() && root.Path() == w.Root.URI.Path()
	if w.Root.URI != root && !byHandle {
		return []error{fmt.Errorf("its root is %s, so it would be hidden; the thread's root is %s", w.Root.URI, root)}
	}
	return nil
}
