package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// A Client is the guarded client through which Resume sends. Its requests go
// through the client's own login and then come back to [Engine.Write], like any
// other, so Resume has no way round the guards.
type Client interface {
	// Post makes the request for a part of a batch, and returns the body of
	// the answer. If chat is set, that is where the request goes.
	Post(ctx context.Context, batchID string, p Part, route operation.Route, body []byte, chat *lookup.Service) ([]byte, error)
	// Upload stores a blob in the account's repo.
	Upload(ctx context.Context, mime string, blob Blob) error
	// TurnsAway reports whether err is a server's answer that the next
	// request would get too.
	TurnsAway(err error) bool
}

// Progress is what one Resume did with a batch.
type Progress struct {
	// Accepted holds what the server said that it stored, by item. It outranks a
	// ledger that failed to record it.
	Accepted map[int]operation.Result
	// Unclear lists the items that were tried with no promise that nothing was sent.
	Unclear []int
	// Errs holds the error of each request that failed.
	Errs []error

	batch *ledger.Batch // as last read
	tried map[int]bool
	holds int // how many of its requests found that an item had to wait
}

// Resume makes a request for each part of a batch that has yet to be sent. With
// onlyApproved it leaves out the items that were neither approved nor scheduled, and judges
// the rest by the policy of their seal. Its error is one that kept it from starting.
func (e *Engine) Resume(ctx context.Context, c Client, account syntax.DID, batchID string, onlyApproved bool) (*Progress, error) {
	p := &Progress{Accepted: map[int]operation.Result{}, tried: map[int]bool{}}
	b, err := e.readForResume(ctx, batchID, p)
	if err != nil {
		return p, LedgerError(batchID, err)
	}
	if err := CheckAccount(b, account); err != nil {
		return p, err
	}
	if b, err = e.reopen(ctx, b, onlyApproved); err != nil {
		p.Errs = append(p.Errs, err)
	}
	for i := range b.Items {
		if onlyApproved && !b.GoesUnasked(i) {
			p.tried[i] = true
		}
	}

	// One item's trouble stops no other, but two failures in a row are an outage.
	for failures := 0; failures < 2; {
		p.batch = b
		part := nextPart(b, e.Ledger.Now(), p.tried)
		if part.items == nil {
			break
		}
		part.sealedPolicy = onlyApproved
		results, err := e.sendPart(ctx, c, b, part)
		isHeld := errors.Is(err, ErrAwaitingApproval) || errors.Is(err, ErrScheduled)
		unsent, namesUnsent := errors.AsType[*unsentDraftError](err)
		if namesUnsent && len(unsent.items) > 0 {
			part.items = unsent.items // The others can go without them.
		}
		if isHeld && p.holds < len(b.Items) {
			p.holds++ // Some items have just been held. The others can go, and no error is owed.
		} else {
			p.note(part.items, results, err)
		}
		if stopsTheBatch(c, err) || len(p.tried) == len(b.Items) {
			break
		}
		switch {
		case namesUnsent, !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrOutcomeUnknown):
			failures = 0
		case !part.unknown: // An item that was unknown already is no sign of an outage.
			failures++
		}
		if b, err = e.readForResume(ctx, batchID, p); err != nil {
			p.Errs = append(p.Errs, fmt.Errorf("what is left of the batch: %w", LedgerError(batchID, err)))
			break
		}
	}
	return p, nil
}

// stopsTheBatch reports whether every other item would get the same error.
func stopsTheBatch(c Client, err error) bool {
	return c.TurnsAway(err) || errors.As(err, new(*HeldError)) || errors.Is(err, ErrPaused)
}

// note records what came of the request for some items.
func (p *Progress) note(items []int, results []operation.Result, err error) {
	var numbers []int
	for n, i := range items {
		p.tried[i] = true
		numbers = append(numbers, i+1)
		switch {
		case err == nil:
			p.Accepted[i] = results[n]
		case !sentNothing(err):
			p.Unclear = append(p.Unclear, i)
		}
	}
	switch {
	case err == nil:
	case len(items) == 1:
		p.Errs = append(p.Errs, fmt.Errorf("item %d: %w", numbers[0], err))
	default:
		p.Errs = append(p.Errs, fmt.Errorf("items %s: %w", plain.List(numbers), err))
	}
}

// WithUntried returns errs with a reason for each state that kept items from being tried.
func (p *Progress) WithUntried(errs []error, now time.Time) []error {
	if p.batch == nil {
		return errs
	}
	for _, state := range []ledger.State{ledger.Refused, ledger.AwaitingApproval, ledger.Scheduled, ledger.Expired, ledger.Rejected} {
		untried := slices.DeleteFunc(p.batch.In(now, state), func(i int) bool { return p.tried[i] })
		isExplained := state == ledger.Rejected && len(errs) > 0 || state == ledger.Refused && errors.Is(errors.Join(errs...), ErrRefused)
		if len(untried) > 0 && !isExplained {
			errs = append(errs, refuseByState(p.batch, untried[0], now))
		}
	}
	return errs
}

// readForResume returns a copy of a batch. Resume's caller is about to hear of every
// item that is sent, so none of those is unreported any longer.
func (e *Engine) readForResume(ctx context.Context, id string, p *Progress) (b *ledger.Batch, err error) {
	// The caller of a batch that was made of a request is that request, and not Resume.
	if b, err = e.Ledger.Batch(ctx, id); err != nil || b.Auto != "" {
		return b, err
	}
	sent := slices.DeleteFunc(b.In(e.Ledger.Now(), ledger.Sent), func(i int) bool {
		_, isReported := p.Accepted[i]
		return isReported
	})
	if len(sent) == 0 {
		return b, nil
	}
	err = e.Ledger.Update(ctx, func(tx *ledger.Tx) error {
		for _, i := range sent {
			it := &b.Items[i]
			c, err := tx.ClaimByID(it.Claim)
			if err != nil {
				return err
			}
			if c != nil && c.Unreported(it.Position) {
				tx.Append(reportEntry(id, i, c, it.Position, it.Result))
			}
		}
		return nil
	})
	return b, err
}

// reopen gives the items whose refusal has cleared with time another run of the
// guards, and lifts the refusal if they pass. It returns b as it then stands.
func (e *Engine) reopen(ctx context.Context, b *ledger.Batch, sealedPolicy bool) (*ledger.Batch, error) {
	cleared := b.Cleared(e.Ledger.Now())
	if len(cleared) == 0 {
		return b, nil
	}
	p, missingGuard, err := e.policyFor(ctx, b, sealedPolicy)
	if err := cmp.Or(err, missingGuard); err != nil {
		return b, err
	}
	run := guardRun{policy: p, finder: e.Finder()}
	run.ask = func(tx *ledger.Tx) (policy.Check, error) {
		items := slices.Concat(cleared, b.In(tx.Now, possibleStates...))
		slices.Sort(items)
		return policy.Check{Batch: b, Writes: b.Views(items), Due: cleared}, nil
	}
	run.then = func(tx *ledger.Tx, _ policy.Check, results []batchctx.Result) error {
		current, err := tx.Batch(b.ID)
		if err != nil {
			return Unavailable(err)
		}
		b = current
		if !slices.Equal(b.Cleared(tx.Now), cleared) {
			return nil // Another process got there first.
		}
		entry := ledger.Entry{Type: ledger.TypeReopen, At: tx.Now, Batch: b.ID, Items: cleared, Checked: cleared, Checks: results}
		failure := errorOf(b.ID, results, nil)
		switch {
		case errors.Is(failure, ErrRefused):
			entry.Type = ledger.TypeRefusal
		case failure != nil:
			return failure
		}
		tx.Append(entry)
		b.Apply(&entry)
		return failure
	}
	err = e.runGuards(ctx, run)
	return b, err
}

// A Part is the items of a batch that Resume sends in one request. It goes with
// the request to [Engine.Write], to say which of several identical items is
// meant. The request must still match them.
type Part struct {
	batch   *ledger.Batch // as Resume read it
	items   []int
	unknown bool // the items were unknown when Resume met them
	// forAnother is set if the batch was made of the agent's own request. That is
	// then its caller, and Resume only acts in its place.
	forAnother bool
	finder     *lookup.Finder // with what the call has asked already
	// sealedPolicy is set by ResumeAll: the owner approved under that policy.
	sealedPolicy bool
}

func (p Part) resumes() bool { return p.batch != nil }

// nextPart returns, of the items not yet tried: those of an unknown claim, or
// else the new posts that share the earliest SendAt and their gates, or else the first
// of the rest by their SendAt.
func nextPart(b *ledger.Batch, now time.Time, tried map[int]bool) Part {
	untried := func(states ...ledger.State) []int {
		return slices.DeleteFunc(b.In(now, states...), func(i int) bool { return tried[i] })
	}
	if unknown := untried(ledger.Unknown); len(unknown) > 0 {
		first, claim := unknown[0], b.Items[unknown[0]].Claim
		unknown = slices.DeleteFunc(unknown, func(i int) bool { return i != first && (claim == "" || b.Items[i].Claim != claim) })
		return Part{batch: b, items: unknown, unknown: true}
	}
	var posts, rest []int
	byTime := func(i, j int) int { return b.AskedTime(i).Compare(b.AskedTime(j)) }
	for _, i := range slices.SortedStableFunc(slices.Values(untried(ledger.Ready, ledger.Failed)), byTime) {
		it := &b.Items[i]
		if it.Follows != nil && !slices.Contains(posts, *it.Follows) && b.State(*it.Follows, now) != ledger.Sent {
			continue
		}
		if it.IsNewPost() && (posts == nil || byTime(i, posts[0]) == 0) || b.IsGate(i) && slices.Contains(posts, *it.Follows) {
			posts = append(posts, i)
		} else if rest == nil {
			rest = []int{i}
		}
	}
	if posts == nil {
		return Part{batch: b, items: rest}
	}
	return Part{batch: b, items: posts}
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
		if err := onCurrentProfile(ctx, e.Finder(), b.Account, &request); err != nil {
			return nil, Unavailable(err)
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
		r.SwapRecord = b.Items[p.items[0]].Swap
	}
	return r, nil
}

// onCurrentProfile applies the request of a pin to the profile as it stands. The PDS
// turns it down if that changes meanwhile.
func onCurrentProfile(ctx context.Context, f *lookup.Finder, account syntax.DID, r *operation.Request) error {
	stored, err := f.Profile(ctx, account)
	if stored == nil {
		r.Ops[0], r.SwapRecord = r.Ops[0].PinnedOn(nil), jsontext.Value("null")
		return err
	}
	r.Ops[0] = r.Ops[0].PinnedOn(stored.Record)
	r.SwapRecord, err = json.Marshal(stored.Ref.CID)
	return err
}
