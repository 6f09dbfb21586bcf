package engine

import (
	"context"
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// ErrTooManyWaiting means that a remote caller's draft was not recorded, because
// the owner has too many to decide already.
var ErrTooManyWaiting = fmt.Errorf("%w: too many drafts wait for the owner", ErrUnavailable)

// A remote is a caller in another process, which the owner's own code does not
// vouch for.
type remote struct{ maxWaiting int }

type remoteKey struct{}

// RemoteCaller marks the calls of an agent behind a gateway. They differ in three
// ways, none of which lets anything more out:
//
//   - The agent can lose an answer after the outcome was recorded. If it sends the
//     very same record again within a day, it gets the recorded result.
//   - Its word that an item may reach a bot makes that item wait for the owner.
//   - It can add no draft beyond maxWaiting that wait for the account's owner.
func RemoteCaller(ctx context.Context, maxWaiting int) context.Context {
	return context.WithValue(ctx, remoteKey{}, &remote{maxWaiting})
}

// remoteOf returns nil for a caller in this process.
func remoteOf(ctx context.Context) *remote {
	r, _ := ctx.Value(remoteKey{}).(*remote)
	return r
}

// askBeforeBots makes a new seal's drafts that excuse a bot wait for the owner,
// along with those that p holds back.
func askBeforeBots(p *policy.Policy, seal *journal.Entry) {
	b := journal.NewBatch(seal)
	needs := func(account syntax.DID, w batchctx.Write) bool {
		return w.AllowBot != "" || p.NeedsApproval(account, w)
	}
	markApproval(needs, seal, b.Views(b.All()), false)
}

// checkRoom returns an error if recording seal would make too many drafts wait.
// A nil remote has no limit.
func (r *remote) checkRoom(tx *journal.Tx, seal *journal.Entry) error {
	if r == nil || !seal.Approval {
		return nil
	}
	waiting, more := 0, len(journal.NewBatch(seal).In(tx.Now, journal.AwaitingApproval))
	for _, b := range tx.Open(journal.AwaitingApproval) {
		if b.Account == seal.Account {
			waiting += len(b.In(tx.Now, journal.AwaitingApproval))
		}
	}
	if waiting+more > r.maxWaiting {
		return fmt.Errorf("%w: there are %d, this would add %d, and the limit is %d; try again once the owner has decided some", ErrTooManyWaiting, waiting, more, r.maxWaiting)
	}
	return nil
}
