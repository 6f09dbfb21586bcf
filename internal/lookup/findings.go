package lookup

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Findings is the platform's half of [batchctx.Facts]. Its methods make no
// request, so they can be called with the ledger locked. A lookup that failed
// is an error only for the guard that wants its answer.
type Findings struct {
	finder  *Finder
	account syntax.DID
}

// Account implements [batchctx.Facts].
func (f Findings) Account() syntax.DID { return f.account }

// Refetched reports whether uri was fetched for this very check.
func (f Findings) Refetched(uri syntax.ATURI) bool {
	return !f.finder.posts.lacks(Target{URI: uri, Fresh: true})
}

// Post implements [batchctx.Facts].
func (f Findings) Post(uri syntax.ATURI) (*batchctx.Fetched, error) {
	s, err := f.finder.posts.get(Target{URI: uri, Fresh: f.Refetched(uri)})
	if errors.Is(err, errUnasked) {
		err = f.about(uri.String(), err)
	}
	if s.record == nil {
		return nil, err
	}
	return new(*s.record), nil // A later check may be given the original.
}

// Recipients implements [batchctx.Facts].
func (f Findings) Recipients(w batchctx.Write) ([]syntax.DID, error) {
	switch {
	case !w.Addressed:
		return nil, nil
	case w.Kind != batchctx.KindMessage:
		return f.others([]string{w.Parent.URI.Authority().String()}), nil
	}
	members, err := f.finder.members.get(w.Convo)
	if errors.Is(err, errUnasked) {
		err = f.about(fmt.Sprintf("who is in conversation %q", w.Convo), err)
	}
	return didsOf(members), err
}

// Targets implements [batchctx.Facts]. With an error it still returns those
// that it knows.
func (f Findings) Targets(w batchctx.Write) ([]syntax.DID, error) {
	recipients, err := f.Recipients(w)
	named := []string{w.Quote.URI.Authority().String(), w.Subject.URI.Authority().String()}
	for _, facet := range w.Facets {
		named = append(named, facet.Mention)
	}
	targets := slices.Concat(recipients, f.others(named))
	slices.Sort(targets)
	return slices.Compact(targets), err
}

// others returns the names that are the DIDs of other accounts.
func (f Findings) others(names []string) (dids []syntax.DID) {
	for _, name := range names {
		if did, err := syntax.ParseDID(name); err == nil && did != f.account {
			dids = append(dids, did)
		}
	}
	return dids
}

// about says what a lookup's error, if there is one, was about.
func (f Findings) about(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, errUnasked):
		return fmt.Errorf("%s: %w", what, err)
	case f.finder.platform.Host == "":
		return fmt.Errorf("%s: %w", what, ErrOffline)
	}
	return fmt.Errorf("%s was not looked up for this check", what)
}
