package lookup

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"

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
			wg.Go(func() { _, _ = f.Members(ctx, account, w.Convo) })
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
		wg.Go(func() { _, _ = f.askHost(ctx, profileOf(account)) })
	}
	f.Fetch(ctx, targets)
	wg.Wait()

	if needs&batchctx.NeedReposted != 0 {
		wg.Go(func() { f.fetchParentsOfReposted(ctx, dueWrites) })
	}
	if needs&batchctx.NeedBots != 0 {
		f.fetchLabelsOfTargets(ctx, found, dueWrites)
	}
	f.fetchBarriers(ctx, found, approaches)
	wg.Wait()
	if needs&batchctx.NeedAncestors != 0 {
		f.fetchAncestors(ctx, found, dueWrites, writes)
	}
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
		inConvo, _ := f.members.get(w.Convo)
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
		_, err := f.labels.get(m.DID)
		if d, ok := errors.AsType[*Denial](err); ok && d.unserved() {
			f.labels.set(m.DID, m.label(), nil)
		}
	}
}
