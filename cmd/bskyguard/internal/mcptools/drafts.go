package mcptools

import (
	"context"
	"crypto/sha256"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/bskyguard/bskyguard/ledgerfile"
)

// maxRemembered is more calls than can have drafts waiting under the default limit.
const maxRemembered = 1024

// drafts remembers which calls of send left a batch waiting. Models and MCP
// clients both repeat a call, and the owner should not be asked twice.
type drafts struct {
	flight singleflight.Group

	mu      sync.Mutex
	batches map[string]string // by a hash of the arguments
}

// once returns the receipt of the batch that the same arguments made, if any of
// it still waits. Otherwise it calls send, once for all who ask at the time.
func (d *drafts) once(ctx context.Context, l *ledgerfile.Ledger, arguments []byte, send func() (ledgerfile.Receipt, error)) (ledgerfile.Receipt, error) {
	hash := sha256.Sum256(arguments)
	key := string(hash[:])
	r, err, _ := d.flight.Do(key, func() (any, error) {
		if batch := d.batch(key); batch != "" {
			if r, err := l.Receipt(ctx, batch); err != nil || r.Count(ledgerfile.AwaitingApproval) > 0 {
				return r, err
			}
		}
		r, err := send()
		if r.Count(ledgerfile.AwaitingApproval) > 0 {
			d.remember(key, r.Batch)
		}
		return r, err
	})
	return r.(ledgerfile.Receipt), err
}

func (d *drafts) batch(key string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.batches[key]
}

func (d *drafts) remember(key, batch string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.batches == nil || len(d.batches) == maxRemembered {
		d.batches = map[string]string{}
	}
	d.batches[key] = batch
}
