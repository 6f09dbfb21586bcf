package engine

import (
	"context"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A Part is the items of a batch that Resume sends in one request. It goes with
// the request to [Engine.Write], to say which of several identical items is
// meant. The request must still match them.
type Part struct {
	batch   string
	items   []int
	unknown bool // the items were unknown when Resume met them
	// forAnother is set if the batch was made of the agent's own request. That is
	// then its caller, and Resume only acts in its place.
	forAnother bool
	finder     *lookup.Finder // with what the call has asked already
	// sealedPolicy is set by ResumeAll: the owner approved under that policy.
	sealedPolicy bool
}

func (p Part) resumes() bool { return p.batch != "" }

// nextPart returns, of the items not yet tried: those of an unknown claim, or
// else all the new posts and their gates, or else the first of the rest.
func nextPart(b *ledger.Batch, now time.Time, tried map[int]bool) Part {
	untried := func(states ...ledger.State) []int {
		return slices.DeleteFunc(b.In(now, states...), func(i int) bool { return tried[i] })
	}
	if unknown := untried(ledger.Unknown); len(unknown) > 0 {
		first, claim := unknown[0], b.Items[unknown[0]].Claim
		unknown = slices.DeleteFunc(unknown, func(i int) bool { return i != first && (claim == "" || b.Items[i].Claim != claim) })
		return Part{batch: b.ID, items: unknown, unknown: true}
	}
	var posts, rest []int
	for _, i := range untried(ledger.Ready, ledger.Failed) {
		it := &b.Items[i]
		if it.Follows != nil && !slices.Contains(posts, *it.Follows) && b.State(*it.Follows, now) != ledger.Sent {
			continue
		}
		if it.IsNewPost() || b.IsGate(i) && slices.Contains(posts, *it.Follows) {
			posts = append(posts, i)
		} else if rest == nil {
			rest = []int{i}
		}
	}
	if posts == nil {
		return Part{batch: b.ID, items: rest}
	}
	return Part{batch: b.ID, items: posts}
}

// sendPart returns a result for each item of p.
func (e *Engine) sendPart(ctx context.Context, c Client, b *ledger.Batch, p Part) ([]operation.Result, error) {
	defer e.releaseBlobs(ctx, b, p.items)
	if err := e.uploadPart(ctx, c, b, p); err != nil {
		return nil, err
	}
	e.finder = e.Finder().After(e.finder)
	p.finder, p.forAnother = e.finder, b.Auto != ""
	b, err := withCIDs(ctx, e.finder, b, p.items)
	if err != nil {
		return nil, err
	}
	request, err := p.request(b, e.Ledger.Stamps(len(p.items)))
	if err != nil {
		return nil, Refuse(b.ID, ruleItem, err.Error(), p.items...)
	}
	if b.Items[p.items[0]].Pin && !p.unknown {
		if request, err = onCurrentProfile(ctx, e.Finder(), b.Account, request); err != nil {
			return nil, err
		}
	}
	body, err := request.Body()
	if err != nil {
		return nil, Refuse(b.ID, ruleItem, err.Error(), p.items...)
	}
	var chat *lookup.Service
	if request.Route.IsChat() {
		chat, err = e.Finder().Chat(ctx)
		if err != nil {
			return nil, Unavailable(err)
		}
		e.Platform.Chat = chat // So it is asked once for the whole batch.
	}
	body, err = c.Post(ctx, b.ID, p, request.Route, body, chat)
	if err != nil {
		return nil, err
	}
	return request.Results(body, make([]operation.Result, len(p.items)))
}

// request completes the part's drafts. Each post of a thread names the CID of
// the one before, which depends on that one's createdAt.
//
// The posts of the request name each other even while they are unknown, since
// their claim may fail before the request is decided, and these bytes then go out.
func (p Part) request(b *ledger.Batch, now time.Time) (operation.Request, error) {
	r := operation.Request{Repo: syntax.AtIdentifier(b.Account)}
	moves := b.Moves()
	hasThread := slices.ContainsFunc(b.Items, func(it ledger.Item) bool { return it.Follows != nil })
	for n, i := range p.items {
		// A millisecond apart, posts are shown in the order given.
		at := now.Add(time.Duration(n) * time.Millisecond)
		op := dated(b, i, b.Operation(i), at).Relinked(moves).Stamped(at)
		r.Ops = append(r.Ops, op)
		if !hasThread || !op.IsNewPost() {
			continue
		}
		cid, err := op.CID()
		if err != nil {
			return r, err
		}
		moves[b.Items[i].URI(b.Account)] = batchctx.Ref{URI: op.URI(b.Account), CID: cid}
	}
	switch first := r.Ops[0]; {
	case len(r.Ops) > 1 && first.Action == operation.Message:
		r.Route = operation.SendMessageBatch
	case len(r.Ops) > 1 || first.IsNewPost():
		r.Route = operation.ApplyWrites
	default:
		r.Route = first.Route()
		r.SetSwap(b.Items[p.items[0]].Swap)
	}
	return r, nil
}
