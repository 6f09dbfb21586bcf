package guards

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// Reach refuses a reply that a threadgate shuts out, a quote that a postgate
// forbids, and either where the account or the post's author blocks the other.
// The PDS would store such a post, and the AppView would hide it.
//
// Reach abstains where the AppView cannot be asked as the account, as under a
// narrow OAuth scope.
type Reach struct{ _ struct{} }

// Name returns "reach".
func (Reach) Name() string { return "reach" }

// Check implements [batchctx.Guard].
func (Reach) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		reply, quote, err := facts.Barriers(w)
		var found []*batchctx.Violation
		if why, ok := obstacle(reply, "the thread's threadgate does not let the account reply", "the thread's author has limited who can reply"); ok {
			found = append(found, finding(fmt.Sprintf("%s answers %s, and would be hidden: %s; drop it", w, w.Parent.URI, why.model),
				"It answers ", w.Parent.URI, ", and nobody would see it: ", why.owner, "."))
		}
		if why, ok := obstacle(quote, "its postgate forbids quotes", "its author does not allow quotes"); ok {
			found = append(found, finding(fmt.Sprintf("%s quotes %s, which would be hidden: %s; drop the quote", w, w.Quote.URI, why.model),
				"It quotes ", w.Quote.URI, " that readers would not be shown: ", why.owner, "."))
		}
		switch {
		// The caller of a plain indigo call has no batch to resume.
		case found != nil, err != nil && (!w.Whole || !errors.Is(err, batchctx.ErrNotYet)):
			judge(&r, w, err, found...)
		case reply == batchctx.BarrierUnknown || quote == batchctx.BarrierUnknown:
			r.Abstain(w)
		case reply == batchctx.BarrierNone || quote == batchctx.BarrierNone:
			r.Pass(w)
		}
	}
	return r
}

// A reason is one clause, in the model's words and in the owner's.
type reason struct{ model, owner string }

// obstacle puts b into words, if it hides anything.
func obstacle(b batchctx.Barrier, gate, gateForOwner string) (reason, bool) {
	why, ok := map[batchctx.Barrier]reason{
		batchctx.BarrierGate:      {gate, gateForOwner},
		batchctx.BarrierBlockedBy: {"its author blocks the account", "its author has blocked your account"},
		batchctx.BarrierBlocking:  {"the account blocks its author", "your account has blocked its author"},
	}[b]
	return why, ok
}

// KnownBot refuses a write that reaches an account with a bot verdict in the
// ledger, or one that labels itself a bot and has no verdict.
// [batchctx.Item.AllowBot] excuses one item.
type KnownBot struct {
	// Kinds limits the guard to those kinds of write. If nil, it judges all.
	Kinds []batchctx.Kind

	_ struct{}
}

// Name returns "known bot".
func (KnownBot) Name() string { return "known bot" }

// Validate reports a kind of write that reaches nobody.
func (g KnownBot) Validate() error {
	reaching := []batchctx.Kind{
		batchctx.KindPost, batchctx.KindReply, batchctx.KindMessage, batchctx.KindLike, batchctx.KindRepost, batchctx.KindFollow,
	}
	if g.Kinds != nil && len(g.Kinds) == 0 {
		return errors.New("it must name a kind; to judge none, turn the guard off")
	}
	for _, kind := range g.Kinds {
		if !slices.Contains(reaching, kind) {
			return fmt.Errorf("%.40q is not a kind of write that reaches anyone; %s", kind, plain.Suggest(string(kind), reaching))
		}
	}
	return nil
}

// Check implements [batchctx.Guard].
func (g KnownBot) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		if g.Kinds != nil && !slices.Contains(g.Kinds, w.Kind) {
			continue
		}
		targets, err := facts.Targets(w)
		if w.AllowBot != "" && (err != nil || len(targets) > 0) {
			r.Abstain(w)
			r.Note += fmt.Sprintf("%s allowed: %q. ", w, w.AllowBot)
			continue
		}
		var found []*batchctx.Violation
		for _, did := range targets {
			if v, lookupErr := facts.Bot(did); lookupErr != nil {
				err = lookupErr
			} else if v.Bot {
				found = append(found, botFinding(w, did, v))
			}
		}
		if err != nil || len(targets) > 0 {
			judge(&r, w, err, found...)
		}
	}
	return r
}

func botFinding(w batchctx.Write, did syntax.DID, v batchctx.Verdict) *batchctx.Violation {
	why, whyForOwner := "labels itself a bot", "says that it is a bot"
	if v.Count > 0 {
		why = fmt.Sprintf("has %s in the ledger (latest: %q)", plain.Count(v.Count, "bot verdict"), v.Reason)
		whyForOwner = "is on your list of bots"
	}
	return finding(fmt.Sprintf("%s reaches %s, which %s; drop it, or give AllowBot a reason", w, did, why),
		"It would reach ", did, ", which ", whyForOwner, ". To let the agent write to it, allow that account.")
}

// Kinds returns a value for [KnownBot.Kinds].
func Kinds(kinds ...batchctx.Kind) []batchctx.Kind {
	return slices.Compact(slices.Sorted(slices.Values(kinds)))
}

// OptOut refuses a write that reaches someone who asked to be left alone: one that
// speaks to them, notifies them, puts them on a list, or goes into a thread which
// they began. Nothing on an item excuses it.
type OptOut struct{ _ struct{} }

// Name returns "opt-out".
func (OptOut) Name() string { return "opt-out" }

// Check implements [batchctx.Guard].
func (OptOut) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		var found []*batchctx.Violation
		optOuts, err := facts.OptOuts(w)
		for _, o := range optOuts {
			found = append(found, finding(fmt.Sprintf("%s reaches %s, who asked to be left alone (%q); drop it", w, o.DID, o.Reason),
				"It would reach ", o.DID, ", who asked to be left alone. If they have changed their mind, lift their opt-out."))
		}
		if found != nil || err != nil || w.Kind != batchctx.KindDelete && w.Kind != batchctx.KindRecord {
			judge(&r, w, err, found...)
		}
	}
	return r
}

// OptIn refuses a reply to, or a like or repost of, someone else's post that
// neither mentions the account nor answers it. That is what Bluesky asks of
// bots. It is off by default.
type OptIn struct{ _ struct{} }

// Name returns "opt-in".
func (OptIn) Name() string { return "opt-in" }

// Check implements [batchctx.Guard].
func (OptIn) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	account := facts.Account()
	for _, w := range writes {
		target := cmp.Or(w.Subject, w.Parent)
		if target.URI.Collection() != operation.Posts || isBy(target, account) {
			continue
		}
		switch post, err := facts.Post(target.URI); {
		case err != nil:
			r.Fail(w, err)
		case post == nil:
			// A post that is too new to be seen may well hold the invitation.
			gone, err := absent(fmt.Sprintf("%s: %s", w, target.URI), "is for", w, target.URI, facts)
			judge(&r, w, err, gone)
		case invites(post, account):
			r.Pass(w)
		default:
			r.RefuseWith(*finding(fmt.Sprintf("%s is uninvited: %s neither mentions the account nor answers it; drop it", w, target.URI),
				"It is for ", target.URI, " that neither mentions nor answers your account. Bluesky asks bots to wait until they are spoken to."), w)
		}
	}
	return r
}

func invites(post *batchctx.Fetched, account syntax.DID) bool {
	facets := operation.Op{Action: operation.Create, Collection: operation.Posts, Record: []byte(post.Record)}.Read(account).Facets
	return isBy(post.Parent, account) || slices.ContainsFunc(facets, func(f batchctx.Facet) bool { return f.Mention == account.String() })
}
