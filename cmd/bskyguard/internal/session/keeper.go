package session

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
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
)

// A Keeper holds one login for a process that runs for months. It signs requests
// as an [atclient.AuthMethod], refreshes the token once however many requests
// found it expired, and logs in again if the session has ended. It is safe for
// concurrent use.
type Keeper struct {
	login  Login
	log    *slog.Logger
	others []string // secrets that are not the login's
	now    func() time.Time

	renewal singleflight.Group

	mu       sync.Mutex
	session  *Session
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
	return fmt.Sprintf("%v: the login to the account failed (%s); the next try is at %s", guardedxrpc.ErrUnavailable, f.cause, plain.Time(f.RetryAt))
}

// Unwrap returns [guardedxrpc.ErrUnavailable].
func (f *Failure) Unwrap() error { return guardedxrpc.ErrUnavailable }

// Keep logs in as [Open] does, and returns the Keeper of that session. others
// are further secrets that no write may hold.
func Keep(ctx context.Context, l Login, log *slog.Logger, others ...string) (*Keeper, error) {
	for failures := 0; ; failures++ {
		s, err := Open(ctx, l)
		if err == nil {
			return &Keeper{login: l, log: log, others: others, now: time.Now, session: &s}, nil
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

// backoff returns the wait after a failed login that so many others came before.
// Bluesky allows 30 logins in five minutes and 300 in a day, and a password that
// it turned down will not work soon.
func backoff(err error, failures int) time.Duration {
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
	// WithService panics on a client whose Headers are nil.
	//bskyguard:unguarded its callers guard it, or only read
	return &atclient.APIClient{Host: s.PDS, Client: &untimed, Auth: k, Headers: http.Header{}, AccountDID: new(s.Data.AccountDID)}
}

// Account returns who is logged in. The handle is as of the latest refresh.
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

// Watch checks the login every minute until ctx ends. So Health stays true, and
// the refresh token stays alive, while no agent makes a request.
func (k *Keeper) Watch(ctx context.Context) {
	tick := time.NewTicker(checkEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			_ = k.check(ctx) // A renewal that fails is logged, and shows in Health.
		case <-ctx.Done():
			return
		}
	}
}

// check makes one request, which renews the login if it needs that.
func (k *Keeper) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	//bskyguard:unguarded only asks whether the session works
	if _, err := atproto.ServerGetSession(ctx, k.Client()); err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.failure, k.failures = nil, 0
	return nil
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
	renewed, failure := k.session != stale, k.failure
	k.mu.Unlock()
	if renewed {
		return nil
	} else if failure != nil && k.now().Before(failure.RetryAt) {
		return failure
	}

	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	s, err := Open(ctx, k.login)
	if err == nil && s.Data.AccountDID != stale.Data.AccountDID {
		err = &atclient.APIError{StatusCode: http.StatusUnauthorized, Name: "AnotherAccount"}
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if err == nil {
		k.session, k.failure, k.failures = &s, nil, 0
		return nil
	}
	k.failure = &Failure{TurnedDown: needsLogin(err), RetryAt: k.now().Add(backoff(err, k.failures)), cause: Describe(err)}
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
