// Package engine takes a write through its life: seal, match, check, claim,
// attempt and settle. docs/contributing.md explains those words.
//
// It reaches the outside in two ways: it asks the platform through a
// [lookup.Platform], and it sends a write through the Deliver function of a [Call].
//
// Deciding is kept apart from doing. Only the methods of [Engine] wait for the
// network, the disk or time. Everything else is a function from the ledger's
// state and what has been found out so far, to the entries to append and the next
// step to take. The loop that joins the two is in write.go.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/internal/secret"
)

// Settings are what a client's options chose.
type Settings struct {
	Policy        *policy.Policy
	Choice        policy.Choice // what made Policy of the default
	Live          *policy.Live  // if set, it tightens a batch's recorded policy
	Hourly, Daily int           // write points
	// SealedPolicy makes a batch's recorded policy the base for Choice.
	SealedPolicy bool
	// Remote is set if the agent is in another process. guardedxrpc.RemoteAgent
	// says what that changes.
	Remote  bool
	Retries int
	// Backoff returns the wait before retry n, counting from 0.
	Backoff func(n int) time.Duration
	Log     *slog.Logger
}

// An Engine serves one call of a guarded client. It is cheap to make: all that
// outlasts the call is in the ledger and the cache.
type Engine struct {
	Settings  // the call's own copy, whose Policy it may replace
	Ledger    *ledger.Store
	Platform  lookup.Platform // the zero Platform makes every check offline
	Cache     *lookup.Cache
	KeptRules *sync.Map // the IDs of the house rules that this client has given the ledger
	// Credentials, if set, returns the client's tokens and password.
	Credentials func(context.Context) []string

	finder *lookup.Finder // with what this call has asked so far
}

// Finder returns a way to make lookups that has asked nothing yet.
func (e *Engine) Finder() *lookup.Finder { return lookup.New(e.Platform, e.Cache, e.Ledger.Now()) }

// locked runs fn with the ledger locked, and returns fn's error once what it
// appended is durable. So a refusal is recorded just as a pass is. If the ledger
// failed to answer fn, that is the error, as [ErrUnavailable].
func (e *Engine) locked(ctx context.Context, fn func(*ledger.Tx) error) error {
	return e.lockedWith(ctx, ledger.Options{}, fn)
}

func (e *Engine) lockedWith(ctx context.Context, o ledger.Options, fn func(*ledger.Tx) error) error {
	var failure error
	err := e.Ledger.UpdateWith(ctx, o, func(tx *ledger.Tx) error {
		failure = fn(tx)
		return nil
	})
	return cmp.Or(Unavailable(err), failure)
}

// policyFor returns the policy to judge b by. missingGuard says that nothing of b
// may be sent from here, because its seal names a guard in Go that this client
// does not have.
func (e *Engine) policyFor(ctx context.Context, b *ledger.Batch, sealed bool) (p *policy.Policy, missingGuard, err error) {
	if len(b.Policy) == 0 {
		return e.Policy, nil, nil // The client's own is the default, refined.
	}
	recorded, lacks, err := policy.Restore(b.Policy, e.Policy)
	if err != nil {
		return e.Policy, nil, Unavailable(err)
	}
	if lacks = recorded.Refusing(lacks); lacks != nil {
		missingGuard = Unavailable(fmt.Errorf("batch %s was sealed under %q, which is Go code that this program lacks; the agent that sealed it can send it", b.ID, lacks))
	}
	if !sealed && !e.SealedPolicy {
		return e.Policy, missingGuard, nil
	}
	e.Live.Tighten(recorded)
	p, err = e.Choice.Refine(recorded)
	if err == nil {
		err = p.LoadHouseRules(func(id string) (jsontext.Value, error) {
			record, err := e.Ledger.Note(ctx, policy.RulesNote+id)
			return jsontext.Value(record), err
		})
	}
	return p, missingGuard, Unavailable(err)
}

// keepRules gives the ledger the policy's house rules, which a seal names only by their
// hash. A client does so once for each set.
func (e *Engine) keepRules(ctx context.Context) error {
	id, record := e.Policy.HouseRulesRecord()
	if _, isKept := e.KeptRules.Load(id); id == "" || isKept {
		return nil
	}
	if err := e.Ledger.SetNote(ctx, policy.RulesNote+id, string(record)); err != nil {
		return Unavailable(err)
	}
	e.KeptRules.Store(id, true)
	return nil
}

// blanker tells the policy the call's credentials, and returns what blanks them.
// Drafts are blanked before anything else reads them, so no entry, error or log
// line can hold a secret. The secret guard then refuses the marker that is left.
func (e *Engine) blanker(ctx context.Context) *secret.Finder {
	credentials := []string{e.Platform.Token()}
	if e.Credentials != nil {
		credentials = append(credentials, e.Credentials(ctx)...)
	}
	e.Policy = e.Policy.Knowing(credentials...)
	return e.Policy.Blanker(e.Ledger.Now())
}

// blankItems returns copies, since items are shared with the caller.
func blankItems(f *secret.Finder, items []batchctx.Item) []batchctx.Item {
	blanked := make([]batchctx.Item, len(items))
	for i, item := range items {
		s := draft.Item(item).Spec()
		s.Text, s.RKey, s.AllowBot, s.Record = f.Blank(s.Text), f.Blank(s.RKey), f.Blank(s.AllowBot), f.BlankJSON(s.Record)
		s.Ask, s.Target, s.Collection, s.Embed.Quote = f.Blank(s.Ask), f.Blank(s.Target), f.Blank(s.Collection), f.Blank(s.Embed.Quote)
		s.Langs, s.Replies, s.Labels = f.BlankEach(s.Langs), f.BlankEach(s.Replies), f.BlankLabels(s.Labels)
		s.Embed.Images = slices.Clone(s.Embed.Images)
		for n, image := range s.Embed.Images {
			s.Embed.Images[n].Alt = f.Blank(image.Alt)
		}
		if c := s.Embed.Card; c != nil {
			s.Embed.Card = &draft.Card{URI: f.Blank(c.URI), Title: f.Blank(c.Title), Description: f.Blank(c.Description)}
		}
		blanked[i] = batchctx.Item(draft.NewItem(s))
	}
	return blanked
}
