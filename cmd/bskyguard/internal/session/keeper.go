package session

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/singleflight"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
)

const (
	renewTimeout = 30 * time.Second
	checkEvery   = time.Minute
	// startTries is how often Keep tries a server that is in trouble, as a
	// network often is while its machine starts.
	startTries = 4
	// startWait is how long one account's slow server may delay the start of the others.
	startWait = 5 * time.Second
	// maxError is the most that is kept of an error's body.
	maxError = 64 << 10
)

// A Keeper holds one login, for a short run or for months. It signs requests as an
// [atclient.AuthMethod], refreshes the token once however many requests found it
// expired, and logs in again if the session has ended or the account has moved. It is
// safe for concurrent use.
type Keeper struct {
	log     *slog.Logger
	others  []string // secrets that are not the login's
	renewal singleflight.Group
	file    *file // opened by one renewal at a time

	mu       sync.Mutex
	session  Session  // with no tokens until a login to its PDS has worked
	failure  *Failure // of the latest renewal
	failures int      // in a row
}

// A Failure says that the login does not work. It matches
// [guardedxrpc.ErrUnavailable], and its text holds no secret.
type Failure struct {
	// TurnedDown is set if the server refused the password, so that the owner
	// must act. Otherwise the server could not be reached, or was in trouble.
	TurnedDown bool
	RetryAt    time.Time

	cause string
}

func (f *Failure) Error() string {
	if f.TurnedDown {
		return fmt.Sprintf("%v: the login to the account was turned down (%s); its owner must give bskyguard a new app password", guardedxrpc.ErrUnavailable, f.cause)
	}
	return fmt.Sprintf("%v: the login to the account failed (%s); the next try is at %s", guardedxrpc.ErrUnavailable, f.cause, plain.Time(f.RetryAt))
}

// Unwrap returns [guardedxrpc.ErrUnavailable].
func (f *Failure) Unwrap() error { return guardedxrpc.ErrUnavailable }

// Open resumes the session that an earlier run kept, or logs in.
func Open(ctx context.Context, l Login) (*Keeper, error) {
	f := fileOf(l)
	s, err := f.open(ctx, "")
	if err != nil {
		return nil, err
	}
	return &Keeper{log: slog.New(slog.DiscardHandler), file: f, session: s}, nil
}

// Keep is [Open] for a server: it tries again if the login host is in trouble.
// others are further secrets that no write may hold.
func Keep(ctx context.Context, l Login, log *slog.Logger, others ...string) (*Keeper, error) {
	for failures := 0; ; failures++ {
		k, err := Open(ctx, l)
		if err == nil {
			k.log, k.others = log, others
			return k, nil
		}
		if !inTrouble(err) || failures+1 == startTries || ctx.Err() != nil {
			return nil, err
		}
		wait := backoff(err, failures)
		log.Warn("login failed", "cause", Describe(err), "wait", wait)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// KeepKnown is Keep for a Login whose Identifier is a DID, and whose handle and PDS are
// known. A login that fails or is slow is no error: it shows in Health, and is tried again.
func KeepKnown(ctx context.Context, l Login, handle, pds string, log *slog.Logger, others ...string) *Keeper {
	k := &Keeper{log: log, others: others, file: fileOf(l), session: Session{DID: syntax.DID(l.Identifier), Handle: handle, PDS: pds}}
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	_, _ = k.renew(ctx, "", false)
	return k
}

// backoff returns the wait after a failed login that so many others came before.
func backoff(err error, failures int) time.Duration {
	if until := refusalIn(err).Until; !until.IsZero() {
		return time.Until(until)
	}
	first, longest := 30*time.Second, 15*time.Minute
	if inTrouble(err) {
		first, longest = time.Second, time.Minute
	}
	return min(first<<min(failures, 10), longest)
}

// Client returns a new client that k signs for, with no guard yet. Its requests
// are bounded by their contexts alone, so that a large blob can take its time.
func (k *Keeper) Client() *atclient.APIClient {
	s, untimed := k.current(), *k.file.Client
	untimed.Timeout = 0
	untimed.Transport = follower{k, s.PDS}
	// WithService panics on a client whose Headers are nil.
	//bskyguard:unguarded its callers guard it, or only read
	return &atclient.APIClient{Host: s.PDS, Client: &untimed, Auth: k, Headers: http.Header{}, AccountDID: &s.DID}
}

// A follower is the transport of a Keeper's client. That goes on naming the PDS that
// it was made for, so the follower sends its requests to where the account is.
type follower struct {
	*Keeper
	named string
}

func (f follower) RoundTrip(req *http.Request) (*http.Response, error) {
	if pds := f.PDS(); pds != f.named && req.URL.Scheme+"://"+req.URL.Host == f.named {
		to, err := url.Parse(pds)
		if err != nil {
			return nil, err
		}
		req = req.Clone(req.Context())
		req.URL.Scheme, req.URL.Host, req.Host = to.Scheme, to.Host, to.Host
	}
	return cmp.Or(f.file.Client.Transport, http.DefaultTransport).RoundTrip(req)
}

// PDS returns the URL of the account's server.
func (k *Keeper) PDS() string { return k.current().PDS }

// EmailConfirmed reports whether the account's email address is confirmed.
func (k *Keeper) EmailConfirmed() bool { return k.current().EmailConfirmed }

// Account returns who is logged in. The handle is as of the latest check.
func (k *Keeper) Account() (did syntax.DID, handle string) {
	s := k.current()
	return s.DID, s.Handle
}

// Secrets returns the values that the secret guard is to find.
func (k *Keeper) Secrets(context.Context) []string {
	s := k.current()
	return append([]string{s.AccessToken, s.RefreshToken, k.file.Password}, k.others...)
}

// Health returns nil, or the [*Failure] of the latest attempt to renew the
// login. It makes no request.
func (k *Keeper) Health() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.failure == nil {
		return nil
	}
	return k.failure
}

// Watch checks the login every minute until ctx ends. So Health stays true, the
// refresh token stays alive and a move is noticed, while no agent makes a request.
func (k *Keeper) Watch(ctx context.Context) {
	for tick := time.Tick(checkEvery); ; {
		select {
		case <-tick:
			_, _ = k.renew(ctx, k.current().AccessToken, false) // A renewal that fails is logged, and shows in Health.
		case <-ctx.Done():
			return
		}
	}
}

func (k *Keeper) current() Session {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.session
}

// renew returns a session that was found to work after the token stale was in use.
func (k *Keeper) renew(ctx context.Context, stale string, isExpired bool) (Session, error) {
	// A refresh uses up its token, so it goes on if the request that began it ends.
	done := k.renewal.DoChan("", func() (any, error) { return nil, k.reopen(context.WithoutCancel(ctx), stale, isExpired) })
	select {
	case result := <-done:
		return k.current(), result.Err
	case <-ctx.Done():
		return Session{}, fmt.Errorf("%w: waiting for the login: %w", guardedxrpc.ErrUnavailable, ctx.Err())
	}
}

// reopen goes by way of the session's file, since another process that shares
// the file may have refreshed the token already.
func (k *Keeper) reopen(ctx context.Context, stale string, isExpired bool) error {
	k.mu.Lock()
	latest, failure := k.session, k.failure
	k.mu.Unlock()
	switch {
	case failure == nil && latest.AccessToken != stale:
		return nil
	case failure != nil && time.Now().Before(failure.RetryAt):
		return failure
	case !isExpired:
		stale = ""
	}

	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	s, err := k.file.open(ctx, stale)
	if err == nil && s.DID != latest.DID {
		err = &refusal{APIError: atclient.APIError{StatusCode: http.StatusUnauthorized, Name: "AnotherAccount"}}
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if s.DID == latest.DID && s.PDS != "" && s.PDS != latest.PDS {
		k.log.Warn("the account's server has another address", "from", latest.PDS, "to", s.PDS)
		k.session = Session{DID: s.DID, Handle: latest.Handle, PDS: s.PDS}
	}
	if err == nil {
		k.session, k.failure, k.failures = s, nil, 0
		return nil
	}
	k.failure = &Failure{TurnedDown: needsLogin(err), RetryAt: time.Now().Add(backoff(err, k.failures)), cause: Describe(err)}
	if remedy, ok := remedies[refusalIn(err).Name]; ok {
		k.failure.cause += ": " + remedy
	}
	k.failures++
	k.log.Error("login failed", "cause", k.failure.cause, "retry", k.failure.RetryAt)
	return k.failure
}

// DoWithAuth implements [atclient.AuthMethod]. It sends req through c with the
// account's token and, if the server turned that token down, once more with a
// new one. Such a request did nothing, since a server checks the token first.
func (k *Keeper) DoWithAuth(c *http.Client, req *http.Request, _ syntax.NSID) (*http.Response, error) {
	used := k.current()
	// A body that streams cannot be sent twice, so its token is tried first.
	streams := req.Body != nil && req.Body != http.NoBody && req.GetBody == nil
	if used.AccessToken == "" || streams && k.rejects(req.Context(), used) {
		var err error
		if used, err = k.renew(req.Context(), used.AccessToken, false); err != nil {
			return nil, err
		}
	}

	resp, name, err := signAndSend(c, req, used)
	if err != nil || name != "ExpiredToken" && name != "InvalidToken" && resp.StatusCode != http.StatusUnauthorized {
		return resp, err
	}
	fresh, err := k.renew(req.Context(), used.AccessToken, name == "ExpiredToken")
	switch {
	case err != nil:
		return nil, err
	case fresh.AccessToken == used.AccessToken && name != "ExpiredToken":
		return resp, nil // The token works, but not for this: for chat, say.
	case streams:
		return nil, fmt.Errorf("%w: the account's token expired during the upload; send it again", guardedxrpc.ErrUnavailable)
	}
	if req.GetBody != nil {
		req = req.WithContext(req.Context())
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	resp, _, err = signAndSend(c, req, fresh)
	return resp, err
}

// rejects reports whether the account's PDS turns down the token of s.
func (k *Keeper) rejects(ctx context.Context, s Session) bool {
	_, err := k.file.ask(ctx, s.PDS, getSession, s.AccessToken, nil)
	return needsLogin(err)
}

// signAndSend also returns the name of an XRPC error. The body of an error is in
// memory, and has lost the token if the server quoted it.
func signAndSend(c *http.Client, req *http.Request, s Session) (_ *http.Response, errorName string, _ error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+s.AccessToken)
	resp, err := c.Do(req)
	if err != nil || resp.StatusCode < http.StatusBadRequest {
		return resp, "", err
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxError)) // The status stands even if the body was cut short.
	body = bytes.ReplaceAll(body, []byte(s.AccessToken), []byte("[token]"))
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.Header.Del("Content-Length")

	var e atclient.ErrorBody
	_ = json.Unmarshal(body, &e) // A proxy's error page has no name.
	return resp, e.Name, nil
}
