package pgstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// blobTableSQL names the table in the ledger's own schema. Were it missing there,
// the search_path could lead to another ledger's, and a sweep would empty that.
const blobTableSQL = `SELECT relnamespace::regnamespace::text || '.bskyguard_blobs'
	FROM pg_catalog.pg_class WHERE oid = 'bskyguard_ledger'::regclass`

// blobs is a [journal.BlobStore].
type blobs struct{ store *store }

// Blobs implements [journal.Store].
func (s *store) Blobs() journal.BlobStore { return blobs{s} }

func (b blobs) Put(ctx context.Context, id string, data []byte, now time.Time) error {
	return b.run(ctx, nil, `INSERT INTO %s (cid, used, data) VALUES ($1, $2, coalesce($3::bytea, ''))
		ON CONFLICT (cid) DO UPDATE SET used = excluded.used, data = excluded.data`, id, now, data)
}

func (b blobs) Touch(ctx context.Context, id string, now time.Time) error {
	return b.run(ctx, scanOne(&id), `UPDATE %s SET used = $2 WHERE cid = $1 RETURNING cid`, id, now)
}

func (b blobs) Get(ctx context.Context, id string) (data []byte, err error) {
	err = b.run(ctx, scanOne(&data), `SELECT data FROM %s WHERE cid = $1`, id)
	return data, err
}

func (b blobs) List(ctx context.Context) (all []journal.BlobInfo, err error) {
	err = b.run(ctx, func(rows pgx.Rows) (err error) {
		all, err = pgx.CollectRows(rows, pgx.RowToStructByPos[journal.BlobInfo])
		return err
	}, `SELECT cid, octet_length(data), used FROM %s`)
	return all, err
}

func (b blobs) Delete(ctx context.Context, id string, unusedSince time.Time) error {
	return b.run(ctx, nil, `DELETE FROM %s WHERE cid = $1 AND used <= $2`, id, unusedSince)
}

func scanOne[T any](into *T) func(pgx.Rows) error {
	return func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectOneRow(rows, pgx.RowTo[T])
		return err
	}
}

// run makes a transaction of one statement, in which %s stands for the table.
func (b blobs) run(ctx context.Context, read func(pgx.Rows) error, sql string, args ...any) error {
	s := b.store
	err := s.run(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		var batch pgx.Batch
		batch.Queue(beginSQL)
		batch.Queue(settingsSQL, s.holdLimit)
		if q := batch.Queue(fmt.Sprintf(sql, s.blobTable), args...); read != nil {
			q.Query(read)
		}
		batch.Queue(`COMMIT`)
		return conn.SendBatch(ctx, &batch).Close()
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return journal.ErrNoBlob
	} else if tableGone(err) {
		err = fmt.Errorf("%w: open it once with a role that may create tables, and grant this role SELECT, INSERT, UPDATE and DELETE on %s", journal.ErrNoBlobStore, s.blobTable)
	}
	return s.named(err)
}
