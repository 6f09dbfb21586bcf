package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// derivedTables are those that follow from the entries.
var derivedTables = []string{
	"guard_batches", "guard_items", "guard_claims", "guard_writes", "guard_replies", "guard_contacts", "guard_points",
	"guard_skips", "guard_verdicts", "guard_opt_outs", "guard_pauses", "guard_label_checks", "guard_item_counts", "guard_refusal_counts",
	"guard_records", "guard_outside", "guard_words",
}

// Tables returns the name of every table that [Schema] creates.
func Tables() []string {
	return append([]string{"guard_entries", "guard_ledger", "guard_notes", "guard_blobs", "guard_chunks", "guard_nodes"}, derivedTables...)
}

// A derivation queues the changes that some new entries make to the derived tables.
// What several entries change, such as an item's row, is written once, by finish.
type derivation struct {
	tx *Tx

	batches    map[string]*Batch // with the new entries folded in
	claims     map[string]*Claim
	itemCounts map[dayState]int
}

type dayState struct {
	day   time.Time
	state State
}

func newDerivation(tx *Tx) *derivation {
	return &derivation{tx, map[string]*Batch{}, map[string]*Claim{}, map[dayState]int{}}
}

// writeAppended queues the appended entries and all that follows from them.
func (tx *Tx) writeAppended() error {
	d, seq := newDerivation(tx), tx.head.lastSeq
	for _, e := range tx.appended {
		e.seq = cmp.Or(e.seq, seq+1)
		seq = max(seq, e.seq)
		if e.body == "" {
			body, err := e.Encode()
			if err != nil {
				return fmt.Errorf("recording a %s entry: %w", e.Type, err)
			}
			e.body = string(body)
		}
		tx.queue(`INSERT INTO guard_entries VALUES ($1, $2, $3, $4, $5, $6, $7)`, e.seq, e.At, e.Type, e.Batch, e.Claim, e.checksum(), e.body)
		if err := d.add(e); err != nil {
			return err
		}
	}
	d.finish()
	return nil
}

func (d *derivation) add(e *Entry) error {
	if err := d.addToBatch(e); err != nil {
		return err
	}
	tx := d.tx
	tx.countRefusals(e, 1)
	if e.ChecksOwnLabel() {
		tx.queue(`INSERT INTO guard_label_checks VALUES ($1, $2) ON CONFLICT (account) DO NOTHING`, e.Account, cmp.Or(e.Batch, "archived"))
	}
	switch e.Type {
	case TypeClaim:
		c := NewClaim(e)
		d.claims[c.ID] = c
		tx.insertWrites(c, d.batches[c.Batch])
		tx.spend(c, c.points())
	case TypeRetry, TypeJoin, TypeOutcome:
		return d.addToClaim(e)
	case TypePause, TypeUnpause: // A second pause replaces the first.
		tx.queue(`UPDATE guard_pauses SET ended = $1 WHERE ended = 0 AND account = $2`, e.At, e.Account)
		if e.Type == TypePause {
			tx.queue(`INSERT INTO guard_pauses VALUES ($1, $2, $3, 0)`, e.seq, e.Account, e.At)
		}
	case TypeBot:
		tx.queue(`INSERT INTO guard_verdicts VALUES ($1, $2, $3, 1)
			ON CONFLICT (did, account) DO UPDATE SET seq = $3, marks = guard_verdicts.marks + 1`, e.DID, e.Account, e.seq)
	case TypeClear:
		tx.queue(`DELETE FROM guard_verdicts WHERE did = $1`, e.DID)
		tx.queue(`INSERT INTO guard_verdicts VALUES ($1, '', $2, 0)`, e.DID, e.seq)
	case TypeOptOut:
		tx.queue(`INSERT INTO guard_opt_outs VALUES ($1, $2) ON CONFLICT (did) DO UPDATE SET seq = $2`, e.DID, e.seq)
	case TypeOptIn:
		tx.queue(`DELETE FROM guard_opt_outs WHERE did = $1`, e.DID)
	case TypeSkip, TypeLeave:
		tx.insertSkip(e, e.Target)
	case TypeOutside:
		w := e.Writes[0]
		tx.queue(`INSERT INTO guard_outside VALUES ($1, $2, $3, $4)`, e.seq, e.Account, e.Written, e.Alarm)
		tx.insertWords(e.seq, 0, w.Op, w.Read(e.Account))
		tx.setRecords(e)
		tx.setReply(e.Account, w.URI(e.Account).String(), w.Parent, "")
	case TypeKept:
		tx.setRecords(e)
		for _, did := range e.Contacts {
			tx.addContact(e.Account, did)
		}
		for uri, parent := range e.Replies {
			tx.setReply(e.Account, uri, parent, "")
		}
		for target := range e.Skipped {
			tx.insertSkip(e, target)
		}
	}
	return nil
}

func (d *derivation) addToBatch(e *Entry) (err error) {
	b := d.batches[e.Batch]
	if b == nil && e.Type == TypeSeal {
		b = NewBatch(e)
		fingerprint, refusedSize := "", 0
		if b.Items[0].refused {
			fingerprint, refusedSize = b.fingerprint(), len(e.body)
		}
		d.tx.queue(`INSERT INTO guard_batches VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`, b.seq, b.ID, b.Account, b.Sealed, b.Undo, b.Auto, fingerprint, refusedSize)
		d.batches[b.ID] = b
		return nil
	}
	if b == nil {
		if b, err = d.tx.FindBatch(e.Batch); b == nil { // It has none, or its seal was lost to damage.
			return err
		}
		d.batches[b.ID] = b
	}
	b.Apply(e)
	return nil
}

// An itemRow is the part of a row of guard_items that later entries can change.
type itemRow struct {
	state                           State
	expires, began, due, blobsUntil time.Time
	approved, held, waits, dropped  bool
	ownerRejected                   bool
}

// itemRows judges states before anything has expired, and without pauses, so that
// the rows depend on no clock and on no other batch.
func (b *Batch) itemRows() []itemRow {
	b = new(*b)
	b.pauses = nil
	rows, waiting := make([]itemRow, len(b.Items)), b.Waiting(time.Time{})
	for i := range b.Items {
		r := &rows[i]
		r.state, r.expires, r.approved = b.State(i, time.Time{}), b.sendableUntil(i, time.Time{}), b.GoesUnasked(i)
		r.held, r.waits, r.dropped = b.WasHeld(i), slices.Contains(waiting, i), r.state == Refused && b.isDropped(i)
		r.ownerRejected = b.Items[i].ownerRejected()
		if r.state == Ready {
			r.began = b.began
		}
		if r.waits {
			r.due = b.Due(i)
		}
		if len(b.Items[i].Blobs) > 0 {
			r.blobsUntil = b.needsBlobsUntil(i)
		}
	}
	return rows
}

// writeItems writes the rows of b that differ from those of old, which may be nil.
func (d *derivation) writeItems(b, old *Batch) {
	var before []itemRow
	if old != nil && old.seq == b.seq {
		before = old.itemRows()
		d.countItems(old, -1)
	}
	d.countItems(b, 1)
	for i, r := range b.itemRows() {
		if i < len(before) && r == before[i] {
			continue
		}
		it := &b.Items[i]
		var w batchctx.Write // Reading a record is slow, and most changes need nothing of it.
		if i >= len(before) || r.waits {
			w = it.Read(b.Account)
		}
		if i >= len(before) {
			d.tx.insertWords(b.seq, i, it.Op, w)
		}
		var key, content string
		var uri, parent, changes syntax.ATURI
		if r.held {
			uri = it.createdURI(b.Account)
		}
		if r.waits || r.ownerRejected {
			key, content = it.Key, it.ContentKey(b.Account)
		}
		if r.waits {
			parent, changes = w.Parent.URI, it.ChangedURI(b.Account)
		}
		d.tx.queue(`INSERT INTO guard_items VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20)
			ON CONFLICT (seal, item) DO UPDATE SET state = $7, expires = $8, approved = $9, began = $10, dropped = $11, blobs_until = $12,
				uri = $13, waits = $14, key = $15, content = $16, parent = $17, changes = $18, top_level = $19, due = $20`,
			b.seq, i, b.ID, b.Account, TargetOf(w, b.Account), strings.Join(it.Blobs, " "), r.state, r.expires, r.approved, r.began, r.dropped, r.blobsUntil,
			uri, r.waits, key, content, parent, changes, r.waits && it.IsTopLevelPost(), r.due)
	}
}

func (d *derivation) countItems(b *Batch, change int) {
	for _, i := range b.Counted() {
		d.itemCounts[dayState{b.Sealed.UTC().Truncate(day), b.State(i, time.Time{})}] += change
	}
}

// countRefusals counts e once for each guard that has a part in its refusal.
func (tx *Tx) countRefusals(e *Entry, change int) {
	if e.Type != TypeSeal && e.Type != TypeRefusal {
		return
	}
	counted := map[string]bool{}
	for _, v := range Violations(e.Checks) {
		if !counted[v.Guard] {
			tx.queue(`INSERT INTO guard_refusal_counts VALUES ($1, $2) ON CONFLICT (guard) DO UPDATE SET n = guard_refusal_counts.n + $2`, v.Guard, change)
		}
		counted[v.Guard] = true
	}
}

func (d *derivation) addToClaim(e *Entry) (err error) {
	c := d.claims[e.Claim]
	if c == nil {
		if c, err = d.tx.ClaimByID(e.Claim); c == nil {
			return err
		}
		d.claims[c.ID] = c
	}
	wasSent := c.State == Sent
	if !c.apply(e) {
		return nil
	}
	// Every attempt is charged, since the PDS charges most of those that it
	// rejects. An outcome may give the points back.
	if e.Type == TypeRetry {
		d.tx.spend(c, c.points())
	}
	if e.Uncharged {
		d.tx.spend(c, -c.points())
	}
	if c.State != Sent || wasSent {
		return nil
	}
	d.tx.setRecords(e)
	for n, w := range c.Writes {
		for _, did := range w.To {
			d.tx.addContact(c.Account, did)
		}
		switch result := e.Results[n]; {
		case result.ID != "":
			d.tx.queue(`UPDATE guard_writes SET message = $3 WHERE claim = $1 AND n = $2`, c.seq, n, result.ID)
		case w.Collection == operation.Posts && (w.Parent != "" || w.Action != operation.Create):
			d.tx.setReply(c.Account, result.URI, w.Parent, c.ID)
		}
	}
	return nil
}

// insertWrites adds the writes of c, whose batch is b, or nil if that was lost to damage.
func (tx *Tx) insertWrites(c *Claim, b *Batch) {
	for n, w := range c.Writes {
		var content string
		var mentions []syntax.DID
		if operation.HasText(w.Kind) && !w.Erased {
			read := w.Read(c.Account)
			content, mentions = operation.ContentKey(read), richtext.Mentioned(read, c.Account)
		}
		isGate := b != nil && 0 <= w.Item && w.Item < len(b.Items) && b.IsGate(w.Item)
		tx.queue(`INSERT INTO guard_writes VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, '', $12)`,
			c.seq, n, w.Action, w.Kind, w.Key, content, w.URI(c.Account), w.Parent, w.Addressed, joinDIDs(w.To), joinDIDs(mentions), isGate)
	}
}

// setReply notes what the record at uri answers. With no parent it is gone, or no reply.
func (tx *Tx) setReply(account syntax.DID, uri, parent, claim string) {
	if parent == "" {
		tx.queue(`DELETE FROM guard_replies WHERE uri = $1`, uri)
		return
	}
	tx.queue(`INSERT INTO guard_replies VALUES ($1, $2, $3, $4) ON CONFLICT (uri) DO UPDATE SET parent = $3, claim = $4`, uri, account, parent, claim)
	tx.addContact(account, syntax.DID(syntax.ATURI(parent).Authority()))
}

func (tx *Tx) addContact(account, did syntax.DID) {
	tx.queue(`INSERT INTO guard_contacts VALUES ($1, $2) ON CONFLICT (account, did) DO NOTHING`, account, did)
}

func (tx *Tx) insertSkip(e *Entry, target string) {
	tx.queue(`INSERT INTO guard_skips VALUES ($1, $2, $3, $4, $5)`, target, e.seq, e.Account, e.Ask, e.Type == TypeLeave)
}

func (tx *Tx) spend(c *Claim, points int) {
	tx.queue(`INSERT INTO guard_points VALUES ($1, $2, $3, $4) ON CONFLICT (account, minute) DO UPDATE
		SET points = guard_points.points + $3, latest = CASE WHEN guard_points.latest > $4 THEN guard_points.latest ELSE $4 END`,
		c.Account, minuteOf(c.Tried), points, c.Tried.UnixNano())
}

// records returns the CID, or "" after a delete, that e says is at each address.
func (e *Entry) records() map[string]string {
	records := map[string]string{}
	switch e.Type {
	case TypeKept:
		return e.Records
	case TypeOutside:
		records[e.Writes[0].URI(e.Account).String()] = e.Writes[0].CID
	case TypeOutcome:
		for _, r := range e.Results {
			records[r.URI] = r.CID
		}
		delete(records, "") // A message has no address.
	}
	return records
}

func (tx *Tx) setRecords(e *Entry) {
	for uri, cid := range e.records() {
		account, _, _ := strings.Cut(strings.TrimPrefix(uri, "at://"), "/")
		isOutside := e.Type == TypeOutside
		tx.queue(`INSERT INTO guard_records VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (uri) DO UPDATE SET cid = $3, seq = $4, outside = $5, own = $6`,
			uri, account, cid, e.seq, isOutside, e.Own || !isOutside && cid != "")
	}
}

func (d *derivation) finish() {
	// Rows go in the order of their keys, which keeps an import's pages full.
	for _, b := range slices.SortedFunc(maps.Values(d.batches), func(a, b *Batch) int { return cmp.Compare(a.seq, b.seq) }) {
		d.writeItems(b, d.tx.batches[b.ID])
	}
	for _, c := range slices.SortedFunc(maps.Values(d.claims), func(a, b *Claim) int { return cmp.Compare(a.seq, b.seq) }) {
		d.writeClaim(c, d.tx.claims[c.ID])
	}
	for k, n := range d.itemCounts {
		if n != 0 {
			d.tx.queue(`INSERT INTO guard_item_counts VALUES ($1, $2, $3) ON CONFLICT (day, state) DO UPDATE SET n = guard_item_counts.n + $3`, k.day, k.state, n)
		}
	}
}

// writeClaim writes the row of c, which was old before, or nil.
func (d *derivation) writeClaim(c, old *Claim) {
	switch {
	case old == nil || old.seq != c.seq:
		addressed := slices.ContainsFunc(c.Writes, func(w Write) bool { return w.Addressed })
		topLevel := slices.ContainsFunc(c.Writes, func(w Write) bool { return w.IsNewPost() && w.Parent == "" })
		d.tx.queue(`INSERT INTO guard_claims VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`, c.seq, c.ID, c.Batch, c.Account, c.State, c.Tried, addressed, topLevel)
		if b := d.batches[c.Batch]; b != nil {
			d.tx.addRecipients(b, c)
		}
	case old.Attempts == c.Attempts: // Leaving tried alone spares its indexes.
		d.tx.queue(`UPDATE guard_claims SET state = $2 WHERE seq = $1`, c.seq, c.State)
	default:
		d.tx.queue(`UPDATE guard_claims SET state = $2, tried = $3 WHERE seq = $1`, c.seq, c.State, c.Tried)
	}
}
