// Package pgstore keeps a ledger in PostgreSQL, for agents that run as replicas
// or on hosts whose disk is not kept:
//
//	ledger, err := pgstore.Open(ctx, os.Getenv("DATABASE_URL"))
//	client := guardedxrpc.New(c, guardedxrpc.WithLedger(ledger))
//
// The tables are those of a ledger file, and
// [ledgerfile.Copy] moves a ledger either way. A write is checked and claimed in one
// transaction, so replicas that race for an item send it once.
//
// For your own SQL, the view bskyguard_entries has the entries as jsonb. It and the
// tables are found, or else created, by the
// connection's search_path, so a database holds one ledger for each schema.
//
// Only a program that imports this package links the pgx driver.
package pgstore
