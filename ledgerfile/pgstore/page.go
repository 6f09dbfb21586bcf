package pgstore

import (
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// pageSize bounds the rows in memory, and those read while holding the lock.
const pageSize = 1000

// Rows are committed in order, so a read never sees one ahead of its predecessor.
const pageSQL = `SELECT n, entry FROM bskyguard_ledger WHERE n > $1::bigint ORDER BY n LIMIT $2::bigint`

// collect reads the result of pageSQL, whose first row is to have the place at.
func collect(rows pgx.Rows, at int64) ([]journal.Row, error) {
	return pgx.CollectRows(rows, func(result pgx.CollectableRow) (journal.Row, error) {
		row := journal.Row{At: at}
		at++
		err := result.Scan(&row.End, &row.Data)
		if err == nil && row.End != at {
			err = missing(at)
		}
		return row, err
	})
}

func missing(n int64) error { return fmt.Errorf("row %d is missing from bskyguard_ledger", n) }
