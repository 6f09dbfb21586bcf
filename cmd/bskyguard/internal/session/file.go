package session

import (
	"cmp"
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
)

// directoryTimeout is short, because a run goes on without the directory.
const directoryTimeout = 5 * time.Second

// remedies has the answers to a login that the same password would get again, and
// what the owner can do about each.
var remedies = map[string]string{
	"AuthenticationRequired":  "the password is wrong or was revoked, so make a new app password",
	"AuthFactorTokenRequired": "this is the main password of an account with two-factor login, and each try emails a code, so use an app password",
	"AccountTakedown":         "the server has taken the account down",
}

// A file is where all runs keep the session of one login host and identifier.
type file struct {
	Login
	path        string
	fingerprint string // of the password
	kept        contents
}

type contents struct {
	// Session is what Host gave, which is the Login's host until the account has moved.
	Session Session `json:"login"`
	Host    string  `json:"host"`
	// PDS is "" until a server is known to take Host's tokens.
	PDS string `json:"pds"`
	// Fingerprint is of the password that opened the session. A session keeps that
	// password's rights, so if it were reused under another password, changing to an
	// app password with DM access would seem to do nothing.
	Fingerprint string `json:"fingerprint"`
	// Refusals has the logins that failed for good, by host and fingerprint, and the
	// latest limit on logins, by host.
	Refusals map[string]*refusal `json:"refusals"`
}

// fileOf makes no request, and reads nothing.
func fileOf(l Login) *file {
	name := sha256.Sum256([]byte(l.Host + "\n" + strings.ToLower(l.Identifier)))
	// The hash is slow, so that someone who reads the file cannot quickly guess a password that a person chose.
	key, _ := pbkdf2.Key(sha256.New, l.Password, name[:], 50_000, 16) // It fails only for a length that is out of range.
	return &file{Login: l, path: filepath.Join(l.Dir, fmt.Sprintf("%x.json", name[:16])), fingerprint: fmt.Sprintf("%x", key)}
}

// Forget deletes the kept session, and the record of refused logins.
func Forget(ctx context.Context, l Login) error {
	f := fileOf(l)
	unlock, err := f.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.Remove(f.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// lock waits for other runs, and reads the file. One that is missing or damaged is empty.
func (f *file) lock(ctx context.Context) (unlock func(), _ error) {
	if err := os.MkdirAll(f.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("keeping the session: %w", err)
	}
	lock := flock.New(f.path+".lock", flock.SetPermissions(0o600))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, fmt.Errorf("keeping the session: %w", err)
	}
	f.kept = contents{Host: f.Host, Refusals: map[string]*refusal{}}
	if data, err := os.ReadFile(f.path); err == nil {
		_ = json.Unmarshal(data, &f.kept)
	}
	return func() { _ = lock.Unlock() }, nil
}

func (f *file) save() error {
	data, _ := json.Marshal(f.kept) // It has nothing that JSON cannot hold.
	if err := home.Replace(f.path, data); err != nil {
		return fmt.Errorf("keeping the session: %w", err)
	}
	return nil
}

// open returns the kept session if it still works, and otherwise logs in. Runs that
// start together take turns here, so one login or refresh serves all. expired, unless
// it is "", is a token that the PDS has said is so.
//
// With an error, the Session says only where the account was last known to be.
func (f *file) open(ctx context.Context, expired string) (Session, error) {
	unlock, err := f.lock(ctx)
	if err != nil {
		return Session{}, err
	}
	defer unlock()
	if err := f.follow(ctx, expired); err != nil {
		return Session{DID: f.kept.Session.DID, PDS: f.kept.PDS}, err
	}
	s := f.kept.Session
	s.PDS = f.kept.PDS
	return s, nil
}

// follow connects to the server on which the account now lives.
func (f *file) follow(ctx context.Context, expired string) error {
	// The directory comes first, since the server that an account has left may be gone.
	if listed := f.listedPDS(ctx); f.kept.PDS != "" && listed != "" && listed != f.kept.PDS {
		return f.move(ctx, listed)
	}
	if err := f.connect(ctx, expired); err != nil || f.kept.PDS != "" {
		return err
	}
	// After the first login, the account's PDS may not be the login host. Then either
	// that host logs in for it, as Bluesky's does, or the account has left.
	pds := cmp.Or(f.listedPDS(ctx), f.kept.Session.PDS, f.kept.Host)
	if pds != f.kept.Host {
		if _, err := f.ask(ctx, pds, getSession, f.kept.Session.AccessToken, nil); needsLogin(err) {
			return f.move(ctx, pds)
		} else if err != nil {
			return fmt.Errorf("reaching the account's server %s: %w", pds, err)
		}
	}
	f.kept.PDS = pds
	return f.save()
}

// listedPDS returns the account's PDS by the directory, or "" if that cannot say.
// An outage of the directory must not stop an account that has not moved.
func (f *file) listedPDS(ctx context.Context) string {
	if f.Directory == nil || f.kept.Session.DID == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, directoryTimeout)
	defer cancel()
	doc, err := f.Directory.ResolveDID(ctx, f.kept.Session.DID)
	if err != nil {
		return ""
	}
	return pdsIn(doc, f.allowsPlainHTTP())
}

// move logs in to the account's new PDS. The old tokens are dropped first, so that
// no run goes back to the old one if the login fails.
func (f *file) move(ctx context.Context, pds string) error {
	f.kept.Host, f.kept.PDS, f.kept.Fingerprint = pds, pds, ""
	f.kept.Session = Session{DID: f.kept.Session.DID}
	if err := f.save(); err != nil {
		return err
	}
	return f.logIn(ctx)
}

// connect resumes the session, refreshes it, or logs in.
func (f *file) connect(ctx context.Context, expired string) (err error) {
	if f.kept.Fingerprint != f.fingerprint {
		return f.logIn(ctx)
	}
	old := f.kept.Session
	var s Session
	if old.AccessToken != expired {
		s, err = f.ask(ctx, f.kept.Host, getSession, old.AccessToken, nil)
		if err == nil {
			s.AccessToken, s.RefreshToken = old.AccessToken, old.RefreshToken
			f.kept.Session = s
			return nil
		}
	}
	if old.AccessToken == expired || refusalIn(err).Name == "ExpiredToken" {
		s, err = f.ask(ctx, f.kept.Host, refreshSession, old.RefreshToken, http.NoBody)
	}
	if needsLogin(err) {
		return f.logIn(ctx)
	}
	if err != nil {
		return fmt.Errorf("resuming the session on %s: %w", f.kept.Host, err)
	}
	f.kept.Session = s
	return f.save()
}

func (f *file) logIn(ctx context.Context) error {
	identifier := f.Identifier
	doing := fmt.Sprintf("logging in to %s as %s", f.kept.Host, identifier)
	if f.kept.Host != f.Host {
		// The new server may know the account by another handle and address.
		identifier = f.kept.Session.DID.String()
		doing = "the account has moved; " + doing
	}
	s, err := f.sendPasswordOnce(ctx, identifier)
	switch remedy := remedies[refusalIn(err).Name]; {
	case remedy != "":
		return fmt.Errorf("%s: %w; %s. This password will not be sent again unless you delete %s", doing, err, remedy, f.path)
	case err != nil:
		return fmt.Errorf("%s: %w", doing, err)
	case s.DID == "":
		return fmt.Errorf("%s: the answer names no account", doing)
	case s.DID != f.kept.Session.DID:
		f.kept.PDS = ""
	}
	f.kept.Session, f.kept.Fingerprint = s, f.fingerprint
	return f.save()
}

// sendPasswordOnce never sends a password that was turned down, nor any before a
// limit on logins has ended. It returns the answer that an earlier run got.
func (f *file) sendPasswordOnce(ctx context.Context, identifier string) (Session, error) {
	host, attempt := f.kept.Host, f.kept.Host+" "+f.fingerprint
	if r := cmp.Or(f.kept.Refusals[attempt], f.kept.Refusals[host]); r != nil && (r.Until.IsZero() || time.Now().Before(r.Until)) {
		return Session{}, r
	}
	s, err := f.sendPassword(ctx, host, identifier)
	switch r := refusalIn(err); {
	case !r.Until.IsZero():
		f.kept.Refusals[host] = r
	case remedies[r.Name] != "":
		r.Message = "" // It could quote the password.
		f.kept.Refusals[attempt] = r
	default:
		return s, err
	}
	return s, errors.Join(err, f.save())
}
