// Package sqlite keeps a ledger in an SQLite database, in a file or in memory.
//
// It uses the driver's own connections and not database/sql, whose pool runs a
// goroutine: a ledger that is never closed, as the default one is not, would leak it.
package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

const (
	// maxConns leaves readers room beside the one writer.
	maxConns = 4
	// manyStatements is more than any commit but an import's has.
	manyStatements = 10_000
	// checkpointTimeout bounds the wait for readers of the write-ahead log.
	checkpointTimeout = 2 * time.Second

	magic = "SQLite format 3\x00"
)

// ErrNotDatabase is wrapped by the error for a file that holds something else.
var ErrNotDatabase = errors.New("it is not a bskyguard ledger")

var errReplaced = errors.New("the file was removed, emptied or replaced while it was open; start this program again")

// A database is a pool of connections to one ledger.
type database struct {
	path    string      // "" if it is no named file
	file    os.FileInfo // as it was opened
	filled  atomic.Bool // the file has been seen with something in it
	connect func(context.Context) (*conn, error)
	slots   chan struct{} // holds a token for each connection in use
	idle    *idleConns
}

type idleConns struct {
	mu     sync.Mutex
	conns  []*conn
	closed bool
}

func newDatabase(conns int, connect func(context.Context) (*conn, error)) *database {
	db := &database{connect: connect, slots: make(chan struct{}, conns), idle: new(idleConns)}
	// A connection's memory is not the garbage collector's.
	runtime.AddCleanup(db, func(idle *idleConns) { _ = idle.close() }, db.idle)
	return db
}

// Open opens the ledger at path, creating it and its directory, private to their
// owner, if need be. It leaves any other file as it is.
func Open(ctx context.Context, path string) (*ledger.Store, error) {
	db, err := openFile(path)
	if err != nil {
		return nil, fmt.Errorf("ledger %s: %w", path, err)
	}
	return ledger.Open(ctx, db)
}

// Memory returns an empty ledger that lasts as long as the process.
func Memory() *ledger.Store { return private(":memory:") }

// Temporary returns an empty ledger that may outgrow memory, and leaves no file.
func Temporary() *ledger.Store { return private("") }

// private returns a ledger that exists only for its one connection.
func private(name string) *ledger.Store {
	return ledger.New(newDatabase(1, func(ctx context.Context) (*conn, error) { return connectPrivate(ctx, name) }))
}

func openFile(path string) (*database, error) {
	if err := create(path); err != nil {
		return nil, err
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	info, err := identify(path)
	if err != nil {
		return nil, err
	}
	db := newDatabase(maxConns, func(ctx context.Context) (*conn, error) { return connectFile(ctx, uri(path, "&mode=rw")) })
	db.path, db.file = path, info
	return db, nil
}

// create makes an empty file at path unless there is one.
func create(path string) error {
	info, err := os.Stat(path)
	switch {
	case err == nil && !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case err == nil && info.Size() == 0:
		return os.Chmod(path, 0o600)
	case err == nil:
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return f.Close()
}

// identify checks that the file at path is empty or a database, before SQLite puts
// any other file beside it.
func identify(path string) (os.FileInfo, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	start, err := io.ReadAll(io.LimitReader(f, int64(len(magic))))
	if err != nil {
		return nil, err
	}
	// It holds zeros while another process writes its first page, for which SQLite will wait.
	if strings.Trim(string(start), "\x00") != "" && string(start) != magic {
		return nil, ErrNotDatabase
	}
	return f.Stat()
}

// Begin implements [ledger.Database].
func (db *database) Begin(ctx context.Context, mode ledger.Mode, first ...*ledger.Statement) (ledger.Transaction, error) {
	c, err := db.take(ctx, mode)
	if err != nil {
		return nil, err
	}
	tx := &transaction{db, c}
	if err = c.begin(ctx, mode); err == nil {
		err = tx.Run(ctx, first...)
	}
	if err != nil {
		c.singleUse = true
		tx.Rollback(ctx)
		return nil, err
	}
	return tx, nil
}

// take returns a connection, for release to take back.
func (db *database) take(ctx context.Context, mode ledger.Mode) (*conn, error) {
	if db.path != "" {
		// What went to a file that has lost its name would be lost with it.
		info, err := os.Stat(db.path)
		if err != nil || !os.SameFile(info, db.file) || info.Size() == 0 && db.filled.Load() {
			return nil, errReplaced
		}
		if info.Size() > 0 {
			db.filled.Store(true)
		}
	}
	select {
	case db.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for the ledger: %w", ctx.Err())
	}
	if c := db.idle.pop(); c != nil {
		return c, nil
	}
	c, err := db.connect(ctx)
	if mode == ledger.Read && db.path != "" && CannotWrite(err) {
		whyNotWritable := err
		if c, err = connectReadOnly(ctx, db.path); err != nil {
			err = errors.Join(whyNotWritable, err)
		}
	}
	if err != nil {
		<-db.slots
		return nil, explain(ctx, err)
	}
	return c, nil
}

func (db *database) release(c *conn) {
	// A connection that has failed may not recover with the disk. The only one to a
	// private database must stay.
	if c.singleUse && db.path != "" || !db.idle.push(c) {
		_ = c.close()
	}
	<-db.slots
}

func (idle *idleConns) pop() *conn {
	idle.mu.Lock()
	defer idle.mu.Unlock()
	if len(idle.conns) == 0 {
		return nil
	}
	// The last used has the most pages cached.
	c := idle.conns[len(idle.conns)-1]
	idle.conns = idle.conns[:len(idle.conns)-1]
	return c
}

func (idle *idleConns) push(c *conn) (kept bool) {
	idle.mu.Lock()
	defer idle.mu.Unlock()
	if !idle.closed {
		idle.conns = append(idle.conns, c)
	}
	return !idle.closed
}

func (idle *idleConns) close() (err error) {
	idle.mu.Lock()
	defer idle.mu.Unlock()
	for _, c := range idle.conns {
		err = errors.Join(err, c.close())
	}
	idle.conns, idle.closed = nil, true
	return err
}

// Checkpoint implements [ledger.Database]. After a crash, SQLite drops whatever
// follows a damaged frame of its write-ahead log, so this leaves the log empty.
func (db *database) Checkpoint(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkpointTimeout)
	defer cancel()
	return db.use(ctx, (*conn).emptyLog)
}

// Purge implements [ledger.Database]. secure_delete zeroes what is deleted, but not
// the copies that a row left behind when it moved within a page.
func (db *database) Purge(ctx context.Context) error {
	return db.use(ctx, func(c *conn) error {
		if err := c.Exec(`VACUUM`); err != nil {
			return err
		}
		return c.emptyLog()
	})
}

// use runs work outside a transaction.
func (db *database) use(ctx context.Context, work func(*conn) error) error {
	c, err := db.take(ctx, ledger.WriteSync)
	if err != nil {
		return err
	}
	defer db.release(c)
	c.SetInterrupt(ctx)
	return explain(ctx, work(c))
}

// Remote implements [ledger.Database].
func (*database) Remote() bool { return false }

// Path implements [ledger.Database].
func (db *database) Path() string { return db.path }

// Name implements [ledger.Database].
func (db *database) Name() string {
	if db.path == "" {
		return "in memory"
	}
	return db.path
}

// Close implements [ledger.Database]. The last process to close a file moves the
// write-ahead log into it, and removes the log.
func (db *database) Close() error { return db.idle.close() }

type transaction struct {
	db   *database
	conn *conn // nil once it has ended
}

func (tx *transaction) Run(ctx context.Context, statements ...*ledger.Statement) error {
	tx.conn.SetInterrupt(ctx)
	for _, s := range statements {
		if err := tx.conn.run(s); err != nil {
			tx.conn.singleUse = true
			return explain(ctx, err)
		}
	}
	return nil
}

func (tx *transaction) Commit(ctx context.Context, last ...*ledger.Statement) error {
	defer tx.Rollback(ctx)
	if len(last) > manyStatements {
		// An import comes back to the same pages of its indexes again and again.
		last = append([]*ledger.Statement{{SQL: `PRAGMA cache_size = -65536`}}, last...)
		tx.conn.singleUse = true
	}
	return tx.Run(ctx, append(last, &ledger.Statement{SQL: `COMMIT`})...)
}

func (tx *transaction) Rollback(ctx context.Context) {
	c := tx.conn
	if c == nil {
		return
	}
	tx.conn = nil
	c.SetInterrupt(context.WithoutCancel(ctx))
	if !c.GetAutocommit() && c.run(&ledger.Statement{SQL: `ROLLBACK`}) != nil {
		c.singleUse = true
	}
	tx.db.release(c)
}

// explain puts SQLite's error in the ledger's terms.
func explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil && isAny(err, sqlite3.INTERRUPT, sqlite3.BUSY):
		return fmt.Errorf("waiting for the ledger: %w", ctx.Err())
	case isAny(err, sqlite3.CORRUPT, sqlite3.NOTADB, sqlite3.IOERR_DATA):
		return fmt.Errorf("%w (%w)", ledger.ErrDamaged, err)
	case CannotWrite(err):
		return fmt.Errorf("it cannot be written, so nothing can be sent; is its disk full or read-only? (%w)", err)
	}
	return err
}

// CannotWrite reports whether err says that the disk is full or may only be read.
func CannotWrite(err error) bool {
	return isAny(err, sqlite3.FULL, sqlite3.READONLY, sqlite3.CANTOPEN, sqlite3.IOERR_WRITE, sqlite3.IOERR_SHMOPEN, sqlite3.IOERR_SHMSIZE)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
