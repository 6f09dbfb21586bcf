package ledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// ErrNoBatch is wrapped by the error for a batch that the ledger lacks.
var ErrNoBatch = errors.New("no such batch in this ledger")

// batchesWithIDs returns, oldest first, the batches whose IDs a SELECT gives.
func (tx *Tx) batchesWithIDs(ids string, args ...any) ([]*Batch, error) {
	entries, err := tx.entriesInOrder(`batch IN (`+ids+`)`, args...)
	if err != nil {
		return nil, err
	}
	var batches []*Batch
	byID := map[string]*Batch{}
	for _, e := range entries {
		if b := byID[e.Batch]; b != nil {
			b.Apply(e)
		} else if e.Type == TypeSeal {
			byID[e.Batch] = NewBatch(e)
			batches = append(batches, byID[e.Batch])
		}
	}
	if err := tx.addPauses(batches); err != nil {
		return nil, err
	}
	for _, b := range batches {
		if tx.viewsCopy() {
			if e := b.restoration(tx.Now); len(e.Items) > 0 {
				b.Apply(&e)
			}
		}
		tx.batches[b.ID] = b.Clone()
	}
	return batches, nil
}

// viewsCopy reports whether tx only reads a copy that has recorded nothing of its own. Such a
// copy lacks its restored entries, so that it can still be brought up to date. A view shows
// each batch as it will be once the first write has added them.
func (tx *Tx) viewsCopy() bool { return tx.head.isCopy && tx.mode == Read }

// restoration returns the entry that makes the items which could still go out need a new approval.
func (b *Batch) restoration(now time.Time) Entry {
	return Entry{Type: TypeRestored, Batch: b.ID, Items: b.Sendable(now)}
}

// FindBatch returns the batch id, or nil.
func (tx *Tx) FindBatch(id string) (*Batch, error) {
	if b := tx.batches[id]; b != nil {
		return b.Clone(), nil
	}
	if id == "" {
		return nil, nil
	}
	return first(tx.batchesWithIDs(`$1`, id))
}

// Batch returns the batch id.
func (tx *Tx) Batch(id string) (*Batch, error) {
	b, err := tx.FindBatch(id)
	if b == nil && err == nil {
		return nil, fmt.Errorf("batch %q: %w", id, ErrNoBatch)
	}
	return b, err
}

// Batch returns a batch as it now stands.
func (s *Store) Batch(ctx context.Context, id string) (b *Batch, err error) {
	err = s.transact(ctx, Read, func(tx *Tx) { _, _ = tx.Batch(id) }, func(tx *Tx) error {
		b, err = tx.Batch(id)
		return err
	})
	return b, err
}

// BatchOfRequest returns the newest batch that AutoSeal made of a request, or nil.
func (tx *Tx) BatchOfRequest(auto string) (*Batch, error) {
	return first(tx.batchesWithIDs(`SELECT id FROM guard_batches WHERE request = $1 AND request > '' ORDER BY seq DESC LIMIT 1`, auto))
}

// BatchesWithAddress returns the batches in which an item that creates the record at uri
// was held. There are several if it was edited or put again. The newest come first,
// except that one in which it may still go, or went, comes before all the others.
func (tx *Tx) BatchesWithAddress(uri syntax.ATURI) ([]*Batch, error) {
	batches, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE uri = $1 AND uri > ''`, uri)
	slices.Reverse(batches)
	stands := func(b *Batch) bool {
		return !slices.Contains([]State{Rejected, Refused, Expired}, b.State(b.ItemAt(uri), tx.Now))
	}
	if n := slices.IndexFunc(batches, stands); n > 0 {
		batches = slices.Concat(batches[n:n+1], batches[:n], batches[n+1:])
	}
	return batches, err
}

// mayBeUnexpired is true of every item that can still go out at the time $1, and
// of a few others. No expiry was put off by more than all pauses together.
const mayBeUnexpired = `expires <> 0 AND expires >= $1 - (
	SELECT CAST(COALESCE(SUM(CASE WHEN ended > began THEN ended - began WHEN ended = 0 AND $1 > began THEN $1 - began END), 0) AS BIGINT)
	FROM guard_pauses)`

// SendableBatches returns, oldest first, every account's batches with items that are
// [Batch.Sendable].
func (tx *Tx) SendableBatches() ([]*Batch, error) {
	batches, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE `+mayBeUnexpired, minuteOf(tx.Now))
	return slices.DeleteFunc(batches, func(b *Batch) bool { return len(b.Sendable(tx.Now)) == 0 }), err
}

// AskAgainForAll makes every item that could still go out need a new approval.
func (tx *Tx) AskAgainForAll() error {
	batches, err := tx.SendableBatches()
	for _, b := range batches {
		tx.Append(b.restoration(tx.Now))
	}
	return err
}

// ApprovedBatches returns the account's batches with items that are [Batch.Approved], in
// the order in which those were due, or sealed if they have no time.
func (tx *Tx) ApprovedBatches(account syntax.DID) ([]*Batch, error) {
	batches, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE `+mayBeUnexpired+` AND approved = 1 AND account = $2 AND due <= $3`, minuteOf(tx.Now), account, tx.Now)
	due := map[*Batch]time.Time{}
	for _, b := range batches {
		for n, i := range b.Approved(tx.Now) {
			if at := b.Due(i); n == 0 || at.Before(due[b]) {
				due[b] = at
			}
		}
	}
	batches = slices.DeleteFunc(batches, func(b *Batch) bool { _, ok := due[b]; return !ok })
	slices.SortStableFunc(batches, func(a, b *Batch) int { return latest(due[a], a.Sealed).Compare(latest(due[b], b.Sealed)) })
	return batches, err
}

// BusyAccounts returns the accounts that may have an item that is [Batch.Approved] or Unknown.
func (tx *Tx) BusyAccounts() (accounts []syntax.DID, err error) {
	rows, err := tx.query(`SELECT account FROM guard_items WHERE `+mayBeUnexpired+` AND approved = 1 AND due <= $2
		UNION SELECT account FROM guard_items WHERE state = $3`, minuteOf(tx.Now), tx.Now, Unknown)
	for _, r := range rows {
		accounts = append(accounts, syntax.DID(r.Text(0)))
	}
	return accounts, err
}

// ExpiredApprovals returns, oldest first, the account's batches with items that the
// owner approved and that expired unsent.
func (tx *Tx) ExpiredApprovals(account syntax.DID) ([]*Batch, error) {
	batches, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE account = $1 AND waits = 1 AND approved = 1`, account)
	return slices.DeleteFunc(batches, func(b *Batch) bool { return len(b.ExpiredApprovals(tx.Now)) == 0 }), err
}

// CountWaiting returns how many of the account's items await approval or were given a
// time, and have yet to leave.
func (tx *Tx) CountWaiting(account syntax.DID) (int, error) {
	n, err := value[int64](tx, `SELECT COUNT(*) FROM guard_items WHERE account = $1 AND waits = 1 AND state IN ($2, $3)`, account, AwaitingApproval, Scheduled)
	return int(n), err
}

// BatchThatCheckedLabel returns the ID of the first batch in which the account's
// own bot label was judged, or "" if there is none.
func (tx *Tx) BatchThatCheckedLabel(account syntax.DID) (string, error) {
	return value[string](tx, `SELECT batch FROM guard_label_checks WHERE account = $1`, account)
}

// mayBeIn returns a condition that is true of every item that is in state, which is $1, at
// the time $2, and of a few others. One that was given a time is stored as scheduled until it leaves.
func (tx *Tx) mayBeIn(state State) string {
	stored := `state = $1`
	if state == AwaitingApproval || state == Ready || state == Failed {
		stored = `state IN ($1, 'scheduled')`
	}
	stored += ` AND (state = $1 OR due <= $2)`
	if state == AwaitingApproval && tx.viewsCopy() {
		return `(` + stored + ` OR expires <> 0)`
	}
	return stored
}

// OpenBatches returns, oldest first, the batches with an item in state, which is
// AwaitingApproval, Scheduled or Unknown.
func (tx *Tx) OpenBatches(state State) ([]*Batch, error) {
	batches, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE `+tx.mayBeIn(state), state, tx.Now)
	return slices.DeleteFunc(batches, func(b *Batch) bool { return len(b.In(tx.Now, state)) == 0 }), err
}

// bySealTime is the order of guard_batches_sealed, for batches that are in the order of their seals.
func bySealTime(a, b *Batch) int { return cmp.Compare(a.Sealed.UnixMicro(), b.Sealed.UnixMicro()) }

// BatchesSince visits, oldest first, the batches that were sealed at or after since.
// No transaction is open during a visit.
func (s *Store) BatchesSince(ctx context.Context, since time.Time, visit func(*Batch) error) error {
	return each(pagedViews(ctx, s, 1, &Batch{Sealed: since}, func(tx *Tx, last *Batch) ([]*Batch, error) {
		page, err := tx.batchesWithIDs(`SELECT id FROM guard_batches WHERE sealed >= $1 AND (sealed > $1 OR seq > $2)
			ORDER BY sealed, seq LIMIT 256`, last.Sealed, last.seq)
		slices.SortStableFunc(page, bySealTime)
		return page, err
	}), visit)
}

// Newest yields batches, newest first, from the one before start, or from the newest if that
// is nil. An account other than "" keeps that account's batches.
//
// A state other than "" leaves out most of the batches that have no item in it.
func (s *Store) Newest(ctx context.Context, account syntax.DID, state State, start *Batch) iter.Seq2[*Batch, error] {
	start = cmp.Or(start, &Batch{Sealed: forever(), seq: math.MaxInt64})
	return pagedViews(ctx, s, 1, start, func(tx *Tx, last *Batch) (page []*Batch, err error) {
		if state == "" || state == Expired { // No entry says that an item has expired.
			page, err = tx.batchesWithIDs(`SELECT id FROM guard_batches WHERE sealed <= $1 AND (sealed < $1 OR seq < $2) AND $3 IN ('', account)
				ORDER BY sealed DESC, seq DESC LIMIT 32`, last.Sealed, last.seq, account)
			slices.SortStableFunc(page, bySealTime)
		} else {
			page, err = tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE `+tx.mayBeIn(state)+` AND seal < $3 AND $4 IN ('', account)
				ORDER BY seal DESC LIMIT 32`, state, tx.Now, last.seq, account)
		}
		slices.Reverse(page)
		return page, err
	})
}

// EditOf returns the batch and the item that an edit put in the place of item i of
// b, or nil.
func (tx *Tx) EditOf(b *Batch, i int) (_ *Batch, item int, _ error) {
	edit, err := tx.FindBatch(b.Items[i].Decision.ReplacedBy)
	// An edit is sealed later, so following them always ends.
	if edit == nil || !edit.After(b) {
		return nil, 0, err
	}
	item = slices.Index(edit.Replaced, i)
	if item < 0 || item >= len(edit.Items) {
		return nil, 0, nil
	}
	return edit, item, nil
}

// LastEditOf follows the edits of item i to the last. With none it returns b and i.
func (tx *Tx) LastEditOf(b *Batch, i int) (_ *Batch, item int, _ error) {
	for {
		edit, item, err := tx.EditOf(b, i)
		if edit == nil {
			return b, i, err
		}
		b, i = edit, item
	}
}

// EditedWrites returns what guards see in the place of b's edited items. The rest
// of b is judged beside them, so that correcting a batch's one short reply does
// not get its long ones refused.
func (tx *Tx) EditedWrites(b *Batch) (writes []batchctx.Write, _ error) {
	for i := range b.Items {
		latest, n, err := tx.LastEditOf(b, i)
		if err != nil {
			return nil, err
		}
		if latest == b || !slices.Contains([]State{Ready, Failed, Sent, Unknown}, latest.State(n, tx.Now)) {
			continue
		}
		w := latest.View(n, latest.Operation(n))
		w.Index, w.Sent = i, true // It is not b's to send.
		writes = append(writes, w)
	}
	return writes, nil
}

// RefusedQuota is how many bytes an account's refused seals may add in a day. An agent
// may retry a refused write in a loop, and that must not fill the ledger or the report.
const RefusedQuota = 4 << 20

// AppendRefused appends a seal that its checks refuse, and returns its batch's ID.
// If it only repeats a refusal of the last day, that batch stands for it. If it
// would take the account past [RefusedQuota], nothing is recorded and the ID is "".
func (tx *Tx) AppendRefused(seal *Entry) (batchID string, _ error) {
	earlier, err := tx.earlierRefusal(NewBatch(seal))
	if err != nil {
		return "", err
	}
	if earlier != nil {
		return earlier.ID, nil
	}
	used, err := value[int64](tx, `SELECT CAST(COALESCE(SUM(refused_size), 0) AS BIGINT) FROM guard_batches
		WHERE account = $1 AND refused_size > 0 AND sealed > $2 AND sealed < $3`, seal.Account, tx.Now.Add(-day), tx.Now.Add(day))
	if err != nil {
		return "", err
	}
	body, err := seal.Encode()
	if err != nil || used+int64(len(body)) > RefusedQuota {
		return "", err
	}
	tx.Append(*seal)
	return seal.Batch, nil
}

// earlierRefusal returns a batch of the last day that has the same drafts as b and was
// refused for the same reasons, or nil.
func (tx *Tx) earlierRefusal(b *Batch) (*Batch, error) {
	earlier, err := first(tx.batchesWithIDs(`SELECT id FROM guard_batches WHERE fingerprint = $1 AND fingerprint > '' ORDER BY seq DESC LIMIT 1`, b.fingerprint()))
	if earlier == nil {
		return nil, err
	}
	stillRefused := len(earlier.In(tx.Now, Refused)) == len(earlier.Items)
	if tx.Now.Sub(earlier.Sealed).Abs() >= day || !stillRefused || reasons(earlier.Items[0].Checks) != reasons(b.Items[0].Checks) {
		return nil, nil
	}
	return earlier, nil
}

// Repeats reports whether a refusal entry says the same as the batch's last one.
func (b *Batch) Repeats(refusal *Entry) bool {
	return b.refusal != nil && refusal.At.Sub(b.refusal.At).Abs() < day &&
		slices.Equal(b.refusal.Items, refusal.Items) && reasons(b.refusal.Checks) == reasons(refusal.Checks)
}

// fingerprint is the same for batches that a reader could not tell apart.
func (b *Batch) fingerprint() string {
	h := sha256.New()
	for _, it := range b.Items {
		if it.Follows == nil {
			fmt.Fprintf(h, "%q\n", it.Key)
			continue
		}
		// The key of a thread's post names the one before by its rkey, which is
		// new at each seal.
		fmt.Fprintf(h, "%d %q\n", *it.Follows, it.Read(b.Account).Text)
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// reasons leaves out the messages, which a guard may word differently each time.
func reasons(checks []batchctx.Result) (s string) {
	for _, v := range Violations(checks) {
		s += fmt.Sprintln(v.Guard, v.Items, v.Clears.Unix())
	}
	return s
}

// RefusalCounts returns how many recorded refusals each guard has had a part in.
func (tx *Tx) RefusalCounts() (map[string]int, error) {
	rows, err := tx.query(`SELECT guard, n FROM guard_refusal_counts WHERE n > 0`)
	counts := map[string]int{}
	for _, r := range rows {
		counts[r.Text(0)] = int(r.Int(1))
	}
	return counts, err
}

// ItemCounts returns how many [Batch.Counted] items are in each state, by the day in UTC on which
// they were sealed. It reads only the batches that are not finished.
func (tx *Tx) ItemCounts() (map[time.Time]map[State]int, error) {
	rows, err := tx.query(`SELECT day, state, n FROM guard_item_counts WHERE n > 0`)
	if err != nil {
		return nil, err
	}
	days := map[time.Time]map[State]int{}
	add := func(date time.Time, state State, n int) {
		if days[date] == nil {
			days[date] = map[State]int{}
		}
		days[date][state] += n
	}
	// An item in a state that time can end counts as expired, unless it is found below.
	canExpire := []State{AwaitingApproval, Scheduled, Ready, Failed}
	for _, r := range rows {
		state := State(r.Text(1))
		if slices.Contains(canExpire, state) {
			state = Expired
		}
		add(r.time(0), state, int(r.Int(2)))
	}
	unfinished, err := tx.batchesWithIDs(`SELECT batch FROM guard_items WHERE `+mayBeUnexpired+`
		UNION ALL SELECT batch FROM guard_items WHERE state IN ($2, $3)`, minuteOf(tx.Now), AwaitingApproval, Scheduled)
	for _, b := range unfinished {
		for _, i := range slices.DeleteFunc(b.In(tx.Now, canExpire...), b.IsGate) {
			add(b.Sealed.UTC().Truncate(day), b.State(i, tx.Now), 1)
			add(b.Sealed.UTC().Truncate(day), Expired, -1)
		}
	}
	return days, err
}

// DeletedItems returns, for each sent item but a gate that was sealed at or after since and
// whose record was deleted later, the time of its seal.
func (tx *Tx) DeletedItems(since time.Time) (sealed []time.Time, _ error) {
	rows, err := tx.query(`SELECT seal.at FROM guard_records r CROSS JOIN guard_writes w CROSS JOIN guard_claims c CROSS JOIN guard_entries seal
		WHERE r.cid = '' AND r.seq > (SELECT seq FROM guard_batches WHERE sealed >= $1 ORDER BY sealed, seq LIMIT 1)
			AND w.uri = r.uri AND w.uri > '' AND w.action <> 'delete' AND w.gate = 0 AND c.seq = w.claim AND c.state = 'sent'
			AND seal.batch = c.batch AND seal.type = 'seal' AND seal.at >= $1`, since)
	for _, r := range rows {
		sealed = append(sealed, r.time(0))
	}
	return sealed, err
}
