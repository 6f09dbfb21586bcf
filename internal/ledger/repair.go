package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/bskyguard/bskyguard/internal/plain"
)

// A Loss is a damaged entry or blob. Type, Batch and DID are what could still be
// read of it, and may be empty.
type Loss struct {
	Line  int    `json:"line"` // the entry's number, from 1; 0 for a blob
	Type  string `json:"type,omitempty"`
	Batch string `json:"batch,omitempty"`
	DID   string `json:"did,omitempty"`
	Cause string `json:"cause"`
}

var readableField = regexp.MustCompile(`"(type|batch|did)":"([0-9A-Za-z:.%_-]+)"`)

// Damage is what a repair could not save.
type Damage struct {
	Losses []Loss
	// Unplaced is the number of the last lost entry that may have been about any batch, or 0.
	Unplaced int64

	standIns []Entry
}

// Lose notes a damaged entry of a batch, which may be "", and what remains of it.
func (d *Damage) Lose(line int, batch, remains, cause string) {
	found := map[string]string{}
	for _, m := range slices.Backward(readableField.FindAllStringSubmatch(remains, -1)) {
		found[m[1]] = m[2]
	}
	loss := Loss{Line: line, Type: found["type"], Batch: cmp.Or(batch, found["batch"]), Cause: cause}
	if loss.Batch == "" { // Otherwise it is from a mention, not a verdict.
		loss.DID = found["did"]
	}
	d.Losses = append(d.Losses, loss)
	d.standIns = append(d.standIns, Entry{Type: TypeLost, Batch: batch, Reason: fmt.Sprintf("entry %d: %s", line, cause), Text: remains})
}

// RecordDamage ends a repair that lost anything. A lost entry may have been a claim, so the
// unsent items of its batch become unknown. It may also have been a rejection, a verdict,
// an opt-out or a pause, so the ledger is paused.
func (s *Store) RecordDamage(ctx context.Context, d Damage) error {
	if len(d.Losses) == 0 {
		return nil
	}
	return s.transact(ctx, WriteSync, nil, func(tx *Tx) error {
		for _, e := range d.standIns {
			tx.Append(e)
		}
		suspects, err := tx.query(`SELECT DISTINCT batch FROM guard_items WHERE state IN ($1, $2, $3, $4) AND seal < $5`, AwaitingApproval, Scheduled, Ready, Failed, d.Unplaced)
		for _, r := range suspects {
			tx.Append(Entry{Type: TypeLost, Batch: r.Text(0), Reason: "an entry that was lost may have been about it"})
		}
		tx.Append(Entry{Type: TypePause, By: "repair", Reason: "damage cost the ledger " + plain.Count(len(d.Losses), "row") + "; check what was lost before you unpause"})
		return err
	})
}

// Verify reads every entry and blob, and returns the first damage that it finds.
func (s *Store) Verify(ctx context.Context) error {
	if err := s.Entries(ctx, func(*Entry) error { return nil }); err != nil {
		return err
	}
	blobs, err := s.Blobs(ctx)
	for _, b := range blobs {
		r, _, err := s.OpenBlob(ctx, b.CID)
		if err == nil {
			_, err = io.Copy(io.Discard, r)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// Salvage fills the empty ledger s with all that is sound in a damaged one, and returns the
// rest, as [Store.RecordDamage] records it. checked and unchecked are that ledger with and
// without any checksums of the database's own.
func (s *Store) Salvage(ctx context.Context, checked, unchecked Database) ([]Loss, error) {
	rows, headErr := readRows(ctx, checked, headSQL)
	if headErr != nil {
		rows, _ = readRows(ctx, unchecked, headSQL) // readHead fails without them.
	}
	was, err := readHead(rows)
	if headErr == nil && errors.Is(err, ErrNewerFormat) { // Otherwise the format's number may be the damage.
		return nil, err
	}
	was.isCopy = was.isCopy || err != nil // If that is not known, this is the safe guess.

	// The damage may be in the definitions of the tables, which every checked read begins with.
	if _, err := readRows(ctx, checked, `SELECT 1 FROM guard_entries LIMIT 0`); err != nil {
		checked = unchecked
	}
	v := &salvage{ctx: ctx, checked: checked, unchecked: unchecked}
	if err := inSteps(v.soundEntries, func(step []*Entry) error { return s.Import(ctx, step) }); err != nil {
		return nil, err
	}
	if err := v.copyBlobs(s); err != nil {
		return nil, err
	}
	if err := s.RecordDamage(ctx, v.Damage); err != nil {
		return nil, err
	}
	notes, _ := readRows(ctx, checked, notesSQL) // A program does without its notes.
	return v.Losses, s.transact(ctx, WriteSync, nil, func(tx *Tx) error {
		for _, n := range notes {
			tx.setNote(n.Text(0), n.Text(1))
		}
		tx.queue(`UPDATE guard_ledger SET is_copy = $1, rewrites = $2`, was.isCopy, was.rewrites+1)
		return nil
	})
}

type salvage struct {
	Damage
	ctx                context.Context
	checked, unchecked Database
}

func readRows(ctx context.Context, db Database, sql string, args ...any) ([]Row, error) {
	s := statement(sql, args...)
	tx, err := db.Begin(ctx, Read, s)
	if err != nil {
		return nil, err
	}
	tx.Rollback(ctx)
	return s.Rows, nil
}

// expected returns the number of every entry, in order, with its batch if that is
// known. Three structures hold the numbers, and damage seldom reaches them all.
func (s *salvage) expected() ([]Row, error) {
	for _, sql := range []string{
		`SELECT seq, batch FROM guard_entries ORDER BY batch`,
		`SELECT seq, batch FROM guard_entries ORDER BY seq`,
		`SELECT seq FROM guard_entries ORDER BY at, seq`,
	} {
		if rows, err := readRows(s.ctx, s.checked, sql); err == nil {
			slices.SortFunc(rows, func(a, b Row) int { return cmp.Compare(a.Int(0), b.Int(0)) })
			return rows, nil
		}
	}
	return nil, cmp.Or(s.ctx.Err(), errors.New("too little of it can be read, and it was left as it is; restore a copy"))
}

// soundEntries yields the entries that are as they were written, and notes the others.
func (s *salvage) soundEntries(yield func(*Entry, error) bool) {
	expected, err := s.expected()
	if err != nil {
		yield(nil, err)
		return
	}
	for page := range slices.Chunk(expected, entriesPerPage) {
		rows, _ := readRows(s.ctx, s.unchecked, `SELECT seq, checksum, body FROM guard_entries WHERE seq BETWEEN $1 AND $2`, page[0][0], page[len(page)-1][0])
		for _, want := range page {
			e, err := s.read(want, rows)
			if (e != nil || err != nil) && !yield(e, err) {
				return
			}
		}
	}
}

// read returns the entry that want stands for, or nil if it is lost. nearby may hold it.
func (s *salvage) read(want Row, nearby []Row) (*Entry, error) {
	seq, remains, cause := want.Int(0), "", "it cannot be read"
	i := slices.IndexFunc(nearby, func(r Row) bool { return r.Int(0) == seq })
	if i < 0 {
		var err error
		i = 0
		nearby, err = readRows(s.ctx, s.unchecked, `SELECT seq, checksum, body FROM guard_entries WHERE seq = $1`, seq)
		if err != nil && !errors.Is(err, ErrDamaged) {
			return nil, err
		}
	}
	if len(nearby) > 0 {
		if e, err := readEntry(nearby[i]); !errors.Is(err, ErrDamaged) {
			return e, err
		}
		remains, cause = nearby[i].Text(2), "it is not as it was written"
	}

	var batch string
	if len(want) > 1 {
		batch = want.Text(1)
	} else {
		s.Unplaced = seq
	}
	s.Lose(int(seq), batch, remains, cause)
	return nil, nil
}

// copyBlobs copies the blobs whose bytes still have their CID.
func (s *salvage) copyBlobs(dst *Store) error {
	src := New(s.unchecked)
	blobs, err := src.Blobs(s.ctx)
	if err != nil {
		s.Losses = append(s.Losses, Loss{Type: "blob", Cause: "the list of kept images cannot be read"})
	}
	for _, b := range blobs {
		err := dst.copyBlob(s.ctx, src, b)
		if errors.Is(err, ErrDamaged) || errors.Is(err, ErrBlobChanged) || errors.Is(err, ErrNoBlob) {
			s.Losses = append(s.Losses, Loss{Type: "blob", Cause: fmt.Sprintf("the kept image %q is damaged", b.CID)})
		} else if err != nil {
			return err
		}
	}
	return s.ctx.Err()
}

// Repair is Salvage in place, for a database that has no pages to be damaged. It
// works in scratch, which must be empty. The derived tables have no checksums, so it
// builds them afresh even if it finds nothing wrong.
func (s *Store) Repair(ctx context.Context, scratch *Store) ([]Loss, error) {
	before, err := Query(ctx, s, func(tx *Tx) (head, error) { return tx.head, nil })
	if err != nil {
		return nil, err
	}
	losses, err := scratch.Salvage(ctx, s.db, s.db)
	if err != nil {
		return nil, err
	}
	return losses, s.transact(ctx, Rewrite, nil, func(tx *Tx) error {
		if tx.head != before {
			return errors.New("something wrote to the ledger during the repair; stop it, and repair again")
		}
		for _, table := range append([]string{"guard_entries", "guard_nodes"}, derivedTables...) {
			tx.queue(`DELETE FROM ` + table)
		}
		if err := tx.flush(); err != nil {
			return err
		}
		err := inSteps(scratch.Reader().rest(ctx), func(step []*Entry) error {
			tx.importAll(step)
			return tx.flush()
		})
		tx.queue(`UPDATE guard_ledger SET rewrites = rewrites + 1`)
		return err
	})
}
