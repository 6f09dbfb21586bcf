package main

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/ledgerfile/pgstore"
)

// newLedger returns the place of a run's ledger: a file in dir, or else a new
// schema in the database server, which is left there.
func newLedger(dir, server string) (string, error) {
	if server == "" {
		return filepath.Join(dir, "ledger.db"), nil
	}
	schema, separator := ledgertest.UniqueName(), "?"
	if strings.Contains(server, "?") {
		separator = "&"
	}
	return server + separator + "search_path=" + schema, ledgertest.Exec(server, "CREATE SCHEMA "+schema)
}

func openLedger(ctx context.Context, location string) (*ledgerfile.Ledger, error) {
	if strings.Contains(location, "://") {
		return pgstore.Open(ctx, location)
	}
	return ledgerfile.OpenContext(ctx, location)
}
