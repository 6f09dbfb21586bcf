package pgstore

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/journal"
)

const (
	// headAt is the row of bskyguard_index that holds the head.
	headAt = 0
	// pagesAtOnce is how many pages one statement inserts.
	pagesAtOnce = 512

	rightsSQL = `SELECT coalesce(has_table_privilege(t, 'SELECT'), false),
		coalesce(has_table_privilege(t, 'INSERT') AND has_table_privilege(t, 'DELETE'), false)
		FROM (SELECT i.oid AS t FROM pg_catalog.pg_class l
			LEFT JOIN pg_catalog.pg_class i ON i.relnamespace = l.relnamespace AND i.relname = 'bskyguard_index'
			WHERE l.oid = 'bskyguard_ledger'::regclass) AS beside`

	indexLockSQL   = `SELECT pg_try_advisory_xact_lock(1651731321, 'bskyguard_index'::regclass::oid::integer)`
	insertPagesSQL = `INSERT INTO bskyguard_index (at, page)
		SELECT $1::bigint + i - 1, page FROM unnest($2::bytea[]) WITH ORDINALITY AS added (page, i)`
)

// tableGone reports whether err says that a table is missing, or that
// this role lacks the rights to it.
func tableGone(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (e.Code == "42P01" || e.Code == "42501")
}

// indexWriter is a [journal.IndexWriter]. It is a transaction of its own, apart
// from the ledger's lock.
type indexWriter struct {
	transaction
	first, next int64 // the places of the first new page, and of the first in pages
	pages       [][]byte
	cleared     bool
}

// WriteIndex implements [journal.Store].
func (s *store) WriteIndex(ctx context.Context) (journal.IndexWriter, error) {
	if !s.writesIndex || !s.readsIndex.Load() {
		return nil, errors.New("this role may not write bskyguard_index")
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	w, locked := new(indexWriter), false
	conn, err := s.acquire(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		var b pgx.Batch
		b.Queue(beginSQL)
		b.Queue(settingsSQL, s.holdLimit)
		b.Queue(indexLockSQL).QueryRow(func(row pgx.Row) error { return row.Scan(&locked) })
		b.Queue(`SELECT coalesce(max(at), 0) + 1 FROM bskyguard_index`).QueryRow(func(row pgx.Row) error { return row.Scan(&w.first) })
		return conn.SendBatch(ctx, &b).Close()
	})
	if w.source, w.next = (source{s, conn}), w.first; err != nil || !locked {
		w.rollback(ctx)
		return nil, cmp.Or(err, errors.New("another replica is writing the index"))
	}
	return w, nil
}

// Size implements [journal.IndexWriter]. Dropped pages are deleted.
func (*indexWriter) Size() int64 { return 0 }

// Clear implements [journal.IndexWriter].
func (w *indexWriter) Clear() error {
	w.cleared = true
	return nil
}

// Add implements [journal.IndexWriter].
func (w *indexWriter) Add(ctx context.Context, page []byte) (at int64, err error) {
	at, w.pages = w.next+int64(len(w.pages)), append(w.pages, page)
	if len(w.pages) == pagesAtOnce {
		err = w.send(ctx, w.insertion())
	}
	return at, err
}

func (w *indexWriter) insertion() *pgx.Batch {
	b := new(pgx.Batch)
	b.Queue(insertPagesSQL, w.next, w.pages)
	w.next, w.pages = w.next+int64(len(w.pages)), nil
	return b
}

func (w *indexWriter) send(ctx context.Context, b *pgx.Batch) error {
	return w.ask(ctx, func(ctx context.Context, conn *pgxpool.Conn) error { return conn.SendBatch(ctx, b).Close() })
}

// Commit implements [journal.IndexWriter]. A replica that still wants a dropped
// page moves to the new head.
func (w *indexWriter) Commit(ctx context.Context, head []byte, dropped []journal.Ref) error {
	defer w.release()
	b := w.insertion()
	if w.cleared {
		b.Queue(`DELETE FROM bskyguard_index WHERE at < $1::bigint`, w.first)
	} else {
		places := []int64{headAt}
		for _, ref := range dropped {
			places = append(places, ref.At)
		}
		b.Queue(`DELETE FROM bskyguard_index WHERE at = ANY ($1::bigint[]) AND at < $2::bigint`, places, w.first)
	}
	b.Queue(insertPagesSQL, int64(headAt), [][]byte{head})
	b.Queue(`COMMIT`)
	return w.send(ctx, b)
}

// Close implements [journal.IndexWriter].
func (w *indexWriter) Close(ctx context.Context) { w.rollback(ctx) }
