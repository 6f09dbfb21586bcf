package pgstore

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// Open opens the ledger in the database at url, creating its tables if need be.
// Any number of processes may do so at once. The url is a postgres:// URL or a
// keyword/value string, and the PG* environment variables fill in what it
// leaves out. No error repeats its password.
//
// ctx covers only the opening. While the database is down the ledger's methods
// return errors, and a guarded client sends nothing; both carry on by themselves
// when it is back. Close the ledger to release its connections.
//
// Tables that a later release has upgraded are refused with an error that wraps
// [ledgerfile.ErrNewerFormat].
func Open(ctx context.Context, url string) (*ledgerfile.Ledger, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	s := &store{name: describe(config), holdLimit: tune(config)}
	s.source = source{store: s}
	if s.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
		return nil, s.named(err)
	}
	if err := s.install(ctx); err != nil {
		s.pool.Close()
		return nil, s.named(fmt.Errorf("opening it: %w", err))
	}
	j, err := journal.Open(ctx, s)
	return (*ledgerfile.Ledger)(j), err
}
