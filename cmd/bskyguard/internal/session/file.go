package session

import (
	"bytes"
	"cmp"
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/gofrs/flock"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
)

// A file holds the session of one login host and identifier. The logins that were
// refused are in a second file, which the owner can delete by itself.
type file struct {
	login        Login
	path         string
	refusalsPath string
	unlock       func()
}

type keptSession struct {
	Session atclient.PasswordSessionData `json:"session"`
	PDS     string                       `json:"pds"`
	// Salt and Fingerprint identify the password that opened the session. A session
	// keeps that password's rights, so if it were reused under another password,
	// changing to an app password with DM access would seem to do nothing.
	Salt        string `json:"salt"`
	Fingerprint []byte `json:"fingerprint"`
}

type keptRefusals struct {
	Salt string `json:"salt"`
	// TurnedDown has each password that a host did not accept.
	TurnedDown []turnedDown `json:"turnedDown"`
	// LimitedHost takes no login before LimitedUntil.
	LimitedHost  string    `json:"limitedHost"`
	LimitedUntil time.Time `json:"limitedUntil"`
}

type turnedDown struct {
	Host        string `json:"host"`
	Fingerprint []byte `json:"fingerprint"`
	Error       string `json:"error"`
}

func lockFile(ctx context.Context, l Login) (*file, error) {
	if err := os.MkdirAll(l.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("keeping the session: %w", err)
	}
	key := sha256.Sum256([]byte(l.Host + "\n" + strings.ToLower(l.Identifier)))
	name := filepath.Join(l.Dir, fmt.Sprintf("%x", key[:16]))
	lock := flock.New(name+".json.lock", flock.SetPermissions(0o600))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, fmt.Errorf("keeping the session: %w", err)
	}
	return &file{login: l, path: name + ".json", refusalsPath: name + ".refused", unlock: func() { _ = lock.Unlock() }}, nil
}

// read returns the kept session. It has no tokens if the file is missing, damaged
// or from another password, and the caller then logs in and replaces it.
func (f *file) read() Session {
	kept := load[keptSession](f.path)
	s := Session{Data: kept.Session, PDS: kept.PDS}
	s.Data.Host = cmp.Or(s.Data.Host, f.login.Host)
	if !bytes.Equal(f.fingerprint(kept.Salt), kept.Fingerprint) {
		s.Data.AccessToken, s.Data.RefreshToken = "", ""
	}
	return s
}

func (f *file) write(s Session) error {
	salt := cmp.Or(load[keptSession](f.path).Salt, rand.Text())
	return store(f.path, keptSession{Session: s.Data, PDS: s.PDS, Salt: salt, Fingerprint: f.fingerprint(salt)})
}

// refusal returns the answer that a login to host is known to get, or nil.
func (f *file) refusal(host string) error {
	kept := load[keptRefusals](f.refusalsPath)
	fingerprint := f.fingerprint(kept.Salt)
	i := slices.IndexFunc(kept.TurnedDown, func(t turnedDown) bool { return t.Host == host && bytes.Equal(t.Fingerprint, fingerprint) })
	if i >= 0 {
		return &atclient.APIError{StatusCode: http.StatusUnauthorized, Name: kept.TurnedDown[i].Error}
	}
	if kept.LimitedHost == host && time.Now().Before(kept.LimitedUntil) {
		return &limitError{until: kept.LimitedUntil}
	}
	return nil
}

func (f *file) noteTurnedDown(host, errorName string) error {
	kept := load[keptRefusals](f.refusalsPath)
	kept.Salt = cmp.Or(kept.Salt, rand.Text())
	kept.TurnedDown = append(kept.TurnedDown, turnedDown{Host: host, Fingerprint: f.fingerprint(kept.Salt), Error: errorName})
	return store(f.refusalsPath, kept)
}

func (f *file) noteLimit(host string, until time.Time) error {
	kept := load[keptRefusals](f.refusalsPath)
	kept.LimitedHost, kept.LimitedUntil = host, until
	return store(f.refusalsPath, kept)
}

// fingerprint hashes the password. The hash is slow on purpose, so that someone
// who reads the file cannot quickly guess a password that a person chose.
func (f *file) fingerprint(salt string) []byte {
	known := cmp.Or(f.login.fingerprints, new(sync.Map))
	if key, ok := known.Load(salt); ok {
		return key.([]byte)
	}
	key, _ := pbkdf2.Key(sha256.New, f.login.Password, []byte(salt), 50_000, 16) // It fails only for a length that is out of range.
	known.Store(salt, key)
	return key
}

// load returns the zero T for a file that is missing or damaged.
func load[T any](path string) T {
	var contents, none T
	data, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(data, &contents) != nil {
		return none
	}
	return contents
}

func store[T any](path string, contents T) error {
	data, err := json.Marshal(contents)
	if err == nil {
		err = home.Replace(path, data)
	}
	if err != nil {
		return fmt.Errorf("keeping the session: %w", err)
	}
	return nil
}
