// Package ledgerfile is the record of what an agent sealed, what the guards
// and the owner decided, and what really went out.
//
// A guarded client writes to its ledger by itself. An agent or its owner opens
// the same ledger to record bots and opt-outs, approve drafts, and read receipts
// and reports:
//
//	ledger, err := ledgerfile.Open("ledger.jsonl")
//	client := guardedxrpc.New(c, guardedxrpc.WithLedger(ledger))
//	err = ledger.MarkBot(ctx, did, "answers every post within a second")
//
// Under a policy with approval the ledger is also the agent's outbox:
// [Ledger.Pending] lists the drafts, and [Ledger.Approve] and [Ledger.Reject]
// decide them. [Ledger.Pause] stops every process that shares the ledger from
// writing.
//
// A ledger is append-only, apart from [Ledger.Compact] and [Ledger.Erase].
// An item's [State] is not stored but derived from the entries, so an error, a
// [Receipt] and the command line cannot disagree.
//
// [Open] keeps the entries in an SQLite file, [Memory] in the process, and
// package pgstore in PostgreSQL.
package ledgerfile
