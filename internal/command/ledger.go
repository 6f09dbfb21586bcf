package command

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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

// open sets a.ledger. Run closes it.
func (a *app) open(ctx context.Context, create bool) error {
	location, err := a.locate()
	if err == nil {
		a.ledger, err = a.openAt(ctx, location, create)
	}
	return err
}

func (a *app) openAt(ctx context.Context, location string, create bool) (*ledgerfile.Ledger, error) {
	defer a.progress("opening the ledger").stop()
	if isDatabase(location) {
		return openDatabase(ctx, location, create)
	}
	if err := checkFile(location, create); err != nil {
		return nil, err
	}
	return ledgerfile.Open(location)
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
