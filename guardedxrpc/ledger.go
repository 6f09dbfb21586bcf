package guardedxrpc

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"github.com/bskyguard/bskyguard/internal/engine"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/journal/filestore"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// defaultLedgers holds the default ledger at each path, so that clients share it
// however many are built. An open ledger file holds no descriptor, so none is
// ever closed.
var defaultLedgers sync.Map

// defaultLedger chooses the path now, and creates the file on first use. Nothing
// is read or locked until a call does so, under that call's own context.
func defaultLedger() func() (*ledgerfile.Ledger, error) {
	path, pathErr := ledgerfile.DefaultPath()
	if strings.Contains(path, "://") { // It is not repeated, since it may hold a password.
		pathErr = errors.New("the ledger's path is a URL, not a file; open a database with pgstore.Open")
	} else if pathErr == nil {
		path, pathErr = filepath.Abs(path)
	}
	return func() (*ledgerfile.Ledger, error) {
		known, ok := defaultLedgers.Load(path)
		if !ok {
			var store *filestore.Store
			err := pathErr
			if err == nil {
				store, err = filestore.Open(path)
			}
			if err != nil {
				return nil, fmt.Errorf("%w (to use another ledger, set BSKYGUARD_LEDGER to a writable path or pass guardedxrpc.WithLedger)", err)
			}
			known, _ = defaultLedgers.LoadOrStore(path, (*ledgerfile.Ledger)(journal.New(store)))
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
		err = (*journal.Journal)(l).Opened()
	}
	return &engine.Engine{Settings: c.current(), Ledger: (*journal.Journal)(l), Platform: p, Cache: &c.cache}, engine.Unavailable(err)
}
