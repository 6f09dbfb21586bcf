package ledgerfile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
	"github.com/bskyguard/bskyguard/internal/migrate"
)

// A Ledger records batches, decisions and outcomes for any number of accounts.
// Get one from [Open], [Memory] or pgstore.Open.
//
// Every method sees what others have recorded, and returns only once
// its own entries are durable. A Ledger is safe for concurrent use, and its
// storage may be shared by several processes. The methods of a nil or zero
// Ledger return an error.
type Ledger ledger.Store

// ErrNoBatch is wrapped by the error for a batch ID that the ledger lacks.
var ErrNoBatch = ledger.ErrNoBatch

// ErrNewerFormat is wrapped by the error for a ledger that a later release of
// this library has written to.
var ErrNewerFormat = ledger.ErrNewerFormat

// ErrDamaged is wrapped by the error for a ledger that is not as it was written.
// Nothing is sent on the strength of what is damaged; see [Repair].
var ErrDamaged = ledger.ErrDamaged

// Open opens the ledger file at path, creating it and its directory, private
// to their owner, if need be. The file is an SQLite database, whatever its name.
//
// Open takes as long at any size, so damage may be found only by the call that
// reads it. A ledger on a full or read-only disk opens for reading.
//
// A ledger of release 0.1 or 0.2 is first upgraded, which takes longer. Those
// releases can then no longer use it.
func Open(path string) (*Ledger, error) { return OpenContext(context.Background(), path) }

// OpenContext is [Open] with options. ctx covers only the opening; if it ends during
// an upgrade, the ledger is left as it was.
func OpenContext(ctx context.Context, path string, opts ...Option) (*Ledger, error) {
	if err := checkPath(path); err != nil {
		return nil, err
	}
	j, err := migrate.OpenFile(ctx, path, migrate.NewOptions(opts))
	return (*Ledger)(j), err
}

// An Option changes how a ledger is opened.
type Option func(*migrate.Options)

// WithLogger has the progress of an upgrade logged to log, in place of [slog.Default].
func WithLogger(log *slog.Logger) Option { return func(o *migrate.Options) { o.Log = log } }

// checkPath does not repeat a URL, which may hold a password.
func checkPath(path string) error {
	switch {
	case path == "":
		return errors.New("the ledger's path is empty")
	case strings.Contains(path, "://"):
		return errors.New("the ledger's path is a URL, not a file; open a database with pgstore.Open")
	}
	return nil
}

// Memory returns an empty ledger that behaves like a file and lasts as long as
// the process. It is for tests: an agent that used it would forget every bot.
func Memory() *Ledger { return (*Ledger)(sqlite.Memory()) }

// DefaultPath returns the file that a guarded client uses when it is given no
// ledger: $BSKYGUARD_LEDGER, or else ledger.jsonl in $BSKYGUARD_HOME, which by
// default is bskyguard under [os.UserConfigDir].
func DefaultPath() (string, error) {
	if path := os.Getenv("BSKYGUARD_LEDGER"); path != "" {
		return path, nil
	}
	if home := strings.TrimSpace(os.Getenv("BSKYGUARD_HOME")); home != "" {
		return filepath.Join(home, "ledger.jsonl"), nil
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("finding the default ledger: %w", err)
	}
	return filepath.Join(dir, "bskyguard", "ledger.jsonl"), nil
}

// SetClock replaces time.Now for the ledger and every client that uses it, so
// that a test can make an hour pass. Nil restores it.
func (l *Ledger) SetClock(now func() time.Time) { l.ledger().SetClock(now) }

// Writable returns why the ledger could not record a send, such as a full disk, or
// nil. It is for health checks, and finds out by writing.
func (l *Ledger) Writable(ctx context.Context) error { return l.ledger().Writable(ctx) }

// Close releases the ledger. A client that still uses it can send nothing.
func (l *Ledger) Close() error { return l.ledger().Close() }

func (l *Ledger) ledger() *ledger.Store { return (*ledger.Store)(l) }

// required rejects the blank value of an argument that goes on the record.
func required(name, value string) error {
	if strings.TrimSpace(value) == "" {
		return fmt.Errorf("%s must not be blank", name)
	}
	return nil
}
