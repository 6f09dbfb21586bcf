package policy

import (
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Approval says which writes wait for the owner.
type Approval string

// The choices, weakest first.
const (
	ApproveNone      Approval = "none"
	ApproveAddressed Approval = "addressed"
	ApproveAll       Approval = "all"
)

// needsApproval reports whether p.Approval makes w wait for the owner.
//
// ApproveAddressed covers more than w.Addressed does: messages, and posts that
// answer, mention or quote someone else or are in their thread.
func (p *Policy) needsApproval(account syntax.DID, w batchctx.Write) bool {
	if p.Approval != ApproveAddressed {
		return p.Approval == ApproveAll
	}
	named := []string{w.Parent.URI.Authority().String(), w.Root.URI.Authority().String(), w.Quote.URI.Authority().String()}
	for _, f := range w.Facets {
		named = append(named, f.Mention)
	}
	return w.Kind == batchctx.KindMessage ||
		slices.ContainsFunc(named, func(name string) bool { return name != "" && name != account.String() })
}

// Waiting says what a plain request is told when its write has to wait.
type Waiting string

// The choices.
const (
	WaitingError  Waiting = "error"  // an error that says so
	WaitingAccept Waiting = "accept" // success, with the address that the record will have
)
