package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/compose"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// gathered is what the platform said about one attempt.
type gathered struct {
	lookup.Findings
	attempt attempt
	// latestMessages is where each conversation stands. A message has no key, so a
	// search can know it only as one that came after that.
	latestMessages map[string]*operation.Result
}

// usableFor returns the facts for a, or nil if they have yet to be fetched. g may be
// nil, or about other items: another sender may have taken some meanwhile.
func (g *gathered) usableFor(a attempt) *gathered {
	if g != nil && slices.Equal(g.attempt.items(), a.items()) && (g.attempt.again == nil) == (a.again == nil) {
		return g
	}
	if len(a.writes) < len(a.batch.Items) {
		return nil // The guards see the batch's other items too.
	}
	if found, ok := lookup.Unneeded(a.batch.Account, a.writes, a.needs); ok {
		return &gathered{Findings: found, attempt: a}
	}
	return nil
}

// gather asks the platform everything that the guards will want, so that the
// ledger is never locked across the network. It does not ask again what Send has
// just asked for the seal.
func (e *Engine) gather(ctx context.Context, w *write, a attempt) (*gathered, error) {
	f := e.Finder().After(w.Part.finder)
	for _, asked := range a.writes {
		if a.again != nil {
			break
		}
		if err := checkMentions(ctx, f, a.batch, asked); err != nil {
			return nil, err
		}
	}
	// An item may be approved between here and the claim.
	writes, due := a.scope(e.Ledger.Now(), possibleStates)
	g := &gathered{Findings: e.Policy.Gather(ctx, f, w.account, writes, due, a.needs), attempt: a, latestMessages: map[string]*operation.Result{}}
	for _, asked := range a.writes {
		if err := checkCIDs(asked, g.Findings); err != nil {
			return nil, err
		}
		if asked.Kind != batchctx.KindMessage || g.latestMessages[asked.Convo] != nil {
			continue
		}
		latest, err := f.LatestMessage(ctx, asked.Convo)
		if err != nil {
			return nil, Unavailable(err)
		}
		g.latestMessages[asked.Convo] = &latest
	}
	return g, nil
}

// lookAfter adds to known what has happened after each of some earlier writes.
func (e *Engine) lookAfter(ctx context.Context, account syntax.DID, sent []lookup.Sent, known map[lookup.Sent]lookup.Since) {
	f, found := e.Finder(), make([]lookup.Since, len(sent))
	var wg sync.WaitGroup
	for i := range sent {
		if e.Platform.Host != "" { // Offline, the ledger is all that there is to go by.
			wg.Go(func() { found[i] = f.Since(ctx, account, sent[i]) })
		}
	}
	wg.Wait()
	for i := range sent {
		known[sent[i]] = found[i]
	}
}

// A guardRun is one run of the guards over items as they were sealed.
type guardRun struct {
	policy *policy.Policy
	finder *lookup.Finder
	// ask says what the guards are to judge.
	ask func(*ledger.Tx) (policy.Check, error)
	// then gets their results, with the ledger still locked.
	then    func(*ledger.Tx, policy.Check, []batchctx.Result) error
	options ledger.Options // of that transaction
}

// runGuards fetches what the guards need, and then runs them.
func (e *Engine) runGuards(ctx context.Context, run guardRun) error {
	var check policy.Check
	needs, err := ledger.Query(ctx, e.Ledger, func(tx *ledger.Tx) (_ batchctx.Need, err error) {
		if check, err = run.ask(tx); err != nil {
			return 0, err
		}
		return run.policy.Needs(tx, check.Batch)
	})
	if err != nil {
		return Unavailable(err)
	}
	check.Findings = run.policy.Gather(ctx, run.finder, check.Batch.Account, check.Writes, check.Due, needs)
	check.Since = map[lookup.Sent]lookup.Since{}
	for {
		var unasked []lookup.Sent
		err := e.lockedWith(ctx, run.options, func(tx *ledger.Tx) (err error) {
			var results []batchctx.Result
			if results, unasked, err = run.policy.Run(tx, check); err != nil || unasked != nil {
				return err
			}
			return run.then(tx, check, results)
		})
		if err != nil || unasked == nil {
			return err
		}
		e.lookAfter(ctx, check.Batch.Account, unasked, check.Since)
	}
}

// checkMentions refuses a mention that the request added to a sealed text and
// that points at someone other than the handle under it.
func checkMentions(ctx context.Context, f *lookup.Finder, b *ledger.Batch, asked batchctx.Write) error {
	if !slices.ContainsFunc(asked.Facets, func(f batchctx.Facet) bool { return f.Mention != "" }) {
		return nil
	}
	sealed := b.View(asked.Index, b.Items[asked.Index].Op).Facets
	for _, facet := range asked.Facets {
		wasSealed := slices.ContainsFunc(sealed, func(s batchctx.Facet) bool {
			return s.Mention == facet.Mention && s.Start == facet.Start && s.End == facet.End
		})
		if facet.Mention == "" || wasSealed {
			continue
		}
		// It matched, so the text under it is "@" and a handle.
		handle := syntax.Handle(asked.Text[facet.Start+1 : facet.End])
		did, err := f.Resolve(ctx, handle)
		if err != nil {
			return Unavailable(err)
		}
		if did.String() != facet.Mention {
			return Refuse(b.ID, RuleSeal, fmt.Sprintf("%s: %s mentions %s, who is not @%s; correct or drop the facet", asked, richtext.Name(facet), facet.Mention, handle), asked.Index)
		}
	}
	return nil
}

// KnownBot returns the ledger's latest verdict on an account, named by its DID or
// its handle. If there is none, it says whether the account labels itself a bot.
func (e *Engine) KnownBot(ctx context.Context, self syntax.DID, account string) (v batchctx.Verdict, err error) {
	f := e.Finder()
	did, err := compose.Account(ctx, f, account)
	if err != nil {
		return v, inputError("", ruleItem, err)
	}
	isRecorded := false
	err = e.Ledger.View(ctx, func(tx *ledger.Tx) (err error) {
		v, isRecorded, err = tx.VerdictOn(self, did)
		return err
	})
	if err == nil && !isRecorded {
		v.Bot, err = f.LabelsItselfBot(ctx, did)
	}
	return v, Unavailable(err)
}

// A batch can be sealed while a post that it points at is too new for the AppView.
// Its draft then has the post's URI and no CID, and is completed when it is sent.

// awaitsOnlyIndex reports whether all that keeps checks from passing is something
// that the AppView has yet to show.
func awaitsOnlyIndex(checks []batchctx.Result) bool {
	return !slices.ContainsFunc(checks, func(r batchctx.Result) bool {
		return !r.Observed && slices.ContainsFunc(r.Undecided, func(u batchctx.Undecided) bool { return !errors.Is(u, batchctx.ErrNotYet) })
	})
}

// withCIDs returns b with the drafts of items completed, as far as their posts can be
// seen by now. It is for the guards to say what comes of the rest.
func withCIDs(ctx context.Context, f *lookup.Finder, b *ledger.Batch, items []int) (*ledger.Batch, error) {
	targets := make([][]lookup.Target, len(items))
	for n, i := range items {
		if it := &b.Items[i]; !it.MayBeStored() && !it.Whole {
			for _, uri := range it.Incomplete(b.Account) {
				targets[n] = append(targets[n], lookup.Target{URI: uri, Fresh: it.Collection == operation.Reposts})
			}
		}
	}
	f.Fetch(ctx, slices.Concat(targets...))
	b = b.Clone()
	for n, i := range items {
		for _, target := range targets[n] {
			if post, err := f.Record(ctx, target); err != nil {
				return nil, Unavailable(err)
			} else if post != nil {
				b.Items[i].Op = b.Items[i].CompletedBy(post)
			}
		}
	}
	return b, nil
}

// checkCIDs stops a write whose post came into view after the write was made. The
// guards would pass it, and it lacks that post's CID.
func checkCIDs(w batchctx.Write, found lookup.Findings) error {
	for _, ref := range []batchctx.Ref{w.Parent, w.Quote, w.Subject} {
		if post, _ := found.Post(ref.URI); post != nil && ref.CID == "" && !w.Whole {
			return Unavailable(fmt.Errorf("%s has only just appeared; resume the batch", ref.URI))
		}
	}
	return nil
}
