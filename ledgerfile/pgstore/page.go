package pgstore

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// pageSize bounds the rows in memory, and those read while holding the lock.
const pageSize = 1000

const pageSQL = `SELECT n, entry FROM bskyguard_ledger WHERE n >= $1 ORDER BY n LIMIT $2`

// page reads up to limit rows, starting at row from, without the lock. Rows are
// committed in order, so it never sees one ahead of its predecessor.
func (s *store) page(ctx context.Context, from, limit int64) (page [][]byte, err error) {
	err = s.run(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		rows, err := conn.Query(ctx, pageSQL, from, limit)
		if err == nil {
			page, err = collect(rows, from)
		}
		return err
	})
	return page, err
}

func collect(rows pgx.Rows, from int64) ([][]byte, error) {
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (entry []byte, err error) {
		var n int64
		if err = row.Scan(&n, &entry); err == nil && n != from {
			err = missing(from)
		}
		from++
		return entry, err
	})
}

func missing(n int64) error { return fmt.Errorf("row %d is missing from bskyguard_ledger", n) }
