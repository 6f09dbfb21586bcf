package sqlite

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

// A conn is one connection, with its prepared statements.
type conn struct {
	*sqlite3.Conn
	prepared  map[string]*sqlite3.Stmt
	noSync    bool // its commits do not wait for the disk
	singleUse bool // it is to be closed after its transaction
}

// uri names the file at path, with options. modeof gives the write-ahead log, which
// holds texts, the file's own mode and owner.
func uri(path, options string) string {
	escape := func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }
	return "file:" + escape(filepath.ToSlash(path)) + "?vfs=" + vfsName + "&modeof=" + escape(path) + options
}

// connect opens a database and calls prepare. Waiting for a lock ends only with the
// caller's context.
func connect(ctx context.Context, name string, prepare func(*conn) error) (*conn, error) {
	raw, err := sqlite3.OpenContext(ctx, name)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: raw, prepared: map[string]*sqlite3.Stmt{}}
	c.SetInterrupt(ctx)
	// Without this, SQLite prepares a statement afresh for each value of a LIMIT.
	_, err = c.Config(sqlite3.DBCONFIG_ENABLE_QPSG, true)
	if err = errors.Join(err, c.BusyTimeout(24*time.Hour)); err == nil {
		err = c.whileBusy(func() error { return prepare(c) })
	}
	if err != nil {
		_ = c.close()
		return nil, err
	}
	return c, nil
}

// whileBusy repeats what SQLite does not wait for: a change of journal mode, and a
// checkpoint while another is under way.
func (c *conn) whileBusy(try func() error) error {
	for {
		err := try()
		if !errors.Is(err, sqlite3.BUSY) || c.GetInterrupt().Err() != nil {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

func connectPrivate(ctx context.Context, name string) (*conn, error) {
	// The limit is only reserved address space, and must leave room for blobs.
	ctx = sqlite3.WithMaxMemory(ctx, min(2<<30, math.MaxInt/8))
	return connect(ctx, name, (*conn).createTables)
}

var errNoChecksums = fmt.Errorf("%w: its pages have no checksums", ledger.ErrDamaged)

func connectFile(ctx context.Context, name string) (*conn, error) {
	c, err := connect(ctx, name, (*conn).prepareFile)
	if errors.Is(err, errNoChecksums) {
		// The driver may have read the header before another process had written it.
		return connect(ctx, name, (*conn).prepareFile)
	}
	return c, err
}

func (c *conn) prepareFile() error {
	if readOnly, _ := c.ReadOnly("main"); readOnly {
		return sqlite3.READONLY // Going on would leave a read-only log beside it.
	}
	isNew, err := c.isNew()
	if err == nil && isNew {
		err = c.createFile()
	}
	if err != nil {
		return err
	}
	// A flipped bit in the file's header could turn the checksums off.
	if on, err := c.value(`PRAGMA checksum_verification`); err != nil || on.Text(0) != "1" {
		return errors.Join(err, errNoChecksums)
	}
	return c.Exec(`PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 8000000`)
}

// connectReadOnly reads a ledger beside which nothing can be written, not even the
// shared index of the write-ahead log. Its connection serves one transaction, since
// it would miss or block another process's writes.
func connectReadOnly(ctx context.Context, path string) (*conn, error) {
	attempts := []string{"&immutable=1"}
	if log, err := os.Stat(path + "-wal"); err == nil && log.Size() > 0 {
		attempts = []string{"&mode=ro", "&mode=rw&_pragma=locking_mode(exclusive)"}
	}
	var failures error
	for _, options := range attempts {
		c, err := connect(ctx, uri(path, options), func(c *conn) error { return c.Exec(`SELECT 1 FROM bskyguard_schema`) })
		if err == nil {
			c.singleUse = true
			return c, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

// isNew reports whether the database is empty. If it is another program's, that is an error.
func (c *conn) isNew() (bool, error) {
	tables, err := c.value(`SELECT COUNT(*), COUNT(*) FILTER (WHERE name = 'bskyguard_schema') FROM sqlite_schema`)
	if err != nil {
		return false, err
	}
	if tables.Int(0) > 0 && tables.Int(1) == 0 {
		return false, errors.New("it is an SQLite database, but not a bskyguard ledger")
	}
	return tables.Int(0) == 0, nil
}

// createFile sets up an empty file. Other processes may be doing the same.
func (c *conn) createFile() error {
	// Eight spare bytes in each page make the driver keep a checksum there.
	if _, err := c.FileControl("main", sqlite3.FCNTL_RESERVE_BYTES, 8); err != nil {
		return err
	}
	if err := c.Exec(`PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL`); err != nil {
		return err
	}
	if err := c.createTables(); err != nil {
		return err
	}
	return c.emptyLog()
}

func (c *conn) createTables() error {
	if err := c.Exec(`BEGIN IMMEDIATE`); err != nil {
		return err
	}
	isNew, err := c.isNew()
	if err != nil {
		return err
	}
	if !isNew {
		return c.Exec(`ROLLBACK`)
	}
	schema := strings.NewReplacer("BIGINT", "INTEGER", "BYTEA", "BLOB", "/* WITHOUT ROWID */", "WITHOUT ROWID").Replace(ledger.Schema)
	return c.Exec(fmt.Sprintf(`%s; CREATE TABLE bskyguard_schema (version INTEGER NOT NULL);
		INSERT INTO bskyguard_schema VALUES (%d); COMMIT`, schema, ledger.Format))
}

func (c *conn) begin(ctx context.Context, mode ledger.Mode) error {
	c.SetInterrupt(ctx)
	if mode == ledger.Read {
		return explain(ctx, c.run(&ledger.Statement{SQL: `BEGIN`}))
	}
	if noSync := mode == ledger.WriteNoSync; noSync != c.noSync {
		// NORMAL syncs only around a checkpoint, which keeps the file sound.
		pragma := `PRAGMA synchronous = FULL`
		if noSync {
			pragma = `PRAGMA synchronous = NORMAL`
		}
		if err := c.Exec(pragma); err != nil {
			return explain(ctx, err)
		}
		c.noSync = noSync
	}
	return explain(ctx, c.run(&ledger.Statement{SQL: `BEGIN IMMEDIATE`}))
}

func (c *conn) emptyLog() error {
	return c.whileBusy(func() error {
		_, _, err := c.WALCheckpoint("main", sqlite3.CHECKPOINT_TRUNCATE)
		return err
	})
}

// value returns the first row of a query that always has one.
func (c *conn) value(sql string) (ledger.Row, error) {
	s := &ledger.Statement{SQL: sql}
	if err := c.run(s); err != nil {
		return nil, err
	}
	if len(s.Rows) == 0 {
		return nil, fmt.Errorf("%s gave no answer", sql)
	}
	return s.Rows[0], nil
}

func (c *conn) run(s *ledger.Statement) error {
	stmt, err := c.prepare(s.SQL)
	if err != nil {
		return err
	}
	for i, arg := range s.Args {
		if err := bind(stmt, i+1, arg); err != nil {
			return err
		}
	}
	for stmt.Step() {
		row := make(ledger.Row, stmt.ColumnCount())
		if err := stmt.Columns(row...); err != nil {
			return errors.Join(err, stmt.Reset())
		}
		s.Rows = append(s.Rows, row)
	}
	err = stmt.Err()
	_ = stmt.Reset()         // It repeats that error.
	_ = stmt.ClearBindings() // They may be large.
	return err
}

func (c *conn) prepare(sql string) (*sqlite3.Stmt, error) {
	if stmt := c.prepared[sql]; stmt != nil {
		return stmt, nil
	}
	// SQLite would number $2 first if it came first.
	stmt, _, err := c.PrepareFlags(strings.ReplaceAll(sql, "$", "?"), sqlite3.PREPARE_PERSISTENT)
	if err == nil {
		c.prepared[sql] = stmt
	}
	return stmt, err
}

func bind(stmt *sqlite3.Stmt, n int, value any) error {
	switch v := value.(type) {
	case int64:
		return stmt.BindInt64(n, v)
	case string:
		return stmt.BindText(n, v)
	case []byte:
		return stmt.BindBlob(n, v)
	}
	return fmt.Errorf("parameter %d has the type %T", n, value)
}

func (c *conn) close() error {
	c.SetInterrupt(context.Background())
	for _, stmt := range c.prepared {
		_ = stmt.Close() // It repeats the statement's last error.
	}
	return c.Close()
}

// The driver, as of v0.39.0, panics in a checkpoint of a database that has page
// checksums, can be mapped into memory, and was changed by another connection. So
// ledgers are opened through a file system whose files cannot be mapped.
const vfsName = "bskyguard"

func init() { vfs.Register(vfsName, unmappedVFS{vfs.Find("os").(vfs.VFSFilename)}) }

type unmappedVFS struct{ vfs.VFSFilename }

// unmappedFile is all that an ordinary file can do, but for [vfs.FileMemoryMapper].
type unmappedFile interface {
	vfs.FileSharedMemory
	vfs.FileLockState
	vfs.FileHasMoved
	vfs.FileSizeHint
	vfs.FilePersistWAL
	vfs.FilePowersafeOverwrite
}

func (v unmappedVFS) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	file, opened, err := v.VFSFilename.OpenFilename(name, flags)
	if flags&vfs.OPEN_WAL != 0 && err != nil {
		// The log may hold entries, and the driver opens it only for writing.
		file, opened, err = v.VFSFilename.OpenFilename(name, flags&^(vfs.OPEN_READWRITE|vfs.OPEN_CREATE)|vfs.OPEN_READONLY)
	}
	if f, ok := file.(unmappedFile); ok {
		file = struct{ unmappedFile }{f}
	}
	return file, opened, err
}
