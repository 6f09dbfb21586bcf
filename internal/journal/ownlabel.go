package journal

import "github.com/bluesky-social/indigo/atproto/syntax"

// labelLint is the name under which guards.BotLabel's results are recorded.
const labelLint = "bot label"

func (x *index) noteLabelCheck(e *Entry) {
	for _, r := range e.Checks {
		if r.Guard != labelLint || len(r.Measured) == 0 || e.Account == "" {
			continue
		}
		k := hashed(e.Account.String())
		if _, ok := labelChecks.get(x, k); !ok {
			labelChecks.put(x, k, e.Batch)
		}
	}
}

// LabelCheckedIn returns the first batch in which the account's own bot label was
// judged, or "" if there is none.
func (tx *Tx) LabelCheckedIn(account syntax.DID) (batchID string) {
	batchID, _ = labelChecks.get(tx.index, hashed(account.String()))
	return batchID
}

// HasWritten reports whether the ledger holds any attempt by the account.
func (tx *Tx) HasWritten(account syntax.DID) bool {
	for range attempts.descend(tx.index, under(hashed(account.String()))) {
		return true
	}
	return false
}
