package session

import (
	"bytes"
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/gofrs/flock"
)

// A file holds the session of one account on one host.
type file struct {
	path     string
	host     string
	password string
}

type contents struct {
	Session atclient.PasswordSessionData `json:"session"`
	// Salt and Fingerprint identify the password that opened the session. A session
	// keeps that password's rights, so if it were reused under another password,
	// changing to an app password with DM access would seem to do nothing.
	Salt        string `json:"salt"`
	Fingerprint []byte `json:"fingerprint"`
}

func fileFor(l Login) file {
	key := sha256.Sum256([]byte(l.Host + "\n" + strings.ToLower(l.Identifier)))
	return file{path: filepath.Join(l.Dir, fmt.Sprintf("%x.json", key[:16])), host: l.Host, password: l.Password}
}

func (f file) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return nil, fmt.Errorf("keeping the session: %w", err)
	}
	l := flock.New(f.path+".lock", flock.SetPermissions(0o600))
	if _, err := l.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, fmt.Errorf("keeping the session: %w", err)
	}
	return func() { _ = l.Unlock() }, nil
}

// read returns the kept session. It reports false if the file is missing, damaged
// or from another password, and the caller then logs in and replaces it.
func (f file) read() (atclient.PasswordSessionData, bool) {
	var c contents
	data, err := os.ReadFile(f.path)
	if err != nil || json.Unmarshal(data, &c) != nil || c.Session.Host != f.host {
		return c.Session, false
	}
	fingerprint, err := f.fingerprint(c.Salt)
	return c.Session, err == nil && bytes.Equal(fingerprint, c.Fingerprint)
}

// write replaces the file in one step, so that a crash or another run never
// meets half a token.
func (f file) write(session atclient.PasswordSessionData) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("keeping the session: %w", err)
		}
	}()
	c := contents{Session: session, Salt: rand.Text()}
	if c.Fingerprint, err = f.fingerprint(c.Salt); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(f.path), "new-*") // private to its owner
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if err := errors.Join(json.NewEncoder(temp).Encode(c), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), f.path)
}

// fingerprint hashes the password. The hash is slow on purpose, so that someone
// who reads the file cannot quickly guess a password that a person chose.
func (f file) fingerprint(salt string) ([]byte, error) {
	return pbkdf2.Key(sha256.New, f.password, []byte(salt), 50_000, 16)
}
