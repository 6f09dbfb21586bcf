package command

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// The exit codes. Scripts depend on them, so they never change.
const (
	exitOK          = 0
	exitFailure     = 1
	exitBadInput    = 2
	exitRefused     = 3
	exitAwaiting    = 4
	exitTryAgain    = 5
	exitUnknown     = 6
	exitInterrupted = 130
)

const exitHelp = `Exit codes:
  0    done
  1    some other failure
  2    a bad argument, setting or input file; nothing was sent or recorded
  3    refused, rejected or expired
  4    awaiting approval, or scheduled
  5    paused, held by the write limits, rate-limited or unavailable; try again later
  6    the outcome is unknown; settle it, and do not send the plan again
  130  interrupted`

// An exitError chooses its own exit code.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

func exit(code int, format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), code}
}

func badInput(format string, args ...any) error { return exit(exitBadInput, format, args...) }

func exitCode(ctx context.Context, err error) int {
	chosen, ok := errors.AsType[exitError](err)
	_, noHelpTopic := errors.AsType[cli.ExitCoder](err)
	switch {
	case ok && chosen.code == exitUnknown, errors.Is(err, guardedxrpc.ErrOutcomeUnknown):
		return exitUnknown // It matters more than why the run ended.
	case ctx.Err() != nil:
		return exitInterrupted
	case ok:
		return chosen.code
	case noHelpTopic, errors.Is(err, ledgerfile.ErrNoBatch), errors.Is(err, ledgerfile.ErrBadQuery), errors.As(err, new(home.Fault)):
		return exitBadInput
	case errors.Is(err, guardedxrpc.ErrScheduled):
		return exitAwaiting
	case errors.Is(err, guardedxrpc.ErrRefused):
		return exitRefused
	case errors.Is(err, guardedxrpc.ErrUnavailable), errors.Is(err, ledgerfile.ErrRewriting):
		return exitTryAgain
	}
	return exitFailure
}

// transient marks a request's error as worth another try, unless the server
// turned the request down.
func transient(err error) error {
	if turnedDown(err) {
		return err
	}
	return exitError{err, exitTryAgain}
}

// turnedDown reports whether err is an answer that the same request would get
// again: any below 500 but a 429.
func turnedDown(err error) bool {
	e, ok := errors.AsType[*atclient.APIError](err)
	return ok && e.StatusCode < http.StatusInternalServerError && e.StatusCode != http.StatusTooManyRequests
}

// A failure is how JSON output says why the exit code is not 0.
type failure struct {
	Error string `json:"error,omitempty"`
}

func failureOf(err error) failure {
	if err == nil {
		return failure{}
	}
	return failure{hidePasswords(err.Error())}
}
