package pgstore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// A source is a [journal.Source]. Within a transaction it uses that connection,
// because a pooler may have given all its others to replicas that await the lock.
type source struct {
	store *store
	conn  *pgxpool.Conn // nil outside a transaction
}

func (s *source) ask(ctx context.Context, work func(context.Context, *pgxpool.Conn) error) error {
	if s.conn == nil {
		return s.store.named(s.store.run(ctx, work))
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return s.store.named(work(ctx, s.conn))
}

// rows reads up to limit rows, starting at the place at.
func (s *source) rows(ctx context.Context, at, limit int64) (page []journal.Row, err error) {
	err = s.ask(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		rows, err := conn.Query(ctx, pageSQL, at, limit)
		if err == nil {
			page, err = collect(rows, at)
		}
		return err
	})
	return page, err
}

// nearby is how many rows are fetched when one is wanted. The rows of a batch,
// and those of the last hour, lie together, and each fetch is a round trip.
const nearby = 128

// Row implements [journal.Source].
func (s *source) Row(ctx context.Context, ref journal.Ref) ([]byte, error) {
	i := int(ref.At % nearby)
	if rows := s.store.nearby.Load(); rows != nil && i < len(*rows) && (*rows)[i].Ref() == ref {
		return (*rows)[i].Data, nil
	}
	rows, err := s.rows(ctx, ref.At-int64(i), nearby)
	if err != nil || i >= len(rows) {
		return nil, err
	}
	s.store.nearby.Store(&rows)
	return rows[i].Data, nil
}

// Holds implements [journal.Source].
func (s *source) Holds(ctx context.Context, mark journal.Mark) (bool, error) {
	rows, err := s.rows(ctx, mark.Last.At, 1)
	return len(rows) == 1 && rows[0].Ref() == mark.Last, err
}

// Head implements [journal.Source].
func (s *source) Head(ctx context.Context) ([]byte, error) {
	return s.Page(ctx, journal.Ref{At: headAt})
}

// Page implements [journal.Source].
func (s *source) Page(ctx context.Context, ref journal.Ref) (page []byte, err error) {
	if !s.store.readsIndex.Load() {
		return nil, nil
	}
	err = s.ask(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		return conn.QueryRow(ctx, `SELECT page FROM bskyguard_index WHERE at = $1::bigint`, ref.At).Scan(&page)
	})
	if tableGone(err) {
		s.store.readsIndex.Store(false)
	}
	// An error has ended a transaction, so there the call cannot go on.
	if errors.Is(err, pgx.ErrNoRows) || tableGone(err) && s.conn == nil {
		return nil, nil
	}
	return page, err
}
