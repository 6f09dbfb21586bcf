package main

import (
	"context"
	"crypto/rand"
	"math"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

// A run opens with a race: every process starts batches of notes, and the
// hour's budget has room for two.
const (
	notes        = "com.example.note" // Unlike posts, these leave one to a request.
	notesInBatch = 5
	createPoints = 3
	raceBudget   = 2 * notesInBatch * createPoints
)

func raceJobs(processes int) []job {
	jobs := make([]job, 3*processes)
	for i := range jobs {
		jobs[i].Race = true
	}
	return jobs
}

// race tries one batch once. Most are held, and the audit counts what was stored.
func (w *worker) race(ctx context.Context) {
	items := make([]batchctx.Item, notesInBatch)
	for i := range items {
		items[i] = batchctx.Record(notes, map[string]string{"note": rand.Text()})
	}
	_, _ = guardedxrpc.Send(ctx, w.connect(w.ledger, guardedxrpc.WithWriteLimits(raceBudget, math.MaxInt)), items...)
}
