package guardedxrpc

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// opened holds the default ledger at each path, so that an agent that builds a
// client for every call does not read the whole file for every call. An open
// ledger file holds no descriptor, so none is ever closed.
var opened sync.Map

// defaultLedger chooses the path now, and opens it on first use.
func defaultLedger() func() (*ledgerfile.Ledger, error) {
	path, pathErr := ledgerfile.DefaultPath()
	if pathErr == nil && !strings.Contains(path, "://") {
		path, pathErr = filepath.Abs(path)
	}
	return func() (l *ledgerfile.Ledger, err error) {
		known, ok := opened.Load(path)
		if !ok {
			if err = pathErr; err == nil {
				l, err = ledgerfile.Open(path)
			}
			if err != nil {
				return nil, fmt.Errorf("%w (to use another ledger, set BSKYGUARD_LEDGER to a writable path or pass guardedxrpc.WithLedger)", err)
			}
			known, _ = opened.LoadOrStore(path, l)
		}
		return known.(*ledgerfile.Ledger), nil
	}
}

// journal returns the ledger's engine, or why nothing may be sent.
func (c *config) journal() (*journal.Journal, error) {
	if c.invalid != nil {
		return nil, c.invalid
	}
	l, err := c.ledger()
	if err == nil {
		err = (*journal.Journal)(l).Opened()
	}
	return (*journal.Journal)(l), unavailable(err)
}

// decide runs fn with the ledger locked, and returns its verdict once what it
// appended is durable. A refusal is recorded just as a pass is.
func decide(ctx context.Context, j *journal.Journal, fn func(*journal.Tx) error) (verdict error) {
	if err := j.Update(ctx, func(tx *journal.Tx) error { verdict = fn(tx); return nil }); err != nil {
		return unavailable(err)
	}
	return verdict
}
