package lookup

import (
	"context"
	"fmt"
	"slices"
	"sync"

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

// Gather looks up what guards may ask about the writes that are due, and whom
// the other writes speak to.
func (f *Finder) Gather(ctx context.Context, account syntax.DID, writes []batchctx.Write, due []int) Findings {
	found := Findings{f, account}
	if f.platform.Host == "" {
		return found
	}
	own := map[syntax.ATURI]bool{}
	var wg sync.WaitGroup
	for _, w := range writes {
		isDue := slices.Contains(due, w.Index)
		switch {
		case isDue && w.Kind == batchctx.KindReply && !own[w.Parent.URI]:
			wg.Go(func() { _, _ = f.Post(ctx, w.Parent.URI) })
		case isDue && w.Kind == batchctx.KindRepost:
			wg.Go(func() {
				if subject, _ := f.Fresh(ctx, w.Subject.URI); subject != nil && subject.Parent.URI != "" {
					_, _ = f.Fresh(ctx, subject.Parent.URI)
				}
			})
		}
		own[w.URI] = true
		labels := func() {
			targets, _ := found.Targets(w)
			for _, did := range targets {
				wg.Go(func() { _, _ = f.LabelsItselfBot(ctx, did) })
			}
		}
		if w.Kind == batchctx.KindMessage {
			wg.Go(func() {
				if _, _ = f.Members(ctx, account, w.Convo); isDue {
					labels()
				}
			})
		} else if isDue {
			labels()
		}
	}
	wg.Wait()
	return found
}

// Account implements [batchctx.Facts].
func (f Findings) Account() syntax.DID { return f.account }

// Refetched reports whether uri was fetched for this very check.
func (f Findings) Refetched(uri syntax.ATURI) bool { return f.finder.fresh.answer(uri) != nil }

// Post implements [batchctx.Facts].
func (f Findings) Post(uri syntax.ATURI) (*batchctx.Fetched, error) {
	answer := f.finder.fresh.answer(uri)
	if answer == nil {
		answer = f.finder.posts.answer(uri)
	}
	if answer == nil {
		return nil, f.unasked(uri.String())
	}
	post, err := answer()
	if post == nil {
		return nil, err
	}
	return new(*post), nil // The cache keeps the original.
}

// LabelsItselfBot reports whether did's profile has the self-label "bot".
func (f Findings) LabelsItselfBot(did syntax.DID) (bool, error) {
	if answer := f.finder.labels.answer(did); answer != nil {
		return answer()
	}
	return false, f.unasked("the profile of " + did.String())
}

// Recipients implements [batchctx.Facts].
func (f Findings) Recipients(w batchctx.Write) ([]syntax.DID, error) {
	switch {
	case !w.Addressed:
		return nil, nil
	case w.Kind != batchctx.KindMessage:
		return f.others([]string{w.Parent.URI.Authority().String()}), nil
	}
	answer := f.finder.members.answer(w.Convo)
	if answer == nil {
		return nil, f.unasked(fmt.Sprintf("who is in conversation %q", w.Convo))
	}
	members, err := answer()
	return slices.Clone(members), err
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

func (f Findings) unasked(what string) error {
	if f.finder.platform.Host == "" {
		return fmt.Errorf("%s: %w", what, ErrOffline)
	}
	return fmt.Errorf("%s was not looked up for this check", what)
}
