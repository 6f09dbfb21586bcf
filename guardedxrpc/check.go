package guardedxrpc

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// Check returns what each guard and lint makes of items, with the error that
// [Seal] would return. It records nothing and authorises nothing, so it suits a
// draft that has yet to be paid for with a model call or a review.
func Check(ctx context.Context, c lexutil.LexClient, items ...batchctx.Item) (results []batchctx.Result, err error) {
	f, err := DryRun(ctx, c, items...)
	return f.Results, err
}

// A Forecast is what [Seal] would make of some items.
type Forecast struct {
	Results []batchctx.Result `json:"results"`
	Items   []Prospect        `json:"items"` // with any gates at the end

	_ struct{}
}

// A Prospect is what would become of one item.
type Prospect struct {
	// Index is its place in the batch, from 0. Items that name a waiting draft join
	// that draft's batch, after what it holds.
	Index int           `json:"index"`
	Kind  batchctx.Kind `json:"kind"`
	Text  string        `json:"text,omitempty"`
	Gate  bool          `json:"gate,omitempty"` // it is decided with its post

	// State is Ready if it would go at once, and otherwise Scheduled,
	// AwaitingApproval or Refused.
	State  ledgerfile.State `json:"state"`
	SendAt time.Time        `json:"sendAt,omitzero"`
	// Causes names the house rules and guards whose findings on it lead to State.
	Causes []string `json:"causes,omitempty"`
	// Undecided is set by [DryRun] if a lookup failed, so that Seal would take none of
	// the items now. State then counts what could not be judged as passed.
	Undecided bool `json:"undecided,omitempty"`

	_ struct{}
}

// String says what would happen, as in "would ask (money)".
func (p Prospect) String() string {
	if p.Undecided {
		return "cannot be judged now"
	}
	s := "would send"
	switch p.State {
	case ledgerfile.Refused:
		s = "would refuse"
	case ledgerfile.AwaitingApproval:
		s = "would ask"
	case ledgerfile.Scheduled:
		s = "would delay until " + plain.Time(p.SendAt)
	}
	if p.Causes != nil {
		s += " (" + plain.Line(strings.Join(p.Causes, ", ")) + ")"
	}
	return s
}

// DryRun is [Check], and also says which items would go at once, wait or be scheduled.
func DryRun(ctx context.Context, c lexutil.LexClient, items ...batchctx.Item) (Forecast, error) {
	s, err := login(ctx, c)
	if err != nil {
		return Forecast{}, err
	}
	b, err := s.Check(ctx, s.account, items)
	f := forecastOf(b)
	for i := range f.Items {
		f.Items[i].Undecided = errors.Is(err, ErrUnavailable)
	}
	return f, err
}

// DryRunOffline is [DryRun] with no client and no network, under the guards and the
// ledger in opts. What a guard or a rule could not judge without the platform is in its
// Result's Undecided, and counts as passed.
//
// If account is "", the ledger's history of that account cannot count. A handle
// shows as "did:unresolved:" and the handle.
func DryRunOffline(ctx context.Context, account syntax.DID, items []batchctx.Item, opts ...Option) (Forecast, error) {
	e, err := newConfig(opts).engine(lookup.Platform{})
	if err != nil {
		return Forecast{}, err
	}
	b, err := e.Check(ctx, cmp.Or(account, lookup.Unresolved+"self"), items)
	if b != nil && errors.Is(err, ErrUnavailable) {
		err = nil
	}
	return forecastOf(b), err
}

// forecastOf describes the newest items of a batch that is not recorded. b may be nil.
func forecastOf(b *ledger.Batch) Forecast {
	if b == nil {
		return Forecast{}
	}
	last := b.Items[len(b.Items)-1]
	f, now := Forecast{Results: last.Checks}, last.Added
	for _, w := range b.Views(slices.DeleteFunc(b.All(), func(i int) bool { return !b.Items[i].Added.Equal(now) })) {
		state := b.State(w.Index, now)
		p := Prospect{Index: w.Index, Kind: w.Kind, Text: w.Text, Gate: b.IsGate(w.Index), State: state, Causes: causes(w.Index, state, f.Results)}
		if due := b.Due(w.Index); state != ledger.Refused && due.After(now) {
			p.SendAt = due
		}
		f.Items = append(f.Items, p)
	}
	return f
}

func causes(item int, state ledger.State, results []batchctx.Result) (names []string) {
	then := map[ledger.State]string{ledger.AwaitingApproval: batchctx.ThenAsk, ledger.Scheduled: batchctx.ThenDelay, ledger.Ready: batchctx.ThenSend}[state]
	refuses := func(v batchctx.Violation) bool { return ledger.Names(v, item) }
	decides := func(r batchctx.Ruling) bool { return r.Then == then && ledger.Names(r.Violation, item) }
	for _, r := range results {
		if !r.Observed && (slices.ContainsFunc(r.Violations, refuses) || slices.ContainsFunc(r.Rulings, decides)) {
			names = append(names, strings.TrimPrefix(r.Guard, policy.RulePrefix))
		}
	}
	return names
}

// Rules returns c's policy as sentences for a model's prompt: what waits for the owner,
// each house rule with its advice, and each guard that stops a write. It gives no rule's
// words, pattern or accounts.
func Rules(c lexutil.LexClient) ([]string, error) {
	s, err := openSession(c)
	if err != nil {
		return nil, err
	}
	return s.Policy.Describe(s.Ledger.Now()), nil
}

// KnownBot says what the known-bot guard would make of an account, named by its
// DID or its handle: the ledger's latest verdict or, if there is none, whether
// it labels itself a bot.
func KnownBot(ctx context.Context, c lexutil.LexClient, account string) (v batchctx.Verdict, err error) {
	s, err := openSession(c)
	if err != nil {
		return v, err
	}
	return s.KnownBot(ctx, s.account, account)
}

// Replayed is what a policy would have made of a batch in the ledger. Writes that joined a
// waiting batch, as a reply to its draft does, come later as a Replayed of their own.
type Replayed struct {
	Batch      string            `json:"batch"`
	Account    syntax.DID        `json:"account"`
	Sealed     time.Time         `json:"sealed"`
	Items      int               `json:"items"`      // how many it has
	WasRefused bool              `json:"wasRefused"` // when it was sealed
	Results    []batchctx.Result `json:"results"`
	// Prospects says what the policy would have done with each item, and Were in
	// which state the seal left it. Both are nil for the owner's own edits and undos.
	Prospects []Prospect         `json:"prospects"`
	Were      []ledgerfile.State `json:"were"`

	_ struct{}
}

// Violations returns the violations for which the policy would have refused.
func (r Replayed) Violations() []batchctx.Violation { return ledger.Violations(r.Results) }

// Replay runs the guards in opts over every batch of the ledger in opts, oldest
// first, to show what a policy would refuse or hold before it is adopted. It stops at
// visit's first error and returns that.
//
// Each batch is judged against the ledger as it really stood, whatever the
// policy made of earlier ones. Replay records nothing and uses no network: what
// needs the platform is in a Result's Undecided.
func Replay(ctx context.Context, visit func(Replayed) error, opts ...Option) error {
	return ReplaySince(ctx, time.Time{}, visit, opts...)
}

// ReplaySince is [Replay] for the batches sealed at or after since. The guards
// still see all that came before, so it reads the whole ledger.
func ReplaySince(ctx context.Context, since time.Time, visit func(Replayed) error, opts ...Option) error {
	e, err := newConfig(opts).engine(lookup.Platform{})
	if err != nil {
		return err
	}
	scratch := sqlite.Temporary()
	defer scratch.Close()
	return e.Ledger.Replay(ctx, scratch, since, func(tx *ledger.Tx, entry *ledger.Entry) error {
		was, instead, err := e.CheckAgain(ctx, tx, entry)
		if errors.Is(err, ledger.ErrNoBatch) {
			return nil // What it was added to was lost to damage.
		} else if err != nil {
			return err
		}
		f, first := forecastOf(instead), entry.ItemOf(0)
		r := Replayed{
			Batch: entry.Batch, Account: entry.Account, Sealed: entry.At, Items: len(entry.Drafts),
			WasRefused: was.State(first, entry.At) == ledger.Refused, Results: f.Results,
		}
		if !entry.Undo && entry.Replaces == "" {
			r.Prospects = slices.DeleteFunc(f.Items, func(p Prospect) bool { return p.Index < first })
			for _, p := range r.Prospects {
				r.Were = append(r.Were, was.State(p.Index, entry.At))
			}
		}
		return visit(r)
	})
}
