package ledger

import (
	"slices"
	"time"
)

// deletesSince joins each write d that deletes a record to its claim, dc, which was
// tried at or after $1.
const deletesSince = `FROM guard_writes d
	JOIN guard_claims dc ON dc.seq = d.claim AND d.action = 'delete' AND dc.tried >= $1`

// DeletedItems returns, for each sent item that was sealed at or after since and
// whose record was deleted later, the time of its seal.
func (tx *Tx) DeletedItems(since time.Time) (sealed []time.Time, err error) {
	rows, err := tx.query(`SELECT DISTINCT seal.at, w.claim, w.n FROM (
			SELECT d.uri, d.claim AS seq `+deletesSince+` WHERE dc.state = 'sent'
			UNION ALL SELECT r.uri, r.seq FROM guard_outside o JOIN guard_records r ON r.seq = o.seq WHERE o.written >= $1 AND r.cid = ''
		) AS d
		JOIN guard_writes w ON w.uri = d.uri AND w.uri > '' AND w.claim < d.seq AND w.action <> 'delete'
		JOIN guard_claims c ON c.seq = w.claim
		JOIN guard_entries e ON e.seq = c.seq
		JOIN guard_entries seal ON seal.batch = e.batch
		WHERE c.state = 'sent' AND seal.type = 'seal'`, since)
	for _, r := range rows {
		if !r.time(0).Before(since) {
			sealed = append(sealed, r.time(0))
		}
	}
	return sealed, err
}

// UndoBatches returns the batches of the undos that were tried at or after since.
func (tx *Tx) UndoBatches(since time.Time) ([]*Batch, error) {
	batches, err := tx.batchesWithIDs(`SELECT e.batch `+deletesSince+` JOIN guard_entries e ON e.claim = dc.id AND e.claim > ''`, since)
	return slices.DeleteFunc(batches, func(b *Batch) bool { return !b.Undo }), err
}
