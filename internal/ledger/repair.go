package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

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

// NewLoss returns what can still be read in the remains of an entry.
func NewLoss(line int, remains, cause string) Loss {
	found := map[string]string{}
	for _, m := range slices.Backward(readableField.FindAllStringSubmatch(remains, -1)) {
		found[m[1]] = m[2]
	}
	if found["batch"] != "" {
		found["did"] = "" // It is from a mention, not a verdict.
	}
	return Loss{Line: line, Type: found["type"], Batch: found["batch"], DID: found["did"], Cause: cause}
}

// PauseAfterLosses returns the entry that ends a repair, since what was lost may have been a
// rejection, a verdict, an opt-out or a pause.
func PauseAfterLosses(now time.Time, count int) *Entry {
	return &Entry{At: now, Type: TypePause, By: "repair", Reason: "damage cost the ledger " + plain.Count(count, "row") + "; check what was lost before you unpause"}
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

// Salvage fills the empty ledger s with all that is sound in a damaged one, and
// returns the rest. checked and unchecked are that ledger with and without any
// checksums of the database's own.
//
// A lost entry may have been a claim, so the unsent items of its batch become unknown.
// After any loss s is paused.
func (s *Store) Salvage(ctx context.Context, checked, unchecked Database) ([]Loss, error) {
	v := &salvage{ctx: ctx, checked: checked, unchecked: unchecked}
	rows, err := readRows(ctx, checked, headSQL)
	if err == nil {
		if _, err := readHead(rows); errors.Is(err, ErrNewerFormat) {
			return nil, err
		}
	} else {
		rows, _ = readRows(ctx, unchecked, headSQL)
	}
	was, err := readHead(rows)
	was.isCopy = was.isCopy || err != nil // If that is not known, this is the safe guess.

	if err := s.Import(ctx, v.soundEntries); err != nil {
		return nil, err
	}
	if err := v.copyBlobs(s); err != nil {
		return nil, err
	}
	notes, _ := readRows(ctx, checked, notesSQL) // A program does without its notes.
	if err := s.setNotes(ctx, notes...); err != nil {
		return nil, err
	}
	return v.losses, s.transact(ctx, WriteSync, nil, func(tx *Tx) error {
		tx.queue(`UPDATE guard_ledger SET is_copy = $1, rewrites = $2`, was.isCopy, was.rewrites+1)
		return v.appendLosses(tx)
	})
}

type salvage struct {
	ctx                context.Context
	checked, unchecked Database

	losses   []Loss
	lost     []Entry // one for each lost entry
	unplaced int64   // the last lost entry whose batch is not known, or 0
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

	loss, lost := NewLoss(int(seq), remains, cause), Entry{Type: TypeLost, Reason: fmt.Sprintf("entry %d: %s", seq, cause), Text: remains}
	if len(want) > 1 {
		loss.Batch, lost.Batch = want.Text(1), want.Text(1)
	} else {
		s.unplaced = seq
	}
	s.losses, s.lost = append(s.losses, loss), append(s.lost, lost)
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

func (s *salvage) appendLosses(tx *Tx) error {
	for _, e := range s.lost {
		tx.Append(e)
	}
	suspects, err := tx.query(`SELECT DISTINCT batch FROM guard_items WHERE state IN ($1, $2, $3, $4) AND seal < $5`, AwaitingApproval, Scheduled, Ready, Failed, s.unplaced)
	for _, r := range suspects {
		tx.Append(Entry{Type: TypeLost, Batch: r.Text(0), Reason: fmt.Sprintf("entry %d may have been about it", s.unplaced)})
	}
	if len(s.losses) > 0 {
		tx.Append(*PauseAfterLosses(tx.Now, len(s.losses)))
	}
	return err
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
