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
	Seq                     int64 // 0 for a blob
	Type, Batch, DID, Cause string

	remains    string
	knowsBatch bool // Batch is certain, even if it is ""
}

// Verify reads every entry and blob, and returns the first damage that it finds.
func (j *Store) Verify(ctx context.Context) error {
	if err := j.Entries(ctx, func(*Entry) error { return nil }); err != nil {
		return err
	}
	blobs, err := j.Blobs(ctx)
	for _, b := range blobs {
		r, _, err := j.OpenBlob(ctx, b.CID)
		if err == nil {
			_, err = io.Copy(io.Discard, r)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// Salvage fills the empty ledger j with all that is sound in a damaged one, and
// returns the rest. checked and unchecked are that ledger with and without any
// checksums of the database's own.
//
// A lost entry may have been a claim, a rejection, an opt-out or a pause. So the
// unsent items of its batch become unknown, and j is left paused.
func (j *Store) Salvage(ctx context.Context, checked, unchecked Database) ([]Loss, error) {
	s := &salvage{ctx: ctx, checked: checked, unchecked: unchecked}
	head, headErr := readRows(ctx, checked, headSQL)
	if _, err := readHead(head); errors.Is(err, ErrNewerFormat) {
		return nil, err
	}
	if err := j.Import(ctx, s.soundEntries); err != nil {
		return nil, err
	}
	if err := s.copyBlobs(j); err != nil {
		return nil, err
	}
	notes, _ := readRows(ctx, checked, notesSQL) // A program does without its notes.
	if err := j.setNotes(ctx, notes...); err != nil {
		return nil, err
	}
	if headErr != nil {
		head, _ = readRows(ctx, unchecked, headSQL)
	}
	was, err := readHead(head)
	was.isCopy = was.isCopy || err != nil // If that is not known, this is the safe guess.

	return s.losses, j.transact(ctx, WriteSync, nil, func(tx *Tx) error {
		tx.queue(`UPDATE guard_ledger SET is_copy = $1, rewrites = $2`, was.isCopy, was.rewrites+1)
		return tx.appendLosses(s.losses)
	})
}

type salvage struct {
	ctx                context.Context
	checked, unchecked Database
	losses             []Loss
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
		for _, db := range []Database{s.checked, s.unchecked} {
			rows, err := readRows(s.ctx, db, sql)
			if err == nil && (db == s.checked || s.checkedIsUnreadable()) {
				slices.SortFunc(rows, func(a, b Row) int { return cmp.Compare(a.Int(0), b.Int(0)) })
				return rows, nil
			}
		}
	}
	return nil, cmp.Or(s.ctx.Err(), errors.New("too little of it can be read, and it was left as it is; restore a copy"))
}

// checkedIsUnreadable reports whether the damage is in the definition of the tables,
// which every checked read begins with.
func (s *salvage) checkedIsUnreadable() bool {
	_, err := readRows(s.ctx, s.checked, `SELECT 1 FROM guard_entries LIMIT 0`)
	return err != nil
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

var salvageable = regexp.MustCompile(`"(type|batch|did)":"([0-9A-Za-z:.%_-]+)"`)

// read returns the entry that want stands for, or nil if it is lost. nearby may hold it.
func (s *salvage) read(want Row, nearby []Row) (*Entry, error) {
	loss := Loss{Seq: want.Int(0), Cause: "it cannot be read"}
	i := slices.IndexFunc(nearby, func(r Row) bool { return r.Int(0) == loss.Seq })
	if i < 0 {
		var err error
		i = 0
		nearby, err = readRows(s.ctx, s.unchecked, `SELECT seq, checksum, body FROM guard_entries WHERE seq = $1`, loss.Seq)
		if err != nil && !errors.Is(err, ErrDamaged) {
			return nil, err
		}
	}
	if len(nearby) > 0 {
		e, err := ReadEntry(nearby[i])
		if !errors.Is(err, ErrDamaged) {
			return e, err
		}
		loss.Cause, loss.remains = "it is not as it was written", nearby[i].Text(2)
	}

	found := map[string]string{}
	for _, m := range slices.Backward(salvageable.FindAllStringSubmatch(loss.remains, -1)) {
		found[m[1]] = m[2]
	}
	loss.Type, loss.Batch = found["type"], found["batch"]
	if loss.knowsBatch = len(want) > 1; loss.knowsBatch {
		loss.Batch = want.Text(1)
	}
	if loss.Batch == "" { // Otherwise it is from a mention, not a verdict.
		loss.DID = found["did"]
	}
	s.losses = append(s.losses, loss)
	return nil, nil
}

// copyBlobs copies the blobs whose bytes still have their CID.
func (s *salvage) copyBlobs(dst *Store) error {
	src := New(s.unchecked)
	blobs, err := src.Blobs(s.ctx)
	if err != nil {
		s.losses = append(s.losses, Loss{Type: "blob", Cause: "the list of kept images cannot be read"})
	}
	for _, b := range blobs {
		err := dst.copyBlob(s.ctx, src, b)
		if errors.Is(err, ErrDamaged) || errors.Is(err, ErrBlobChanged) || errors.Is(err, ErrNoBlob) {
			s.losses = append(s.losses, Loss{Type: "blob", Cause: fmt.Sprintf("the kept image %q is damaged", b.CID)})
		} else if err != nil {
			return err
		}
	}
	return s.ctx.Err()
}

func (tx *Tx) appendLosses(losses []Loss) error {
	if len(losses) == 0 {
		return nil
	}
	for _, l := range losses {
		if l.Seq == 0 {
			continue
		}
		reason := fmt.Sprintf("entry %d: %s", l.Seq, l.Cause)
		if l.knowsBatch {
			tx.Append(Entry{Type: TypeLost, Batch: l.Batch, Reason: reason, Text: l.remains})
			continue
		}
		tx.Append(Entry{Type: TypeLost, Reason: reason, Text: l.remains})
		open, err := tx.query(`SELECT DISTINCT batch FROM guard_items WHERE state IN ($1, $2, $3, $4) AND seal < $5`, AwaitingApproval, Scheduled, Ready, Failed, l.Seq)
		if err != nil {
			return err
		}
		for _, r := range open {
			tx.Append(Entry{Type: TypeLost, Batch: r.Text(0), Reason: reason})
		}
	}
	tx.Append(Entry{Type: TypePause, By: "repair", Reason: "damage cost the ledger " + plain.Count(len(losses), "row") + "; check what was lost before you unpause"})
	return nil
}

// Repair is Salvage in place, for a database that has no pages to be damaged. It
// works in scratch, which must be empty. The derived tables have no checksums, so it
// builds them afresh even if it finds nothing wrong.
func (j *Store) Repair(ctx context.Context, scratch *Store) ([]Loss, error) {
	before, err := ask(ctx, j, func(tx *Tx) (head, error) { return tx.head, nil })
	if err != nil {
		return nil, err
	}
	losses, err := scratch.Salvage(ctx, j.db, j.db)
	if err != nil {
		return nil, err
	}
	return losses, j.transact(ctx, Rewrite, nil, func(tx *Tx) error {
		if tx.head != before {
			return errors.New("something wrote to the ledger during the repair; stop it, and repair again")
		}
		for _, table := range append([]string{"guard_entries", "guard_nodes"}, derivedTables...) {
			tx.queue(`DELETE FROM ` + table)
		}
		if err := tx.flush(); err != nil {
			return err
		}
		err := inSteps(scratch.Reader().Rest(ctx), func(step []*Entry) error {
			tx.importAll(step)
			return tx.flush()
		})
		tx.queue(`UPDATE guard_ledger SET rewrites = rewrites + 1`)
		return err
	})
}

// flush writes what is appended and queued, so that later questions see it.
func (tx *Tx) flush() error {
	if err := tx.writeAppended(); err != nil {
		return err
	}
	if err := tx.db.Run(tx.ctx, tx.queued...); err != nil {
		return tx.fail(err)
	}
	tx.appended, tx.queued = nil, nil
	clear(tx.batches)
	clear(tx.claims)
	return nil
}
