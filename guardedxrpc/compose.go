package guardedxrpc

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// A composer makes whole records of items: it fills in the strong refs, the
// reply root and the facets.
type composer struct {
	finder  *lookup.Finder
	ledger  *journal.Journal
	account syntax.DID

	// missing is a failed lookup that left a record incomplete. The guards
	// can still say what else is wrong, but the record must not be sealed.
	missing error
}

// references is what an item's record points at.
type references struct {
	target, root batchctx.Ref
	facets       []batchctx.Facet
	missing, err error
}

// compose reports every bad item at once.
func (c *composer) compose(ctx context.Context, items []batchctx.Item) ([]journal.Draft, error) {
	if len(items) == 0 {
		return nil, refuse("", ruleItem, "the batch is empty; give at least one item")
	} else if len(items) > operation.MaxOps {
		return nil, refuse("", ruleItem, fmt.Sprintf("the batch has %d items and the limit is %d; split it", len(items), operation.MaxOps))
	}
	refs, drafts := make([]references, len(items)), make([]journal.Draft, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() {
			spec, r := draft.Item(item).Spec(), &refs[i]
			if *r = c.refer(ctx, spec); r.err == nil && spec.Position == 0 {
				drafts[i], r.err = c.draft(ctx, spec, *r)
			}
		})
	}
	wg.Wait()

	// Rkeys are given in order, and a thread's later posts name the earlier.
	threads := threads{}
	var bad []batchctx.Violation
	var failed error
	for i, item := range items {
		spec, r := draft.Item(item).Spec(), refs[i]
		err := errors.Join(r.err, threads.link(spec, &r))
		if err == nil && spec.Position > 0 {
			drafts[i], err = c.draft(ctx, spec, r)
		}
		drafts[i].Op = planned(drafts[i].Op, c.ledger)
		threads.extend(spec, drafts[i].Op, r.root, c.account)
		switch {
		case errors.As(err, new(badInput)):
			bad = append(bad, batchctx.Violation{Guard: ruleItem, Items: []int{i}, Message: fmt.Sprintf("item %d: %v", i+1, err)})
		case err != nil:
			failed = fmt.Errorf("item %d: %w", i+1, err)
		case r.missing != nil:
			c.missing = fmt.Errorf("item %d: %w", i+1, r.missing)
		}
	}
	if bad != nil {
		return nil, &RefusedError{Violations: bad}
	}
	return drafts, unavailable(failed)
}

// refer makes an item's lookups. Where the target is gone, its reference has
// no CID, and it is for a guard to refuse that.
func (c *composer) refer(ctx context.Context, spec draft.Spec) (r references) {
	switch {
	case spec.Err != nil:
		return references{err: badInput{spec.Err}}
	case spec.Form == 0:
		return references{err: badInputf("it is the zero Item; make one with a function of package batchctx")}
	case len(spec.Text) > operation.MaxBytes:
		return references{err: badInputf("its text is over the limit of %d bytes", operation.MaxBytes)}
	case spec.Form == draft.Message:
		if _, err := c.finder.Members(ctx, c.account, spec.Target); lookup.Denied(err, "InvalidConvo") {
			return references{err: badInput{err}}
		}
	case spec.Form == draft.Delete, spec.Form == draft.Repost, spec.Target != "":
		if r.target.URI, r.err = parseTarget(ctx, c.finder, spec.Target); r.err != nil || spec.Form == draft.Delete {
			return r
		}
		if r.target.URI.Collection() != operation.Posts {
			return references{err: badInputf("the target %s is not a post", r.target.URI)}
		}
		r.target, r.root, r.missing = c.strongRefs(ctx, r.target.URI, spec.Form == draft.Repost)
	}
	var err error
	r.facets, err = c.facets(ctx, spec.Text)
	r.missing = errors.Join(r.missing, err)
	return r
}

// strongRefs returns a reference to the post at uri, and to its thread's root.
func (c *composer) strongRefs(ctx context.Context, uri syntax.ATURI, fresh bool) (target, root batchctx.Ref, err error) {
	// The guards will ask about the author, and asking now saves a round trip.
	var wg sync.WaitGroup
	defer wg.Wait()
	if author := syntax.DID(uri.Authority()); author != c.account {
		wg.Go(func() { _, _ = c.finder.LabelsItselfBot(ctx, author) })
	}

	fetch := c.finder.Post
	if fresh {
		fetch = c.finder.Fresh
	}
	post, err := fetch(ctx, uri)
	if post == nil {
		post = &batchctx.Fetched{Ref: batchctx.Ref{URI: uri}}
	}
	if post.Root.URI == "" {
		return post.Ref, post.Ref, err
	}
	return post.Ref, post.Root, err
}

// facets leaves as plain text a mention of a handle that nobody has.
func (c *composer) facets(ctx context.Context, text string) (facets []batchctx.Facet, err error) {
	if len(text) > richtext.MessageBytes {
		return nil, nil // No server takes it, so it is not worth a lookup.
	}
	for _, f := range richtext.Detect(text) {
		if f.Mention != "" {
			did, err := c.finder.Resolve(ctx, syntax.Handle(f.Mention))
			if err != nil {
				return facets, err
			}
			if f.Mention = did.String(); did == "" {
				continue
			}
		}
		facets = append(facets, f)
	}
	return facets, nil
}

func (c *composer) draft(ctx context.Context, spec draft.Spec, r references) (journal.Draft, error) {
	d := journal.Draft{Labels: spec.Labels, AllowBot: spec.AllowBot, Whole: spec.Form == draft.Record || spec.Form == draft.Put}
	var err error
	switch uri := r.target.URI; spec.Form {
	case draft.Text:
		d.Op, err = operation.NewPost(spec.Text, r.facets, r.target, r.root)
	case draft.Message:
		d.Op, err = operation.NewMessage(spec.Target, spec.Text, r.facets)
	case draft.Repost:
		d.Op, err = operation.NewRepost(r.target)
	case draft.Record:
		d.Op, err = operation.NewRecord(operation.Op{Action: operation.Create, Collection: spec.Collection}, spec.Record)
	case draft.Put:
		d.Op, err = operation.NewRecord(operation.Op{Action: operation.Put, Collection: spec.Collection, RKey: spec.RKey}, spec.Record)
	case draft.Delete:
		d.Op = operation.Op{Action: operation.Delete, Collection: uri.Collection().String(), RKey: uri.RecordKey().String()}
		if owner := uri.Authority().String(); owner != c.account.String() && !strings.Contains(owner+c.account.String(), lookup.Unresolved) {
			err = fmt.Errorf("%s is not a record of this account, %s", uri, c.account)
		}
	}
	if err == nil {
		err = d.Validate()
	}
	if err != nil {
		return d, badInput{err}
	}
	d.Op, err = resolved(ctx, c.finder, c.account, d.Op)
	return d, err
}
