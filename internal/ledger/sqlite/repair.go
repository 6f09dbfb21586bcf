package sqlite

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

// lenient opens a damaged file. A page with a wrong checksum still holds sound
// entries, which have checksums of their own. writable_schema makes SQLite pass over
// a damaged definition of a table, and a file that is shorter than its header says.
const lenient = "&mode=rw&_pragma=busy_timeout(60000)&_pragma=writable_schema(on)&_pragma=checksum_verification(off)"

// Repair makes the ledger at path sound, and returns what was lost. Other processes
// may keep it open. A sound ledger is left as it is.
func Repair(ctx context.Context, path string) ([]ledger.Loss, error) {
	losses, err := repair(ctx, path)
	switch err = explain(ctx, err); {
	case errors.Is(err, ledger.ErrDamaged): // Its message would say to run repair.
		return nil, fmt.Errorf("repairing %s: its header or the definitions of its tables cannot be read; restore a copy", path)
	case err != nil:
		return nil, fmt.Errorf("repairing %s: %w", path, err)
	}
	return losses, nil
}

func repair(ctx context.Context, path string) ([]ledger.Loss, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	checked, err := openFile(path)
	if err != nil {
		return nil, err
	}
	defer checked.Close()
	if isSound(ctx, checked) {
		return nil, nil
	}

	unchecked := newDatabase(1, func(ctx context.Context) (*conn, error) {
		return connect(ctx, uri(checked.path, lenient), func(*conn) error { return nil })
	})
	defer unchecked.Close()

	scratchPath := checked.path + ".repairing"
	removeFile(scratchPath)
	defer removeFile(scratchPath)
	scratch, err := openFile(scratchPath)
	if err != nil {
		return nil, err
	}
	defer scratch.Close()

	var losses []ledger.Loss
	err = overwrite(ctx, scratch, checked.path, func() (err error) {
		losses, err = ledger.New(scratch).Salvage(ctx, checked, unchecked)
		return err
	})
	if err != nil {
		return nil, err
	}
	return losses, checked.use(ctx, (*conn).emptyLog)
}

// isSound reads every page, entry and blob.
func isSound(ctx context.Context, db *database) bool {
	check := &ledger.Statement{SQL: `PRAGMA integrity_check(1)`}
	tx, err := db.Begin(ctx, ledger.Read, check)
	if err != nil {
		return false
	}
	tx.Rollback(ctx)
	return check.Rows[0].Text(0) == "ok" && ledger.New(db).Verify(ctx) == nil
}

// overwrite locks the database at path against writers, calls fill, and then gives it
// the pages of src in one transaction. Renaming src over it would leave other
// processes with the old file and the new one's log.
func overwrite(ctx context.Context, src *database, path string, fill func() error) error {
	return src.use(ctx, func(c *conn) error {
		backup, err := c.BackupInit("main", uri(path, lenient))
		if err != nil {
			return err
		}
		if _, err = backup.Step(0); err == nil {
			err = fill()
		}
		if err == nil {
			_, err = backup.Step(-1)
		}
		return errors.Join(err, backup.Close())
	})
}

// removeFile removes a database that nobody has open.
func removeFile(path string) {
	for _, suffix := range []string{"", "-wal", "-shm"} {
		_ = os.Remove(path + suffix)
	}
}
