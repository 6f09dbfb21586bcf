package pgstore

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// store is a [journal.Store].
type store struct {
	pool      *pgxpool.Pool
	name      string
	holdLimit string

	// What the reader has seen: rows count from 1, and last is row seen.
	seen int64
	last []byte
}

// Update implements [journal.Store].
func (s *store) Update(ctx context.Context, r journal.Reader, decide func() ([][]byte, error)) error {
	tx, err := s.lock(ctx, r)
	if err != nil {
		return s.named(err)
	}
	defer tx.rollback(ctx)
	rows, err := decide()
	if err != nil || len(rows) == 0 {
		return err
	}
	if err := tx.commit(ctx, s.seen, rows); err != nil && !s.committed(ctx, rows) {
		// If they are there after all, the next Update reads them.
		return s.named(fmt.Errorf("committing: %w", err))
	}
	return s.named(s.show(r, rows))
}

// lock returns a transaction in which r has seen every row.
func (s *store) lock(ctx context.Context, r journal.Reader) (*transaction, error) {
	for {
		// Reading the last row again shows whether this is the same ledger.
		tx, page, err := s.begin(ctx, max(s.seen, 1))
		if err != nil {
			return nil, err
		}
		switch {
		case s.seen > 0 && (len(page) == 0 || !bytes.Equal(page[0], s.last)):
			// A restore or a failover has replaced it.
			tx.rollback(ctx)
			s.seen, s.last = 0, nil
			r.Reset()
		case len(page) == pageSize:
			// A long read should not keep other replicas waiting.
			tx.rollback(ctx)
			if err := s.catchUp(ctx, r); err != nil {
				return nil, err
			}
		default:
			if err := s.show(r, page[min(s.seen, 1):]); err != nil {
				tx.rollback(ctx)
				return nil, err
			}
			return tx, nil
		}
	}
}

// catchUp shows r what has been committed, without the lock.
func (s *store) catchUp(ctx context.Context, r journal.Reader) error {
	for {
		page, err := s.page(ctx, s.seen+1, pageSize)
		if err == nil {
			err = s.show(r, page)
		}
		if err != nil || len(page) < pageSize {
			return err
		}
	}
}

func (s *store) show(r journal.Reader, rows [][]byte) error {
	for _, row := range rows {
		if err := r.Row(row); err != nil {
			return fmt.Errorf("row %d: %w", s.seen+1, err)
		}
		s.seen, s.last = s.seen+1, row
	}
	return nil
}

// committed reports whether a commit that seemed to fail only lost its answer.
// Otherwise a claim whose request never left would stay unknown. Taking the
// lock waits for the server to finish with that commit, one way or the other.
func (s *store) committed(ctx context.Context, rows [][]byte) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	tx, page, err := s.begin(ctx, s.seen+1)
	if err != nil {
		return false
	}
	tx.rollback(ctx)
	n := min(len(rows), pageSize) // A commit is all or nothing, so a page will do.
	return len(page) >= n && slices.EqualFunc(page[:n], rows[:n], bytes.Equal)
}

// Scan implements [journal.Store]. It holds no connection while it visits.
func (s *store) Scan(ctx context.Context, n int64, visit func([]byte) error) error {
	for next := int64(1); next <= n; {
		page, err := s.page(ctx, next, min(pageSize, n-next+1))
		if err != nil {
			return s.named(err)
		}
		if len(page) == 0 {
			return s.named(missing(next))
		}
		for _, row := range page {
			if err := visit(row); err != nil {
				return s.named(fmt.Errorf("row %d: %w", next, err))
			}
			next++
		}
	}
	return nil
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
