package journal

import (
	"fmt"
	"slices"

	"github.com/bskyguard/bskyguard/batchctx"
)

// An agent may retry a refused write in a loop. That must not fill the ledger or
// the report, so a refusal that says nothing new is recorded once a day.

// SameRefusal returns a batch of the last day that has the same drafts as b and
// was refused for the same reasons, or nil.
func (tx *Tx) SameRefusal(b *Batch) *Batch {
	id, ok := refusedBatches.get(tx.index, b.fingerprint())
	if !ok {
		return nil
	}
	earlier := tx.index.batch(id)
	if earlier == nil || tx.Now.Sub(earlier.Sealed).Abs() >= day || len(earlier.In(tx.Now, Refused)) < len(earlier.Items) ||
		reasons(earlier.Items[0].Checks) != reasons(b.Items[0].Checks) {
		return nil
	}
	return earlier
}

// Repeats reports whether a refusal entry says the same as the batch's last one.
func (b *Batch) Repeats(refusal *Entry) bool {
	return b.refusal != nil && refusal.At.Sub(b.refusal.At).Abs() < day &&
		slices.Equal(b.refusal.Items, refusal.Items) && reasons(b.refusal.Checks) == reasons(refusal.Checks)
}

// fingerprint is the same for batches that a reader could not tell apart.
func (b *Batch) fingerprint() key {
	parts := make([]string, len(b.Items))
	for i, it := range b.Items {
		// The key of a thread's post names the one before by its rkey, which is
		// new at each seal.
		if parts[i] = it.Key; it.Follows != nil {
			parts[i] = fmt.Sprint(*it.Follows, it.Read(b.Account).Text)
		}
	}
	return hashed(parts...)
}

// reasons leaves out the messages, which a guard may word differently each time.
func reasons(checks []batchctx.Result) (s string) {
	for _, v := range Violations(checks) {
		s += fmt.Sprintln(v.Guard, v.Items, v.Clears.Unix())
	}
	return s
}
