package lookup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// Gather looks up the needed facts about the writes that are due. Whatever is
// needed, it finds out whom every message speaks to: the ledger records that
// for the checks of later writes, which may be under another policy.
//
// Posts come first, because a post's view answers most questions about its author.
func (f *Finder) Gather(ctx context.Context, account syntax.DID, writes []batchctx.Write, due []int, needs batchctx.Need) Findings {
	found := Findings{f, account}
	if f.platform.Host == "" {
		return found
	}
	var wg sync.WaitGroup
	var targets []Target
	var approaches []approach
	var dueWrites []batchctx.Write
	own := map[syntax.ATURI]bool{} // The batch's own posts are not on the platform yet.
	for _, w := range writes {
		if w.Kind == batchctx.KindMessage {
			wg.Go(func() { _ = f.FetchMembers(ctx, account, w.Convo) })
		}
		if slices.Contains(due, w.Index) {
			dueWrites = append(dueWrites, w)
			wanted := targetsOf(w, needs)
			if needs&batchctx.NeedBarriers != 0 {
				for _, a := range found.approaches(w) {
					approaches, wanted = append(approaches, a), append(wanted, a.target())
				}
			}
			targets = append(targets, distinct(wanted, func(t Target) bool { return t.Fresh || !own[t.URI] })...)
		}
		own[w.URI] = true
	}
	hasText := func(w batchctx.Write) bool { return operation.HasText(w.Kind) }
	if needs&batchctx.NeedOwnLabel != 0 && slices.ContainsFunc(dueWrites, hasText) {
		wg.Go(func() { f.askHost(ctx, profileOf(account)) })
	}
	f.Fetch(ctx, targets)
	wg.Wait()

	if needs&batchctx.NeedReposted != 0 {
		wg.Go(func() { f.fetchParentsOfReposted(ctx, dueWrites) })
	}
	if needs&batchctx.NeedAncestors != 0 {
		wg.Go(func() { f.fetchAncestors(ctx, found, dueWrites, writes) })
	}
	if needs&batchctx.NeedBots != 0 {
		f.fetchLabelsOfTargets(ctx, found, dueWrites)
	}
	f.fetchBarriers(ctx, found, approaches)
	wg.Wait()
	return found
}

// targetsOf returns the records that needs ask for on account of w.
func targetsOf(w batchctx.Write, needs batchctx.Need) (targets []Target) {
	want := func(need batchctx.Need, applies bool, t Target) {
		if needs&need != 0 && applies {
			targets = append(targets, t)
		}
	}
	want(batchctx.NeedParents, w.Kind == batchctx.KindReply, Target{URI: w.Parent.URI})
	want(batchctx.NeedParents, !w.Whole && w.Quote.URI != "", Target{URI: w.Quote.URI})
	want(batchctx.NeedReposted, w.Kind == batchctx.KindRepost, Target{URI: w.Subject.URI, Fresh: true})
	want(batchctx.NeedLiked, w.Kind == batchctx.KindLike && w.Subject.URI.Collection() == operation.Posts, Target{URI: w.Subject.URI})
	want(batchctx.NeedProfile, w.Collection == operation.Profiles && w.Kind != batchctx.KindDelete && w.URI.RecordKey() == "self", Target{URI: w.URI, Fresh: true})
	return targets
}

// fetchParentsOfReposted does not wait for the index, since a parent is older
// than the reply that has just been seen.
func (f *Finder) fetchParentsOfReposted(ctx context.Context, writes []batchctx.Write) {
	var parents []Target
	for _, w := range writes {
		if s, _ := f.posts.get(Target{URI: w.Subject.URI, Fresh: true}); w.Kind == batchctx.KindRepost && s.record != nil && s.record.Parent.URI != "" {
			parents = append(parents, Target{URI: s.record.Parent.URI, Fresh: true})
		}
	}
	f.fetchPosts(ctx, distinct(parents, f.posts.lacks))
}

func (f *Finder) fetchLabelsOfTargets(ctx context.Context, found Findings, writes []batchctx.Write) {
	var dids []syntax.DID
	var members []member
	for _, w := range writes {
		targets, _ := found.Targets(w)
		inConvo, _ := found.members(w.Convo)
		dids, members = append(dids, targets...), append(members, inConvo...)
	}
	for _, m := range members {
		if m.deleted() && f.labels.lacks(m.DID) {
			f.labels.set(m.DID, notBot, nil) // No wait would bring its profile.
		}
	}
	f.fetchLabels(ctx, dids)
	// A client whose host is the chat service can ask nobody else, so there the
	// conversation's own view of a member has to do.
	for _, m := range members {
		if _, err := f.labels.get(m.DID); denialOf(err).unserved() {
			f.labels.set(m.DID, m.label(), nil)
		}
	}
}

// Unneeded returns what [Finder.Gather] would, if it is plain that no request is
// needed for that: the writes are posts that point at nothing and nobody.
func Unneeded(account syntax.DID, writes []batchctx.Write, needs batchctx.Need) (Findings, bool) {
	points := func(w batchctx.Write) bool {
		return w.Kind != batchctx.KindPost || w.Quote.URI != "" || slices.ContainsFunc(w.Facets, func(f batchctx.Facet) bool { return f.Mention != "" })
	}
	if needs&batchctx.NeedOwnLabel != 0 || slices.ContainsFunc(writes, points) {
		return Findings{}, false
	}
	return Findings{new(Finder), account}, true
}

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
func (f Findings) Recipients(w batchctx.Write) (dids []syntax.DID, _ error) {
	switch {
	case !w.Addressed:
		return nil, nil
	case w.Kind != batchctx.KindMessage:
		return f.others([]string{w.Parent.URI.Authority().String()}), nil
	}
	members, err := f.members(w.Convo)
	if errors.Is(err, errUnasked) {
		err = f.about(fmt.Sprintf("who is in conversation %q", w.Convo), err)
	}
	for _, m := range members {
		dids = append(dids, m.DID)
	}
	return slices.Compact(slices.Sorted(slices.Values(dids))), err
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
	if err == nil {
		return nil
	}
	if errors.Is(err, errUnasked) && f.finder.platform.Host == "" {
		err = errOffline
	}
	return fmt.Errorf("%s: %w", what, err)
}

// notifiedAncestors is how many of the posts above a reply have their authors told of it.
const notifiedAncestors = 4

// Bystanders returns whom w involves without speaking to them: the authors of its
// thread and of the posts above its parent, the account through which it likes,
// reposts or follows, and one that it puts on a list. batch is all of w's batch.
// With an error it still returns those that it knows.
func (f Findings) Bystanders(w batchctx.Write, batch []batchctx.Write) ([]syntax.DID, error) {
	named := []string{w.Root.URI.Authority().String(), w.Via.URI.Authority().String(), listed(w)}
	above, err := f.ancestors(w, batch)
	for _, uri := range above {
		named = append(named, uri.Authority().String())
	}
	return f.others(named), f.about("the posts above "+w.Parent.URI.String(), err)
}

// listed returns the account that w adds to a list or verifies, or "".
func listed(w batchctx.Write) string {
	if w.Collection != "app.bsky.graph.listitem" && w.Collection != "app.bsky.graph.verification" {
		return ""
	}
	var record struct {
		Subject string `json:"subject"`
	}
	_ = json.Unmarshal(w.Record, &record) // A delete has no record, and the server rejects one of another shape.
	return record.Subject
}

// ancestors returns the posts above w, nearest first, as far as a reply notifies or
// the platform shows them. With an error, the last is the one that could not be read.
func (f Findings) ancestors(w batchctx.Write, batch []batchctx.Write) (above []syntax.ATURI, err error) {
	for uri := w.Parent.URI; uri != ""; {
		above = append(above, uri)
		if uri == w.Root.URI || len(above) == notifiedAncestors {
			break
		}
		if i := slices.IndexFunc(batch, func(own batchctx.Write) bool { return own.URI == uri && operation.HasText(own.Kind) }); i >= 0 {
			uri = batch[i].Parent.URI
			continue
		}
		s, err := f.finder.posts.get(Target{URI: uri})
		if s.record == nil {
			return above, err
		}
		uri = s.record.Parent.URI
	}
	return above, nil
}

// fetchAncestors reads one more post above each reply in every round. It does not
// wait for the index, since those are older than a post that has been seen.
func (f *Finder) fetchAncestors(ctx context.Context, found Findings, due, batch []batchctx.Write) {
	for range notifiedAncestors - 1 {
		var next []Target
		for _, w := range due {
			if above, err := found.ancestors(w, batch); errors.Is(err, errUnasked) {
				next = append(next, Target{URI: above[len(above)-1]})
			}
		}
		f.fetchPosts(ctx, distinct(next, f.posts.lacks))
	}
}
