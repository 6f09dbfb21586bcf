package policy

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/secret"
)

// facts joins what the platform said to the locked ledger. It implements
// [batchctx.Facts] and [houserules.Facts].
type facts struct {
	draft.Unimplementable
	Check
	tx      *ledger.Tx
	policy  *Policy
	keys    map[string]bool // of the batch's items
	unasked []lookup.Sent   // what a guard wanted that is not in Since

	texts       []batchctx.Past
	textsWindow *time.Duration // nil until texts has been asked for
}

func (f *facts) Now() time.Time { return f.tx.Now }

func (f *facts) Sealed() time.Time { return f.Batch.Sealed }

// Credentials is for the secret guard, and is no part of [batchctx.Facts].
func (f *facts) Credentials() secret.Credentials { return f.policy.credentials }

// Post also knows the batch's own posts, which a thread answers before they
// are on the platform.
func (f *facts) Post(uri syntax.ATURI) (*batchctx.Fetched, error) {
	i := slices.IndexFunc(f.Writes, func(w batchctx.Write) bool {
		return w.URI == uri && w.Collection == operation.Posts && w.Kind != batchctx.KindDelete
	})
	// A repost is checked against the platform, once there is something there to check.
	if i >= 0 && (!f.Refetched(uri) || !f.Writes[i].Sent && f.Sealing) {
		return asFetched(f.Writes[i])
	}
	post, err := f.Findings.Post(uri)
	if post != nil || err != nil || !f.Sealing || uri.Authority().String() != f.Account().String() {
		return post, err
	}
	// A write that names two drafts joins the batch of only one.
	batches, err := f.tx.BatchesWithAddress(uri)
	if len(batches) == 0 || batches[0].FutureURI(batches[0].ItemAt(uri), f.tx.Now) == "" {
		return nil, err
	}
	return asFetched(batches[0].Views([]int{batches[0].ItemAt(uri)})[0])
}

func asFetched(w batchctx.Write) (*batchctx.Fetched, error) {
	cid, err := operation.Op{Action: operation.Create, Record: []byte(w.Record)}.CID()
	return &batchctx.Fetched{Ref: batchctx.Ref{URI: w.URI, CID: cid}, Text: w.Text, Parent: w.Parent, Root: w.Root, Record: w.Record}, err
}

func (f *facts) Bot(did syntax.DID) (batchctx.Verdict, error) {
	v, ok, err := f.tx.VerdictOn(f.Batch.Account, did)
	if err == nil && !ok {
		v.Bot, err = f.LabelsItselfBot(did)
	}
	return v, err
}

// same picks the earlier writes that the batch's items would only resume or
// repeat. Those are the same writes, and must not count twice.
func (f *facts) same(c *ledger.Claim, w *ledger.Write) bool {
	return c.Batch == f.Batch.ID || f.keys[w.Key] && (c.State == ledger.Unknown || w.Kind == batchctx.KindReply)
}

func (f *facts) Recent() iter.Seq[batchctx.Past] {
	return untilError(f.tx.RecentWrites(f.Account(), f.same))
}

func (f *facts) Activity() iter.Seq[batchctx.Past] {
	return untilError(f.tx.RecentActivity(f.Account(), f.same))
}

// untilError hides a failed read from a guard. Run returns it.
func untilError(writes iter.Seq2[batchctx.Past, error]) iter.Seq[batchctx.Past] {
	return func(yield func(batchctx.Past) bool) {
		for p, err := range writes {
			if err != nil || !yield(p) {
				return
			}
		}
	}
}

// Texts takes a shorter window's texts from those of a longer one.
func (f *facts) Texts(window time.Duration) []batchctx.Past {
	if f.textsWindow == nil || *f.textsWindow < window {
		f.texts, _ = f.tx.ComparableTexts(f.Batch, f.same, window) // Run returns the error.
		f.textsWindow = &window
	}
	isOutside := func(p batchctx.Past) bool { return !p.Waiting && (window <= 0 || !p.At.After(f.tx.Now.Add(-window))) }
	return slices.DeleteFunc(slices.Clone(f.texts), isOutside)
}

func (f *facts) OptOuts(w batchctx.Write) (found []batchctx.OptOut, _ error) {
	reached, err := f.Targets(w)
	bystanders, bystandersErr := f.Bystanders(w, f.Writes)
	reached, err = append(reached, bystanders...), errors.Join(err, bystandersErr)
	if len(reached) == 0 && err == nil {
		return nil, nil
	}
	// With nobody to look for, it is no failure that a message's recipients are unknown.
	if exist, err := f.tx.AnyOptOuts(); !exist {
		return nil, err
	}
	slices.Sort(reached)
	for _, did := range slices.Compact(reached) {
		o, ok, err := f.tx.OptOutOf(did)
		if err != nil {
			return nil, err
		}
		if ok {
			found = append(found, o)
		}
	}
	return found, err
}

func (f *facts) AnsweredTexts(w batchctx.Write) ([]string, error) {
	if w.Kind == batchctx.KindMessage {
		return f.AnsweredMessages(w)
	}
	parent, err := f.Post(w.Parent.URI)
	if parent == nil {
		return nil, cmp.Or(err, fmt.Errorf("%s: %w", w.Parent.URI, batchctx.ErrNotYet))
	}
	return []string{parent.Text}, err
}

func (f *facts) HasWrittenTo(did syntax.DID) (bool, error) {
	return f.tx.HasWrittenTo(f.Batch.Account, did)
}

func (f *facts) Absence(w batchctx.Write, uri syntax.ATURI) batchctx.Absence {
	return f.Explain(uri, f.sawEarlier(w.Index, uri), f.Batch.Sealed)
}

// sawEarlier reports whether the platform has shown the post at uri for an item.
func (f *facts) sawEarlier(item int, uri syntax.ATURI) bool {
	if item < 0 || item >= len(f.Batch.Items) {
		return false
	}
	it := &f.Batch.Items[item]
	sealed := it.Read(f.Batch.Account)
	if !it.Whole {
		// The library has a CID only from the post itself.
		return slices.ContainsFunc([]batchctx.Ref{sealed.Parent, sealed.Quote, sealed.Subject}, func(r batchctx.Ref) bool { return r.URI == uri && r.CID != "" })
	}
	// The agent's own CID may be ahead of the AppView. But neither of these guards
	// passes an item without seeing its target.
	passed := func(g batchctx.Guard) bool {
		return slices.ContainsFunc(it.Checks, func(r batchctx.Result) bool { return r.Guard == g.Name() && slices.Contains(r.Measured, item) })
	}
	return uri == sealed.Parent.URI && passed(guards.WellFormed{}) || uri == sealed.Subject.URI && passed(guards.Repost{})
}

// AskAhead asks what the default guards ask of the ledger about any write, and about
// each of ops. See [ledger.Options].
func (p *Policy) AskAhead(tx *ledger.Tx, account syntax.DID, ops []operation.Op) {
	_, _ = tx.AnyOptOuts()
	_, _ = tx.BatchThatCheckedLabel(account)
	_, _ = tx.HasClaims(account)
	for range tx.RecentActivity(account, nil) { //nolint:errcheck // Like the others, it is only asked.
		break
	}
	for _, op := range ops {
		if content := op.ContentKey(account); content != "" {
			_, _ = tx.DraftsByContent(account, content)
			_, _ = tx.ClaimsByContent(account, content, tx.Now)
		} else {
			_, _ = tx.DraftsByKey(account, op.Key(account))
		}
	}
}
