package pgstore

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// schemaVersion is the version of the tables in schema.sql. The entries in them
// have a version of their own.
const schemaVersion = 1

//go:embed schema.sql
var schemaSQL string

const versionSQL = `SELECT version FROM bskyguard_schema`

// install creates the tables if they are missing, checks their version, and
// finds out whether this role may use the index.
func (s *store) install(ctx context.Context) error {
	return s.run(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		if _, err := conn.Exec(ctx, schemaSQL); err != nil {
			return err
		}
		if err := checkVersion(conn.QueryRow(ctx, versionSQL)); err != nil {
			return err
		}
		if err := conn.QueryRow(ctx, blobTableSQL).Scan(&s.blobTable); err != nil {
			return err
		}
		var reads bool
		err := conn.QueryRow(ctx, rightsSQL).Scan(&reads, &s.writesIndex)
		s.readsIndex.Store(reads)
		return err
	})
}

func checkVersion(row pgx.Row) error {
	var version int
	if err := row.Scan(&version); err != nil {
		return fmt.Errorf("reading bskyguard_schema: %w", err)
	}
	if version > schemaVersion {
		return fmt.Errorf("%w (its tables have version %d, and this release reads %d)", journal.ErrNewerFormat, version, schemaVersion)
	}
	return nil
}
