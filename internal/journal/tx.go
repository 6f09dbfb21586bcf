package journal

import "time"

// A Tx is a view of the locked ledger. The pointers that it returns are valid
// only while the lock is held, and it does not see its own appends. Two calls
// may return different pointers to one batch or claim, so compare their IDs.
//
// If the ledger cannot be read its methods find nothing, and the call that made
// the Tx fails without appending.
type Tx struct {
	Now time.Time

	index   *index
	entries []Entry
}

// Append adds e, stamped with tx.Now, to what the transaction will write.
func (tx *Tx) Append(e Entry) {
	e.At = tx.Now
	tx.entries = append(tx.entries, e)
}

// around returns the keys under prefix whose next part is a time in the last
// window. A writer's clock may be ahead of this one, so the next window counts
// too. What is dated later than that was dated by a clock that is simply wrong.
func (tx *Tx) around(prefix key, window time.Duration) span {
	return under(prefix).after(moment(tx.Now.Add(-window))).before(moment(tx.Now.Add(window)))
}
