package command

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/ledgerfile/pgstore"
)

func isDatabase(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

func openDatabase(ctx context.Context, url string, create bool, opts ...ledgerfile.Option) (*ledgerfile.Ledger, error) {
	if !create && lacksLedger(ctx, url) {
		return nil, fmt.Errorf("%w in that database", errNoLedger)
	}
	ledger, err := pgstore.Open(ctx, url, opts...)
	if _, down := errors.AsType[*net.OpError](err); down {
		return nil, exitError{err, exitTryAgain}
	}
	return ledger, err
}

// lacksLedger reports whether the database has no ledger table, which pgstore.Open
// would create. It reports false if it cannot tell: pgstore.Open then meets the
// same error, and reports it without the password.
func lacksLedger(ctx context.Context, url string) (lacks bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return false
	}
	defer pool.Close()
	return pool.QueryRow(ctx, "SELECT to_regclass('bskyguard_schema') IS NULL").Scan(&lacks) == nil && lacks
}
