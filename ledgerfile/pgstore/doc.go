// Package pgstore keeps a ledger in PostgreSQL, for agents that run as replicas
// or on hosts with no lasting disk:
//
//	ledger, err := pgstore.Open(ctx, os.Getenv("DATABASE_URL"))
//	client := guardedxrpc.New(c, guardedxrpc.WithLedger(ledger))
//
// The entries are those of a ledger file, a row for a line, and
// [ledgerfile.Copy] moves them either way. A write is checked and claimed in one
// transaction, so replicas that race for an item send it once.
//
// The ledger is the table bskyguard_ledger. For SQL, the view bskyguard_entries
// has the same rows as jsonb. Both are found, or else created, by the
// connection's search_path, so a database holds one ledger for each schema.
//
// Only a program that imports this package links the pgx driver.
package pgstore
