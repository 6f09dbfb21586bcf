// Package home keeps what setup writes: the accounts with their policies, and the
// people who may use the owner's page. docs/cli.md describes its files.
package home

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/bskyguard/bskyguard/internal/textfile"
)

const maxFileBytes = 4 << 20

// A Fault is an error that the user can put right: a name that is not there, or a file
// that cannot be used.
type Fault string

func (f Fault) Error() string { return string(f) }

// ErrNoDir is the error of a change to a Dir that is "".
const ErrNoDir = Fault("set $BSKYGUARD_HOME to a folder to keep the accounts in")

// A Dir is the folder's path. It need not exist, and "" is a folder with nothing in it.
type Dir string

// Sessions returns the folder of the logins, and of the visits to the page, or "".
func (d Dir) Sessions() string {
	if d == "" {
		return ""
	}
	return d.path("sessions")
}

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// read returns the zero T for a file that does not exist.
func read[T any](d Dir, name string) (contents T, err error) {
	if d == "" {
		return contents, nil
	}
	f, err := os.Open(d.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return contents, nil
	}
	if err != nil {
		return contents, err
	}
	defer f.Close()
	text, err := textfile.Read(f, maxFileBytes)
	if err == nil {
		err = json.Unmarshal([]byte(text), &contents)
	}
	if err != nil {
		return contents, Fault(fmt.Sprintf("%s cannot be read: %v", d.path(name), err))
	}
	return contents, nil
}

// update changes a file under a lock that all processes share. It writes nothing if
// change fails.
func update[T any](ctx context.Context, d Dir, name string, change func(*T) error) error {
	if d == "" {
		return ErrNoDir
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	lock := flock.New(d.path("lock"), flock.SetPermissions(0o600))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()

	contents, err := read[T](d, name)
	if err != nil {
		return err
	}
	if err := change(&contents); err != nil {
		return err
	}
	data, err := json.MarshalIndent(contents, "", "  ")
	if err != nil {
		return err
	}
	return Replace(d.path(name), append(data, '\n'))
}

// Replace writes a file that only its owner can read. It does so in one step, so that
// neither a crash nor another process meets half of it.
func Replace(path string, data []byte) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "new-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
