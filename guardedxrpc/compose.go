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
	refs := make([]references, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() { refs[i] = c.refer(ctx, draft.Item(item).Spec()) })
	}
	wg.Wait()

	drafts, threads := make([]journal.Draft, len(items)), threads{}
	var bad []batchctx.Violation
	var failed error
	for i, item := range items {
		spec, r := draft.Item(item).Spec(), refs[i]
		err := errors.Join(r.err, threads.link(spec, &r))
		if err == nil {
			drafts[i], err = c.draft(ctx, spec, r)
		}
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
		fetch := c.finder.Post
		if spec.Form == draft.Repost {
			fetch = c.finder.Fresh
		}
		var post *batchctx.Fetched
		if post, r.missing = fetch(ctx, r.target.URI); post != nil {
			r.target, r.root = post.Ref, post.Root
		}
		if r.root.URI == "" {
			r.root = r.target
		}
	}
	var err error
	r.facets, err = c.facets(ctx, spec.Text)
	r.missing = errors.Join(r.missing, err)
	return r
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
	d.Op, err = resolved(ctx, c.finder, c.account, planned(d.Op, c.ledger))
	return d, err
}

// threads holds what the next post of each thread answers.
type threads map[*draft.Thread]threadEnd

type threadEnd struct {
	length     int
	last, root batchctx.Ref
}

// link points a post of a thread at the one before it.
func (t threads) link(spec draft.Spec, r *references) error {
	end := t[spec.Thread]
	if spec.Thread != nil && spec.Position != end.length {
		return badInputf("it is post %d of a thread; seal a thread's posts once each, together and in order", spec.Position+1)
	}
	if spec.Position > 0 {
		r.target, r.root = end.last, end.root
	}
	return nil
}

func (t threads) extend(spec draft.Spec, op operation.Op, root batchctx.Ref, account syntax.DID) {
	if spec.Thread == nil {
		return
	}
	cid, _ := op.CID() // Provisional until the post has its createdAt.
	last := batchctx.Ref{URI: op.URI(account), CID: cid}
	if root.URI == "" {
		root = last
	}
	t[spec.Thread] = threadEnd{spec.Position + 1, last, root}
}
