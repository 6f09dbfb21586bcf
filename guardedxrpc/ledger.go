package guardedxrpc

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"github.com/bskyguard/bskyguard/internal/engine"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// defaultLedgers holds the default ledger at each path, so that clients share it
// however many are built. None is ever closed.
var defaultLedgers sync.Map

// defaultLedger chooses the path now, and opens the file on first use.
func defaultLedger() func() (*ledgerfile.Ledger, error) {
	path, pathErr := ledgerfile.DefaultPath()
	if pathErr == nil && !strings.Contains(path, "://") { // Open refuses a URL.
		path, pathErr = filepath.Abs(path)
	}
	return func() (l *ledgerfile.Ledger, err error) {
		if known, ok := defaultLedgers.Load(path); ok {
			return known.(*ledgerfile.Ledger), nil
		}
		if err = pathErr; err == nil {
			l, err = ledgerfile.Open(path)
		}
		if err != nil {
			return nil, fmt.Errorf("%w (to use another ledger, set BSKYGUARD_LEDGER to a writable path or pass guardedxrpc.WithLedger)", err)
		}
		known, lost := defaultLedgers.LoadOrStore(path, l)
		if lost {
			_ = l.Close() // Another call opened it first.
		}
		return known.(*ledgerfile.Ledger), nil
	}
}

// engine returns the engine for one call, or why nothing may be sent.
func (c *config) engine(p lookup.Platform) (*engine.Engine, error) {
	if c.invalid != nil {
		return nil, c.invalid
	}
	l, err := c.ledger()
	if err == nil {
		err = (*ledger.Store)(l).Opened()
	}
	return &engine.Engine{Settings: c.current(), Ledger: (*ledger.Store)(l), Platform: p, Cache: &c.cache, KeptRules: &c.keptRules}, engine.Unavailable(err)
}
