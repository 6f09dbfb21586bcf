package guardedxrpc

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/xrpc"

	"github.com/bskyguard/bskyguard/internal/lookup/httplookup"
)

var errLogInAgain = errors.New(httplookup.LogInAgain)

// withRemedy adds what to do if err is the end of a session that renews its own
// token: a 401 that it let through, or a refresh that was turned down.
func (s *session) withRemedy(err error) error {
	if err == nil || s.lookups.Sign == nil {
		return err
	}
	if status, _ := serversAnswer(err); status == http.StatusUnauthorized || httplookup.RenewalFailed(err) {
		return fmt.Errorf("%w: %w", errLogInAgain, err)
	}
	return err
}

// TurnsAway implements [engine.Client].
func (*session) TurnsAway(err error) bool {
	status, name := serversAnswer(err)
	return status == http.StatusTooManyRequests || status == http.StatusUnauthorized || errors.Is(err, errLogInAgain) ||
		name == "ExpiredToken" || name == "InvalidToken" || name == "ScopeMissingError"
}

// serversAnswer returns the status and the error name in err, however the client
// reports them. The status is 0 if no server answered.
func serversAnswer(err error) (status int, name string) {
	if e, ok := errors.AsType[*atclient.APIError](err); ok {
		return e.StatusCode, e.Name
	}
	if e, ok := errors.AsType[*xrpc.Error](err); ok {
		status = e.StatusCode
	}
	if e, ok := errors.AsType[*xrpc.XRPCError](err); ok {
		name = e.ErrStr
	}
	return status, name
}
