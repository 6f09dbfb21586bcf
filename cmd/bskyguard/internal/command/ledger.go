package command

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"

	"github.com/bskyguard/bskyguard/ledgerfile"
)

// ledgerState is the ledger that a run works on.
type ledgerState struct {
	location string // --ledger
	ledger   *ledgerfile.Ledger
}

var errNoLedger = errors.New("there is no ledger")

const newLedgerWarning = "it knows nothing that another ledger holds, such as bots, opt-outs or a pause"

// Whether opening a ledger that does not exist makes one. Only a command that
// can write the first entry does: to the others, a mistyped path would look like
// a ledger with nothing in it.
const (
	mustExist = false
	mayCreate = true
)

func (a *app) locate() (string, error) {
	if a.location != "" {
		return a.location, nil
	}
	return ledgerfile.DefaultPath()
}

// open opens the ledger that the run works on, as a.ledger. Run closes it.
func (a *app) open(ctx context.Context, create bool) error {
	location, err := a.locate()
	if err != nil {
		return err
	}
	if a.ledger, err = a.openAt(ctx, location, create); err != nil {
		return err
	}
	return a.narrow(ctx)
}

func (a *app) openAt(ctx context.Context, location string, create bool) (*ledgerfile.Ledger, error) {
	p := a.progress("opening the ledger")
	defer p.stop()
	log := ledgerfile.WithLogger(slog.New(afterProgress{a.logger(slog.LevelInfo).Handler(), p}))
	if isDatabase(location) {
		isNew := create && lacksLedger(ctx, location)
		ledger, err := openDatabase(ctx, location, create, log)
		if isNew && err == nil {
			a.warn("made a new ledger in that database; %s", newLedgerWarning)
		}
		return ledger, err
	}
	if err := checkFile(location, create); err != nil {
		return nil, err
	}
	_, missing := os.Stat(location)
	ledger, err := ledgerfile.OpenContext(ctx, location, log)
	if missing != nil && err == nil {
		a.warn("made a new ledger at %s; %s", location, newLedgerWarning)
	}
	return ledger, err
}

// afterProgress erases a line of progress before it logs.
type afterProgress struct {
	slog.Handler
	line *progress
}

func (h afterProgress) Handle(ctx context.Context, r slog.Record) error {
	h.line.stop()
	return h.Handler.Handle(ctx, r)
}

func checkFile(path string, create bool) error {
	// A mistyped URL must not become a file that is named after its password.
	lower := strings.ToLower(strings.TrimSpace(path))
	if strings.Contains(lower, "://") || strings.Contains(lower, "password=") || strings.HasPrefix(lower, "postgres:") || strings.HasPrefix(lower, "postgresql:") {
		return badInput("a ledger is a file's path, or a URL that starts with postgres://")
	}
	if _, err := os.Stat(path); !create && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w at %s", errNoLedger, path)
	}
	return nil
}
