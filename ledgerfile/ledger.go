// Package ledgerfile is the record of what an agent sealed, what the guards
// and the owner decided, and what really went out.
//
// A guarded client writes to its ledger by itself. An agent or its owner opens
// the same ledger to record bots and opt-outs, approve drafts, and read receipts
// and reports:
//
//	ledger, err := ledgerfile.Open("ledger.jsonl")
//	client := guardedxrpc.New(c, guardedxrpc.WithLedger(ledger))
//	err = ledger.MarkBot(ctx, did, "answers every post within a second")
//
// Under a policy with approval the ledger is also the agent's outbox:
// [Ledger.Pending] lists the drafts, and [Ledger.Approve] and [Ledger.Reject]
// decide them. [Ledger.Pause] stops every process that shares the ledger from
// writing.
//
// A ledger is append-only, apart from [Ledger.Compact] and [Ledger.Erase].
// An item's [State] is not stored but derived from the entries, so an error, a
// [Receipt] and the command line cannot disagree.
//
// [Open] keeps the entries in an SQLite file, [Memory] in the process, and
// package pgstore in PostgreSQL.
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

	"github.com/bluesky-social/indigo/atproto/syntax"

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
	store, err := migrate.OpenFile(ctx, path, migrate.NewOptions(opts))
	return (*Ledger)(store), err
}

// An Option changes how a ledger is opened.
type Option func(*migrate.Options)

// WithLogger has the progress of an upgrade logged to log, in place of [slog.Default].
func WithLogger(log *slog.Logger) Option { return func(o *migrate.Options) { o.Log = log } }

// WithoutUpgrade leaves a ledger of release 0.1 or 0.2 as it is, as for the source of a [Copy].
// What it holds at that moment is read into a temporary file, while its writers wait, and
// every write is refused. A ledger in today's format opens as usual.
func WithoutUpgrade() Option { return func(o *migrate.Options) { o.NoUpgrade = true } }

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
func (l *Ledger) SetClock(now func() time.Time) { l.store().SetClock(now) }

// Now returns the time by the ledger's clock; see [Ledger.SetClock].
func (l *Ledger) Now() time.Time {
	if l.store().Opened() != nil {
		return time.Now().UTC()
	}
	return l.store().Now()
}

// Version returns a number that changes whenever something is recorded. It is
// cheap enough to poll, and fails if the ledger cannot be read.
func (l *Ledger) Version(ctx context.Context) (int64, error) {
	return ledger.Query(ctx, l.store(), func(tx *ledger.Tx) (int64, error) { return tx.LastSeq(), nil })
}

// Writable returns why the ledger could not record a send, such as a full disk, or
// nil. It is for health checks, and finds out by writing.
func (l *Ledger) Writable(ctx context.Context) error { return l.store().Writable(ctx) }

// Begin makes audits of an account go back to the present. Otherwise they go back to the
// ledger's first entry or audit, whichever account that was for. It does nothing if the
// account has begun, or if the ledger has history of it.
func (l *Ledger) Begin(ctx context.Context, account syntax.DID) error {
	return l.store().Begin(ctx, account)
}

// Note returns what [Ledger.SetNote] last stored under name, or "".
func (l *Ledger) Note(ctx context.Context, name string) (string, error) {
	return l.store().Note(ctx, name)
}

// SetNote stores a small value for a program's own use, such as which drafts it has
// told the owner of. A note is no entry, and is in no history. Erase does not reach
// it, so it must hold nobody's text.
func (l *Ledger) SetNote(ctx context.Context, name, value string) error {
	return l.store().SetNote(ctx, name, value)
}

// Blob returns a file that the ledger keeps for a draft, such as an image that
// awaits approval. It never returns bytes that do not have that CID.
func (l *Ledger) Blob(ctx context.Context, cid string) ([]byte, error) {
	return l.store().Blob(ctx, cid)
}

// Close releases the ledger. A client that still uses it can send nothing.
func (l *Ledger) Close() error { return l.store().Close() }

func (l *Ledger) store() *ledger.Store { return (*ledger.Store)(l) }

// required rejects the blank value of an argument that goes on the record.
func required(name, value string) error {
	if strings.TrimSpace(value) == "" {
		return fmt.Errorf("%s must not be blank", name)
	}
	return nil
}
