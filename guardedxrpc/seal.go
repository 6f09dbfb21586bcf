package guardedxrpc

import (
	"context"
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// Seal runs every guard over up to 200 items and records them as a batch. Under
// [batchctx.NewContext] of that batch, c may then send each item once. c is a
// guarded *Client, *xrpc.Client or *atclient.APIClient.
//
// A request matches an item if it is the same in account, kind, text and
// target. It may add createdAt, an rkey, langs, the reply root, and facets that
// only mark up what the text says. Seal anything more with [batchctx.Record].
//
// If the guards refuse, Seal returns the batch, for its receipt, and a
// [*RefusedError] with every violation. After any other error, such as a
// malformed item, nothing is recorded and the batch is nil.
func Seal(ctx context.Context, c lexutil.LexClient, items ...batchctx.Item) (*batchctx.Batch, error) {
	s, err := login(ctx, c)
	if err != nil {
		return nil, err
	}
	return s.seal(ctx, items)
}

func (s *session) seal(ctx context.Context, items []batchctx.Item) (batch *batchctx.Batch, err error) {
	var verdict error
	err = s.guard.judge(ctx, s.ledger, s.finder(), s.account, items, func(tx *journal.Tx, seal *journal.Entry, missing error) {
		if verdict = verdictOn(seal.Batch, seal.Checks, missing); verdict == nil || len(journal.Violations(seal.Checks)) > 0 {
			tx.Append(*seal)
			batch = (*batchctx.Batch)(draft.NewBatch(seal.Batch))
		}
	})
	if err != nil {
		return nil, err
	}
	return batch, verdict
}

// judge makes a seal entry of items, runs the guards over it, and hands it to
// then with the ledger still locked. missing is a lookup that an item needed
// and did not get.
func (c *config) judge(ctx context.Context, j *journal.Journal, f *lookup.Finder, account syntax.DID, items []batchctx.Item, then func(tx *journal.Tx, seal *journal.Entry, missing error)) error {
	maker := composer{finder: f, ledger: j, account: account}
	drafts, err := maker.compose(ctx, items)
	if err != nil {
		return err
	}
	seal, err := c.newSeal(j, account, drafts)
	if err != nil {
		return err
	}
	b := journal.NewBatch(seal)
	writes := b.Views(b.All())
	found := f.Gather(ctx, account, writes, b.All())
	return decide(ctx, j, func(tx *journal.Tx) error {
		seal.Checks = c.policy.Run(tx, b, writes, b.All(), found)
		then(tx, seal, maker.missing)
		return nil
	})
}

// verdictOn puts a refusal first, since no lookup would lift it.
func verdictOn(batch string, checks []batchctx.Result, missing error) error {
	if violations := journal.Violations(checks); len(violations) > 0 {
		return &RefusedError{Batch: batch, Violations: violations}
	}
	if err := policy.Undecided(checks); err != nil {
		return unavailable(err)
	}
	return unavailable(missing)
}

// newSeal returns the entry that makes drafts a batch, less its checks. It
// fills in each draft's key, and its place in a thread.
func (c *config) newSeal(j *journal.Journal, account syntax.DID, drafts []journal.Draft) (*journal.Entry, error) {
	posts, replies := map[syntax.ATURI]int{}, map[string]int{}
	for i := range drafts {
		d := &drafts[i]
		d.Key = d.Op.Key(account)
		w := d.Read(account)
		if parent, ok := posts[w.Parent.URI]; ok {
			d.Follows = &parent
		}
		if w.Kind == batchctx.KindPost || w.Kind == batchctx.KindReply {
			posts[w.URI] = i
		}
		if w.Kind == batchctx.KindReply && d.Action == operation.Create {
			if first, ok := replies[d.Key]; ok {
				return nil, refuse("", ruleItem, fmt.Sprintf("items %d and %d are the same reply to the same post; drop one", first+1, i+1), first, i)
			}
			replies[d.Key] = i
		}
	}
	return &journal.Entry{
		Type: journal.TypeSeal, Batch: j.NewID(), Account: account, Drafts: drafts,
		TTL: c.expiry.Milliseconds(), Approval: c.approval, Removed: c.policy.Removed(),
	}, nil
}

// planned gives a new post its rkey now, so that its thread can name it. Other
// records get theirs when claimed: the PDS loses a like or a repost that comes
// under an older rkey than an identical one.
func planned(op operation.Op, j *journal.Journal) operation.Op {
	if op.Action == operation.Create && op.Collection == operation.Posts && op.RKey == "" {
		op.RKey = j.NewID()
	}
	return op
}
