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

	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/ledgerfile/pgstore"
)

var errNoLedger = errors.New("there is no ledger")

// An ifMissing says whether opening a ledger that does not exist makes one. Only a command
// that can write the first entry does: to the others, a mistyped path would look like a ledger
// with nothing in it, and a pause of that would stop nothing. Its text is said of the new one.
type ifMissing string

const (
	mustExist   ifMissing = ""
	mayCreate   ifMissing = "it knows nothing that another ledger holds, such as bots, opt-outs or a pause"
	createCopy  ifMissing = "the copy goes there"
	createFirst ifMissing = "it keeps the drafts and the history"
)

// withLedger returns an action that opens the ledger, which must exist, and then runs action.
func (a *app) withLedger(action cli.ActionFunc) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		if err := a.open(ctx, mustExist); err != nil {
			return err
		}
		if a.batch == "" {
			return action(ctx, cmd)
		}
		// Without that batch, the action reports it, or takes the argument for something else.
		if r, err := a.ledger.Receipt(ctx, a.batch); err == nil {
			if !a.shows(r.Account) {
				return badInput("batch %s is from %s, and not from %s", a.batch, a.personOf(r.Account), a.personOf(a.only))
			}
			a.only = r.Account
		}
		return action(ctx, cmd)
	}
}

func (a *app) locate() (string, error) {
	if a.location != "" {
		return a.location, nil
	}
	return ledgerfile.DefaultPath()
}

// open opens the ledger that the run works on, as a.ledger. Run closes it.
func (a *app) open(ctx context.Context, create ifMissing) error {
	location, err := a.locate()
	if err != nil {
		return err
	}
	a.ledger, err = a.openAt(ctx, location, create)
	return err
}

func (a *app) openAt(ctx context.Context, location string, create ifMissing) (*ledgerfile.Ledger, error) {
	a.progress("opening the ledger")
	defer a.endProgress()
	missing := findLedger(ctx, location)
	if missing != nil && (create == mustExist || !errors.Is(missing, errNoLedger)) {
		return nil, missing
	}
	open := ledgerfile.OpenContext
	if isDatabase(location) {
		open = pgstore.Open
	}
	ledger, err := open(ctx, location, ledgerfile.WithLogger(a.logger(slog.LevelInfo)))
	if _, down := errors.AsType[*net.OpError](err); down {
		return nil, exitError{err, exitTryAgain}
	}
	if err == nil && missing != nil {
		a.warn("made a new ledger %s; %s", where(location), create)
	}
	return ledger, err
}

func isDatabase(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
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
