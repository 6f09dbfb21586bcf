package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// derivedTables are those that follow from the entries.
var derivedTables = []string{
	"guard_batches", "guard_items", "guard_attachments", "guard_claims", "guard_writes", "guard_replies", "guard_contacts", "guard_points",
	"guard_targets", "guard_skips", "guard_verdicts", "guard_opt_outs", "guard_pauses", "guard_label_checks", "guard_item_counts", "guard_refusal_counts",
	"guard_records", "guard_outside", "guard_words",
}

// A derivation queues the changes that some new entries make to the derived tables.
// What several entries change, such as an item's row, is written once, by finish.
type derivation struct {
	tx *Tx

	batches    map[string]*Batch // with the new entries folded in
	claims     map[string]*Claim
	points     map[accountMinute]spending
	itemCounts map[dayState]int
}

type accountMinute struct {
	account syntax.DID
	minute  time.Time
}

type dayState struct {
	day   time.Time
	state State
}

func newDerivation(tx *Tx) *derivation {
	return &derivation{tx, map[string]*Batch{}, map[string]*Claim{}, map[accountMinute]spending{}, map[dayState]int{}}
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
	d.addLabelCheck(e)
	d.addSkips(e)
	d.addDraftWords(e)
	d.countRefusals(e, 1)

	tx := d.tx
	switch e.Type {
	case TypeClaim, TypeRetry, TypeJoin, TypeOutcome:
		return d.addToClaim(e)
	case TypePause:
		d.endPause(e) // A second pause replaces the first.
		tx.queue(`INSERT INTO guard_pauses VALUES ($1, $2, $3, 0)`, e.seq, e.Account, e.At)
	case TypeUnpause:
		d.endPause(e)
	case TypeBot:
		tx.queue(`INSERT INTO guard_verdicts VALUES ($1, $2, 1) ON CONFLICT (did) DO UPDATE SET seq = $2, marks = guard_verdicts.marks + 1`, e.DID, e.seq)
	case TypeClear:
		tx.queue(`INSERT INTO guard_verdicts VALUES ($1, $2, 0) ON CONFLICT (did) DO UPDATE SET seq = $2, marks = 0`, e.DID, e.seq)
	case TypeOptOut:
		tx.queue(`INSERT INTO guard_opt_outs VALUES ($1, $2) ON CONFLICT (did) DO UPDATE SET seq = $2`, e.DID, e.seq)
	case TypeOptIn:
		tx.queue(`DELETE FROM guard_opt_outs WHERE did = $1`, e.DID)
	case TypeOutside:
		d.addOutside(e)
	case TypeKept:
		for _, did := range e.Contacts {
			d.addContact(e.Account, did)
		}
		d.addSentRecords(e)
		for uri, parent := range e.Replies {
			d.addReply(e.Account, uri, parent, "")
			d.addContact(e.Account, syntax.DID(syntax.ATURI(parent).Authority()))
		}
	}
	return nil
}

func (d *derivation) endPause(e *Entry) {
	d.tx.queue(`UPDATE guard_pauses SET ended = $1 WHERE ended = 0 AND account = $2`, e.At, e.Account)
}

func (d *derivation) addToBatch(e *Entry) error {
	switch b := d.batches[e.Batch]; {
	case e.Batch == "":
	case b != nil:
		b.Apply(e)
	case e.Type == TypeSeal:
		d.batches[e.Batch] = NewBatch(e)
		d.insertBatch(e)
	default:
		b, err := d.tx.FindBatch(e.Batch)
		if b == nil { // Its seal may have been lost to damage.
			return err
		}
		b.Apply(e)
		d.batches[e.Batch] = b
	}
	return nil
}

func (d *derivation) insertBatch(seal *Entry) {
	fingerprint, refusedSize := "", 0
	if len(Violations(seal.Checks)) > 0 {
		fingerprint, refusedSize = NewBatch(seal).fingerprint(), len(seal.body)
	}
	d.tx.queue(`INSERT INTO guard_batches VALUES ($1, $2, $3, $4, $5, $6, $7)`, seal.seq, seal.Batch, seal.Account, seal.At, seal.Auto, fingerprint, refusedSize)
}

// An itemRow is what guard_items and guard_attachments hold of an item.
type itemRow struct {
	state                           State
	expires, began, due, blobsUntil time.Time
	approved, waits, topLevel       bool
	key, content, parent, uri       string
}

// itemRows judges states before anything has expired, and without pauses, so that
// the rows depend on no clock and on no other batch.
func (b *Batch) itemRows() []itemRow {
	b = b.Clone()
	b.pauses = nil
	rows, waiting := make([]itemRow, len(b.Items)), b.Waiting(time.Time{})
	for i := range b.Items {
		it, r := &b.Items[i], &rows[i]
		r.state, r.expires, r.approved = b.State(i, time.Time{}), b.sendableUntil(i, time.Time{}), b.GoesUnasked(i)
		if b.WasHeld(i) {
			r.uri = it.createdURI(b.Account).String()
		}
		if r.state == Ready {
			r.began = b.began
		}
		if len(it.Blobs) > 0 {
			r.blobsUntil = b.needsBlobsUntil(i)
		}
		if r.waits = slices.Contains(waiting, i); r.waits {
			r.key, r.content, r.topLevel = it.Key, it.ContentKey(b.Account), it.IsTopLevelPost()
			r.parent, r.due = it.Read(b.Account).Parent.URI.String(), b.Due(i)
		}
	}
	return rows
}

// writeItems writes the rows of b that differ from those of old, which may be nil.
func (d *derivation) writeItems(b, old *Batch) {
	var before []itemRow
	if old != nil {
		before = old.itemRows()
		d.countItems(old, -1)
	}
	d.countItems(b, 1)
	for i, r := range b.itemRows() {
		if i < len(before) && r == before[i] {
			continue
		}
		d.tx.queue(`INSERT INTO guard_items VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
			ON CONFLICT (seal, item) DO UPDATE
			SET state = $5, expires = $6, approved = $7, began = $8, waits = $9, key = $10, content = $11, parent = $12, top_level = $13, due = $14, uri = $15`,
			b.seq, i, b.ID, b.Account, r.state, r.expires, r.approved, r.began, r.waits, r.key, r.content, r.parent, r.topLevel, r.due, r.uri)
		for _, cid := range b.Items[i].Blobs {
			d.tx.queue(`INSERT INTO guard_attachments VALUES ($1, $2, $3, $4) ON CONFLICT (cid, seal, item) DO UPDATE SET needed_until = $4`, cid, b.seq, i, r.blobsUntil)
		}
	}
}

func (d *derivation) countItems(b *Batch, change int) {
	for i := range b.Items {
		d.itemCounts[dayState{b.Sealed.UTC().Truncate(day), b.State(i, time.Time{})}] += change
	}
}

// countRefusals counts e once for each guard that has a part in its refusal.
func (d *derivation) countRefusals(e *Entry, change int) {
	if e.Type != TypeSeal && e.Type != TypeRefusal {
		return
	}
	counted := map[string]bool{}
	for _, v := range Violations(e.Checks) {
		if !counted[v.Guard] {
			d.tx.queue(`INSERT INTO guard_refusal_counts VALUES ($1, $2) ON CONFLICT (guard) DO UPDATE SET n = guard_refusal_counts.n + $2`, v.Guard, change)
		}
		counted[v.Guard] = true
	}
}

func (d *derivation) addLabelCheck(e *Entry) {
	if e.ChecksOwnLabel() {
		d.tx.queue(`INSERT INTO guard_label_checks VALUES ($1, $2) ON CONFLICT (account) DO NOTHING`, e.Account, cmp.Or(e.Batch, "archived"))
	}
}

func (d *derivation) addToClaim(e *Entry) error {
	if e.Type == TypeClaim {
		c := NewClaim(e)
		d.claims[c.ID] = c
		d.insertWrites(c)
		d.spend(c, c.points())
		return nil
	}
	c := d.claims[e.Claim]
	if c == nil {
		var err error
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
		d.spend(c, c.points())
	}
	if e.Uncharged {
		d.spend(c, -c.points())
	}
	if c.State == Sent && !wasSent {
		d.addResults(c, e.Results)
		d.addSentRecords(e)
	}
	return nil
}

func (d *derivation) insertWrites(c *Claim) {
	for n, w := range c.Writes {
		var content string
		var mentions []syntax.DID
		if operation.HasText(w.Kind) && !w.Erased {
			read := w.Read(c.Account)
			content, mentions = operation.ContentKey(read), richtext.Mentioned(read, c.Account)
		}
		d.tx.queue(`INSERT INTO guard_writes VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, '')`,
			c.seq, n, w.Item, w.Action, w.Kind, w.Key, content, w.URI(c.Account), w.Parent, w.Addressed, joinDIDs(w.To), joinDIDs(mentions))
	}
}

// addResults notes what a claim stored.
func (d *derivation) addResults(c *Claim, results []operation.Result) {
	for n, w := range c.Writes {
		for _, did := range w.To {
			d.addContact(c.Account, did)
			d.addRecipient(c.Batch, w, did)
		}
		switch {
		case results[n].ID != "":
			d.tx.queue(`UPDATE guard_writes SET message = $3 WHERE claim = $1 AND n = $2`, c.seq, n, results[n].ID)
		case w.Collection != operation.Posts:
		case w.Parent != "":
			d.addReply(c.Account, results[n].URI, w.Parent, c.ID)
		case w.Action != operation.Create: // A delete or a put does away with what was there.
			d.tx.queue(`DELETE FROM guard_replies WHERE uri = $1`, results[n].URI)
		}
	}
}

func (d *derivation) addReply(account syntax.DID, uri, parent, claim string) {
	d.tx.queue(`INSERT INTO guard_replies VALUES ($1, $2, $3, $4) ON CONFLICT (uri) DO UPDATE SET parent = $3, claim = $4`, uri, account, parent, claim)
}

func (d *derivation) addContact(account, did syntax.DID) {
	d.tx.queue(`INSERT INTO guard_contacts VALUES ($1, $2) ON CONFLICT (account, did) DO NOTHING`, account, did)
}

func (d *derivation) spend(c *Claim, points int) {
	k := accountMinute{c.Account, minuteOf(c.Tried).UTC()}
	s := d.points[k]
	s.points += points
	if c.Tried.After(s.latest) {
		s.latest = c.Tried
	}
	d.points[k] = s
}

func (d *derivation) finish() {
	// Rows go in the order of their keys, which keeps an import's pages full.
	for _, b := range slices.SortedFunc(maps.Values(d.batches), oldestFirst) {
		old := d.tx.batches[b.ID]
		if old != nil && old.seq != b.seq {
			old = nil
		}
		d.writeItems(b, old)
		d.writeTargets(b, old)
	}
	for _, c := range slices.SortedFunc(maps.Values(d.claims), func(a, b *Claim) int { return cmp.Compare(a.seq, b.seq) }) {
		d.writeClaim(c)
	}
	for k, s := range d.points {
		d.tx.queue(`INSERT INTO guard_points VALUES ($1, $2, $3, $4) ON CONFLICT (account, minute) DO UPDATE
			SET points = guard_points.points + $3, latest = CASE WHEN guard_points.latest > $4 THEN guard_points.latest ELSE $4 END`,
			k.account, k.minute, s.points, s.latest.UnixNano())
	}
	for k, n := range d.itemCounts {
		if n != 0 {
			d.tx.queue(`INSERT INTO guard_item_counts VALUES ($1, $2, $3) ON CONFLICT (day, state) DO UPDATE SET n = guard_item_counts.n + $3`, k.day, k.state, n)
		}
	}
}

func (d *derivation) writeClaim(c *Claim) {
	old := d.tx.claims[c.ID]
	switch {
	case old == nil || old.seq != c.seq:
		addressed := slices.ContainsFunc(c.Writes, func(w Write) bool { return w.Addressed })
		topLevel := slices.ContainsFunc(c.Writes, func(w Write) bool { return w.IsNewPost() && w.Parent == "" })
		d.tx.queue(`INSERT INTO guard_claims VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`, c.seq, c.ID, c.Batch, c.Account, c.State, c.Tried, addressed, topLevel)
	case old.Attempts == c.Attempts: // Leaving tried alone spares its indexes.
		d.tx.queue(`UPDATE guard_claims SET state = $2 WHERE seq = $1`, c.seq, c.State)
	default:
		d.tx.queue(`UPDATE guard_claims SET state = $2, tried = $3 WHERE seq = $1`, c.seq, c.State, c.Tried)
	}
}
