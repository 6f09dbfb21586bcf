package pgstore

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// store is a [journal.Store]. A row's place is its n, less one.
type store struct {
	source
	pool      *pgxpool.Pool
	name      string
	holdLimit string
	blobTable string // quoted, and with its schema

	// What this role may do with bskyguard_index, if that exists.
	readsIndex  atomic.Bool
	writesIndex bool

	nearby atomic.Pointer[[]journal.Row] // the rows that Row fetched last
}

// Next implements [journal.Store].
func (s *store) Next(ctx context.Context, from journal.Mark) ([]journal.Row, journal.Lock, error) {
	// Reading the last row again shows whether this is the same ledger.
	start := max(0, from.End-1)
	tx, page, err := s.begin(ctx, start)
	if err != nil {
		return nil, nil, s.named(err)
	}
	known := from.End - start
	if known > 0 && (len(page) == 0 || from.Last.At == start && from.Last.Len > 0 && page[0].Ref() != from.Last) {
		// A restore or a failover has replaced it.
		tx.rollback(ctx)
		return nil, nil, journal.ErrReplaced
	}
	if len(page) == pageSize {
		// A long read should not keep other replicas waiting.
		tx.rollback(ctx)
		return page[known:], nil, nil
	}
	tx.end = start + int64(len(page))
	return page[known:], tx, nil
}

// Current implements [journal.Store]. Only the database could tell.
func (*store) Current(journal.Mark) bool { return false }

// Kept implements [journal.Store]. The table refuses to lose rows by accident,
// so it has lost any by its operator's choice, in a restore or a failover.
func (*store) Kept(context.Context, journal.Mark) error { return nil }

// Stamp implements [journal.Store].
func (*store) Stamp() string { return "" }

// Scan implements [journal.Store]. It holds no connection while it visits.
func (s *store) Scan(ctx context.Context, n int64, visit func(journal.Row) error) error {
	var last journal.Ref
	for at := int64(0); at < n; {
		page, err := s.rows(ctx, last.At, at-last.At+min(pageSize, n-at))
		if err != nil {
			return err
		}
		// Pages overlap by a row, so that no scan mixes the rows from before and
		// after a rewrite.
		if at > 0 {
			if len(page) == 0 || page[0].Ref() != last {
				return s.named(fmt.Errorf("%w while it was being read; try again", journal.ErrReplaced))
			}
			page = page[1:]
		}
		if len(page) == 0 {
			return s.named(missing(at + 1))
		}
		for _, row := range page {
			if err := visit(row); err != nil {
				return err
			}
		}
		last = page[len(page)-1].Ref()
		at = last.At + last.Len
	}
	return nil
}

// Unreadable implements [journal.Store].
func (s *store) Unreadable(n int64, _ []byte, err error) error {
	return s.named(fmt.Errorf("row %d: %w", n, err))
}

// Close implements [journal.Store].
func (s *store) Close() error {
	s.pool.Close()
	return nil
}

func (s *store) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ledger %s: %w", s.name, err)
}
