package command

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/ledgerfile/pgstore"
)

var errNoLedger = errors.New("there is no ledger")

// These say whether opening a ledger that does not exist makes one. Only a command that can
// write the first entry does: to the others, a mistyped path would look like a ledger
// with nothing in it, and a pause of that would stop nothing.
const (
	mustExist = false
	mayCreate = true
)

// withLedger returns an action that opens the ledger, which must exist, reads the
// receipt of the batch if one is named, and then runs action.
func (a *app) withLedger(action cli.ActionFunc) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) (err error) {
		if err := a.open(ctx, mustExist); err != nil {
			return err
		}
		if a.batch == "" || cmd.Name == "undo" && isPostAddress(a.batch) {
			return action(ctx, cmd)
		}
		if a.receipt, err = a.ledger.Receipt(ctx, a.batch); err != nil {
			return err
		}
		if !a.shows(a.receipt.Account) {
			return badInput("batch %s is from %s, and not from %s", a.batch, a.personOf(a.receipt.Account), a.personOf(a.only))
		}
		for _, i := range a.items {
			if n := len(a.receipt.Items); i >= n {
				return badInput("batch %s has %s, so there is no item %d", a.batch, plain.Count(n, "item"), i+1)
			}
		}
		a.only = a.receipt.Account
		return action(ctx, cmd)
	}
}

// locate fills in a.location, if --ledger did not.
func (a *app) locate() (err error) {
	if a.location == "" {
		a.location, err = ledgerfile.DefaultPath()
	}
	return err
}

// open opens the ledger that the run works on, as a.ledger. Run closes it.
func (a *app) open(ctx context.Context, create bool) (err error) {
	if err = a.locate(); err == nil {
		a.ledger, err = a.openAt(ctx, a.location, create)
	}
	return err
}

func (a *app) openAt(ctx context.Context, location string, create bool, opts ...ledgerfile.Option) (*ledgerfile.Ledger, error) {
	a.setBusy(true)
	missing := findLedger(ctx, location)
	if missing != nil && (!create || !errors.Is(missing, errNoLedger)) {
		return nil, missing
	}
	open := ledgerfile.OpenContext
	if isDatabase(location) {
		open = pgstore.Open
	}
	ledger, err := open(ctx, location, append(opts, ledgerfile.WithLogger(a.logger(slog.LevelInfo)))...)
	if _, down := errors.AsType[*net.OpError](err); down {
		return nil, exitError{err, exitTryAgain}
	}
	if err == nil && missing != nil {
		a.warn("made a new ledger %s", where(location))
	}
	return ledger, err
}

func isDatabase(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// isSameLedger reports whether two locations are one file, or one URL.
func isSameLedger(a, b string) bool {
	fileA, errA := os.Stat(a)
	fileB, errB := os.Stat(b)
	return a == b || errA == nil && errB == nil && os.SameFile(fileA, fileB)
}

func where(location string) string {
	if isDatabase(location) {
		return "in that database"
	}
	return "at " + location
}

// mistypedURL matches what must not become a file, which would be named after a password.
var mistypedURL = regexp.MustCompile(`(?i)://|password=|^\s*postgres(ql)?:`)

// findLedger returns errNoLedger if opening location would make a new ledger. It returns nil
// if it cannot tell: opening then meets the same error, and reports it without the password.
func findLedger(ctx context.Context, location string) error {
	var missing bool
	switch {
	case isDatabase(location):
		missing = lacksTables(ctx, location)
	case mistypedURL.MatchString(location):
		return badInput("a ledger is a file's path, or a URL that starts with postgres://")
	default:
		_, err := os.Stat(location)
		missing = errors.Is(err, fs.ErrNotExist)
	}
	if missing {
		return fmt.Errorf("%w %s", errNoLedger, where(location))
	}
	return nil
}

func lacksTables(ctx context.Context, url string) (lacks bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return false
	}
	defer pool.Close()
	return pool.QueryRow(ctx, "SELECT to_regclass('bskyguard_schema') IS NULL").Scan(&lacks) == nil && lacks
}
