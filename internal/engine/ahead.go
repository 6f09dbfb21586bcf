package engine

import "github.com/bskyguard/bskyguard/internal/ledger"

// askAhead asks what a decision about a plain write asks of the ledger, so that a
// remote one can answer it all in one round trip. A question that is missing here is
// still answered, in a round trip of its own.
func (e *Engine) askAhead(tx *ledger.Tx, w *write) {
	account := w.account
	if w.seal == nil {
		_, _ = tx.Batch(w.Batch)
	} else {
		_, _ = tx.BatchOfRequest(w.seal.Auto)
	}
	for _, key := range w.keys {
		_, _ = tx.ClaimsByKey(account, key, tx.Now.Add(-repeatWindow))
	}
	_, _ = tx.PauseInForce(account)
	_, _ = e.fitsAt(tx, account, 0)
	e.Policy.AskAhead(tx, account, w.Request.Ops)
}
