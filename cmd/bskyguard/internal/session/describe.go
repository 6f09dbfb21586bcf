package session

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"slices"

	"github.com/bluesky-social/indigo/atproto/atclient"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// Describe says what kind of failure err is, for a log. The error's own text
// will not do: a guard's or a server's message can quote a draft, and a URL can
// hold what the agent searched for. The ledger has the details.
func Describe(err error) string {
	if e, ok := errors.AsType[*Failure](err); ok {
		return "the login failed: " + e.cause
	}
	if e, ok := errors.AsType[*atclient.APIError](err); ok {
		return fmt.Sprintf("the server answered %d %.40s", e.StatusCode, e.Name)
	}
	if e, ok := errors.AsType[*lookup.Denial](err); ok {
		return fmt.Sprintf("a lookup was answered %d %.40s", e.Status, e.Name)
	}
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return "the connection failed: " + e.Err.Error()
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return e.Error()
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Error()
	}
	if e, ok := errors.AsType[*guardedxrpc.HeldError](err); ok {
		return "held by the write limits until " + plain.Time(e.Until)
	}
	for _, kind := range []error{
		context.DeadlineExceeded, context.Canceled, io.EOF, io.ErrUnexpectedEOF, ledgerfile.ErrNewerFormat,
		guardedxrpc.ErrOutcomeUnknown, guardedxrpc.ErrAwaitingApproval, guardedxrpc.ErrScheduled,
		guardedxrpc.ErrPaused, guardedxrpc.ErrTooManyWaiting, guardedxrpc.ErrUnavailable,
	} {
		if errors.Is(err, kind) {
			return kind.Error()
		}
	}
	if e, ok := errors.AsType[*guardedxrpc.RefusedError](err); ok {
		var guards []string
		for _, v := range e.Violations {
			guards = append(guards, v.Guard)
		}
		return "refused by " + plain.List(slices.Compact(guards))
	}
	return "an error of another kind"
}
