package policy

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// AskAhead asks what the default guards ask of the ledger about any write, and about
// each of ops. See [ledger.Options].
func (p *Policy) AskAhead(tx *ledger.Tx, account syntax.DID, ops []operation.Op) {
	_, _ = tx.AnyOptOuts()
	_, _ = tx.BatchThatCheckedLabel(account)
	_, _ = tx.HasClaims(account)
	for range tx.RecentActivity(account, nil) {
		break
	}
	for _, op := range ops {
		if content := op.ContentKey(account); content != "" {
			_, _ = tx.DraftsByContent(account, content)
			_, _ = tx.ClaimsByContent(account, content, tx.Now)
		}
	}
}
