package session

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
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
)

// A Keeper holds one login for a process that runs for months. It signs requests
// as an [atclient.AuthMethod], refreshes the token once however many requests
// found it expired, and logs in again if the session has ended or the account has
// moved. It is safe for concurrent use.
type Keeper struct {
	login  Login
	log    *slog.Logger
	others []string // secrets that are not the login's

	renewal singleflight.Group

	mu       sync.Mutex
	session  *Session // with no tokens until a login to its PDS has worked
	left     []string // the PDSes that the account has moved from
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

// Keep logs in as [Open] does, and returns the Keeper of that session. others
// are further secrets that no write may hold.
func Keep(ctx context.Context, l Login, log *slog.Logger, others ...string) (*Keeper, error) {
	l.fingerprints = new(sync.Map)
	for failures := 0; ; failures++ {
		s, err := Open(ctx, l)
		if err == nil {
			return &Keeper{login: l, log: log, others: others, session: &s}, nil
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
	l.fingerprints = new(sync.Map)
	k := &Keeper{login: l, log: log, others: others, session: &Session{Handle: handle, PDS: pds}}
	k.session.Data.AccountDID = syntax.DID(l.Identifier)
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	_, _ = k.renew(ctx, k.current())
	return k
}

// backoff returns the wait after a failed login that so many others came before.
func backoff(err error, failures int) time.Duration {
	if limit, ok := errors.AsType[*limitError](err); ok {
		return time.Until(limit.until)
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
	s, untimed := k.current(), *k.login.Client
	untimed.Timeout = 0
	untimed.Transport = follower{k}
	// WithService panics on a client whose Headers are nil.
	//bskyguard:unguarded its callers guard it, or only read
	return &atclient.APIClient{Host: s.PDS, Client: &untimed, Auth: k, Headers: http.Header{}, AccountDID: new(s.Data.AccountDID)}
}

// A follower is the transport of a Keeper's clients. They go on naming the PDS that
// they were made for, so it sends their requests to where the account is.
type follower struct{ *Keeper }

func (f follower) RoundTrip(req *http.Request) (*http.Response, error) {
	f.mu.Lock()
	pds, moved := f.session.PDS, slices.Contains(f.left, req.URL.Scheme+"://"+req.URL.Host)
	f.mu.Unlock()
	if to, err := url.Parse(pds); moved && err == nil {
		req = req.Clone(req.Context())
		req.URL.Scheme, req.URL.Host, req.Host = to.Scheme, to.Host, to.Host
	}
	return cmp.Or(f.login.Client.Transport, http.DefaultTransport).RoundTrip(req)
}

// PDS returns the URL of the account's server.
func (k *Keeper) PDS() string { return k.current().PDS }

// EmailConfirmed reports whether the account's email address is confirmed.
func (k *Keeper) EmailConfirmed() bool { return k.current().EmailConfirmed }

// Account returns who is logged in. The handle is as of the latest check.
func (k *Keeper) Account() (did syntax.DID, handle string) {
	s := k.current()
	return s.Data.AccountDID, s.Handle
}

// Secrets returns the values that the secret guard is to find.
func (k *Keeper) Secrets(context.Context) []string {
	s := k.current()
	return append([]string{s.Data.AccessToken, s.Data.RefreshToken, k.login.Password}, k.others...)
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
	tick := time.NewTicker(checkEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			_, _ = k.renew(ctx, k.current()) // A renewal that fails is logged, and shows in Health.
		case <-ctx.Done():
			return
		}
	}
}

func (k *Keeper) current() *Session {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.session
}

// renew returns a session that was found to work after stale was in use.
func (k *Keeper) renew(ctx context.Context, stale *Session) (*Session, error) {
	// A refresh uses up its token, so it goes on if the request that began it ends.
	done := k.renewal.DoChan("", func() (any, error) { return nil, k.reopen(context.WithoutCancel(ctx), stale) })
	select {
	case result := <-done:
		return k.current(), result.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: waiting for the login: %w", guardedxrpc.ErrUnavailable, ctx.Err())
	}
}

// reopen goes by way of the session's file, since another process that shares
// the file may have refreshed the token already.
func (k *Keeper) reopen(ctx context.Context, stale *Session) error {
	k.mu.Lock()
	latest, failure := k.session, k.failure
	k.mu.Unlock()
	if failure == nil && latest.Data.AccessToken != stale.Data.AccessToken {
		return nil
	}
	if failure != nil && time.Now().Before(failure.RetryAt) {
		return failure
	}

	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	s, err := Open(ctx, k.login)
	sameAccount := s.Data.AccountDID == stale.Data.AccountDID
	if err == nil && !sameAccount {
		err = &atclient.APIError{StatusCode: http.StatusUnauthorized, Name: "AnotherAccount"}
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if sameAccount && s.PDS != "" && s.PDS != latest.PDS {
		k.log.Warn("the account has moved", "from", latest.PDS, "to", s.PDS)
		k.left = append(k.left, latest.PDS)
		k.session = &Session{Data: atclient.PasswordSessionData{AccountDID: s.Data.AccountDID}, Handle: latest.Handle, PDS: s.PDS}
	}
	if err == nil {
		k.session, k.failure, k.failures = &s, nil, 0
		return nil
	}
	k.failure = &Failure{TurnedDown: needsLogin(err), RetryAt: time.Now().Add(backoff(err, k.failures)), cause: Describe(err)}
	if remedy, ok := remedies[errorName(err)]; ok {
		k.failure.cause += ": " + remedy
	}
	k.failures++
	k.log.Error("login failed", "cause", k.failure.cause, "retry", k.failure.RetryAt)
	return k.failure
}

// inTrouble reports whether err is the network's fault or the server's.
func inTrouble(err error) bool {
	if e, ok := errors.AsType[*atclient.APIError](err); ok {
		return e.StatusCode >= http.StatusInternalServerError
	}
	_, network := errors.AsType[*url.Error](err)
	return network
}

// maxError is the most that is kept of an error's body.
const maxError = 64 << 10

// DoWithAuth implements [atclient.AuthMethod]. It sends req through c with the
// account's token and, if the server turned that token down, once more with a
// new one. Such a request did nothing, since a server checks the token first.
func (k *Keeper) DoWithAuth(c *http.Client, req *http.Request, _ syntax.NSID) (*http.Response, error) {
	used := k.current()
	// A body that streams cannot be sent twice, so its token is tried first.
	streams := req.Body != nil && req.Body != http.NoBody && req.GetBody == nil
	if used.Data.AccessToken == "" || streams && k.rejects(req.Context(), used) {
		var err error
		if used, err = k.renew(req.Context(), used); err != nil {
			return nil, err
		}
	}

	resp, name, err := signAndSend(c, req, used)
	if err != nil || name != "ExpiredToken" && name != "InvalidToken" && resp.StatusCode != http.StatusUnauthorized {
		return resp, err
	}
	fresh, err := k.renew(req.Context(), used)
	switch {
	case err != nil:
		return nil, err
	case fresh.Data.AccessToken == used.Data.AccessToken && name != "ExpiredToken":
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
func (k *Keeper) rejects(ctx context.Context, s *Session) bool {
	_, err := k.login.ask(ctx, s.PDS, getSession, s.Data.AccessToken, nil)
	return needsLogin(err)
}

// signAndSend also returns the name of an XRPC error. The body of an error is in
// memory, and has lost the token if the server quoted it.
func signAndSend(c *http.Client, req *http.Request, s *Session) (_ *http.Response, errorName string, _ error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+s.Data.AccessToken)
	resp, err := c.Do(req)
	if err != nil || resp.StatusCode < http.StatusBadRequest {
		return resp, "", err
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxError)) // The status stands even if the body was cut short.
	body = bytes.ReplaceAll(body, []byte(s.Data.AccessToken), []byte("[token]"))
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.Header.Del("Content-Length")

	var e atclient.ErrorBody
	_ = json.Unmarshal(body, &e) // A proxy's error page has no name.
	return resp, e.Name, nil
}
