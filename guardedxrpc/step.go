package guardedxrpc

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A step is the items of a batch that Resume sends in one request. It travels
// in the context, to tell the transport which of several identical items is
// meant. The request must still match them.
type step struct {
	batch   string
	items   []int
	unknown bool
}

type stepKey struct{}

// nextStep returns, of the items not yet tried: those of an unknown claim, or
// else all the new posts, or else the first of the rest.
func nextStep(b *journal.Batch, now time.Time, tried map[int]bool) step {
	untried := func(states ...journal.State) []int {
		return slices.DeleteFunc(b.In(now, states...), func(i int) bool { return tried[i] })
	}
	if unknown := untried(journal.Unknown); len(unknown) > 0 {
		first, claim := unknown[0], b.Items[unknown[0]].Claim
		unknown = slices.DeleteFunc(unknown, func(i int) bool { return i != first && (claim == "" || b.Items[i].Claim != claim) })
		return step{batch: b.ID, items: unknown, unknown: true}
	}
	var posts, rest []int
	for _, i := range untried(journal.Ready, journal.Failed) {
		switch it := &b.Items[i]; {
		case it.Follows != nil && !slices.Contains(posts, *it.Follows) && b.State(*it.Follows, now) != journal.Sent:
		case isNewPost(it.Op):
			posts = append(posts, i)
		case rest == nil:
			rest = []int{i}
		}
	}
	if posts == nil {
		return step{batch: b.ID, items: rest}
	}
	return step{batch: b.ID, items: posts}
}

func isNewPost(op operation.Op) bool {
	return op.Action == operation.Create && op.Collection == operation.Posts
}

// request completes the step's drafts. Each post of a thread names the CID of
// the one before, which depends on that one's createdAt.
func (st step) request(b *journal.Batch, now time.Time) (operation.Request, error) {
	r := operation.Request{Repo: syntax.AtIdentifier(b.Account)}
	moves := b.Moves()
	threaded := slices.ContainsFunc(b.Items, func(it journal.Item) bool { return it.Follows != nil })
	for n, i := range st.items {
		// A millisecond apart, posts are shown in the order given.
		op := b.Placed(i).Relinked(moves).Stamped(now.Add(time.Duration(n) * time.Millisecond))
		if r.Ops = append(r.Ops, op); threaded && isNewPost(op) && !b.Items[i].Left() {
			cid, err := op.CID()
			if err != nil {
				return r, err
			}
			moves[b.Items[i].URI(b.Account)] = batchctx.Ref{URI: op.URI(b.Account), CID: cid}
		}
	}
	switch first := r.Ops[0]; {
	case len(r.Ops) > 1 && first.Action == operation.Message:
		r.Route = operation.SendMessageBatch
	case len(r.Ops) > 1 || isNewPost(first):
		r.Route = operation.ApplyWrites
	default:
		r.Route = first.Route()
	}
	return r, nil
}

// take sends a step through the client, and returns a result for each item.
func (s *session) take(ctx context.Context, b *journal.Batch, st step) ([]operation.Result, error) {
	request, err := st.request(b, s.ledger.Now())
	var body []byte
	if err == nil {
		body, err = request.Body()
	}
	if err != nil {
		return nil, refuse(b.ID, ruleItem, err.Error(), st.items...)
	}
	client := s.client
	if request.Route.IsChat() {
		chat, err := s.finder().Chat(ctx)
		if err != nil {
			return nil, unavailable(err)
		}
		s.platform.Chat, client = chat, s.through(chat) // Asked once for the whole batch.
	}

	ctx = batchctx.NewContext(context.WithValue(ctx, stepKey{}, st), (*batchctx.Batch)(draft.NewBatch(b.ID)))
	var out bytes.Buffer
	if err := client.LexDo(ctx, http.MethodPost, "application/json", string(request.Route), nil, bytes.NewReader(body), &out); err != nil {
		return nil, err
	}
	return request.Results(out.Bytes(), make([]operation.Result, len(st.items)))
}
