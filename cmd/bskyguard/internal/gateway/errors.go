package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/lookup"
)

// An apiError is an answer in the shape of an XRPC error.
type apiError struct {
	Name    string `json:"error"`
	Message string `json:"message"`
	Batch   string `json:"batch,omitempty"`

	FutureURI syntax.ATURI `json:"futureUri,omitempty"`
	SendAt    time.Time    `json:"sendAt,omitzero"`

	status  int
	retryAt time.Time
	cause   string // for the log, which must not get Message
}

func (e *apiError) write(w http.ResponseWriter) {
	if !e.retryAt.IsZero() {
		w.Header().Set("Retry-After", strconv.Itoa(int(max(time.Until(e.retryAt), 0).Seconds())+1))
	}
	if e.status == http.StatusTooManyRequests && !e.retryAt.IsZero() {
		w.Header().Set("RateLimit-Reset", strconv.FormatInt(e.retryAt.Unix()+1, 10))
	}
	writeJSON(w, e.status, e)
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // It fails only if the client has left.
}

func refused(format string, args ...any) *apiError {
	return &apiError{status: http.StatusBadRequest, Name: "GuardRefused", Message: fmt.Sprintf(format, args...)}
}

func badRequest(name, message string) *apiError {
	return &apiError{status: http.StatusBadRequest, Name: name, Message: message}
}

func unauthorized(name, message string) *apiError {
	return &apiError{status: http.StatusUnauthorized, Name: name, Message: message}
}

func tooLarge(limit int64) *apiError {
	return &apiError{status: http.StatusRequestEntityTooLarge, Name: "PayloadTooLarge", Message: fmt.Sprintf("the body is over the limit of %d bytes", limit)}
}

// failureOf returns the answer for an error of the guarded client.
func failureOf(err error, kind Kind) *apiError {
	e := &apiError{status: http.StatusBadGateway, Name: "UpstreamFailure", cause: session.Describe(err)}
	if kind == KindWrite { // Unless the guard says otherwise, the write may have been stored.
		e.Name = "OutcomeUnknown"
	}
	if outer, ok := err.(*url.Error); ok { //nolint:errorlint // Only the outermost adds nothing but the PDS's address.
		err = outer.Err
	}
	e.Message = strings.TrimPrefix(err.Error(), "bskyguard: ")

	refusal, isRefusal := errors.AsType[*guardedxrpc.RefusedError](err)
	held, isHeld := errors.AsType[*guardedxrpc.HeldError](err)
	denial, isDenial := errors.AsType[*lookup.Denial](err)
	overLimit, isOverLimit := errors.AsType[*http.MaxBytesError](err)
	switch {
	case errors.Is(err, guardedxrpc.ErrOutcomeUnknown):
		e.Name = "OutcomeUnknown"
	case isRefusal && errors.Is(err, guardedxrpc.ErrAwaitingApproval):
		e.status, e.Name, e.Batch = http.StatusBadRequest, "AwaitingApproval", refusal.Batch
		e.FutureURI = refusal.FutureURI
		e.Message = "NOT SENT: batch " + refusal.Batch + " waits for the owner. The gateway will send it if the owner approves, so there is no need to send it again."
	case isRefusal && errors.Is(err, guardedxrpc.ErrScheduled):
		e.status, e.Name, e.Batch = http.StatusBadRequest, "Scheduled", refusal.Batch
		e.FutureURI, e.SendAt = refusal.FutureURI, refusal.SendAt
		e.Message = "NOT SENT: batch " + refusal.Batch + " is scheduled. The gateway will send it when it is due, so there is no need to send it again."
	case isRefusal:
		reasons := make([]string, len(refusal.Violations))
		for i, v := range refusal.Violations {
			reasons[i] = v.String()
		}
		e.status, e.Name, e.Batch, e.Message = http.StatusBadRequest, "GuardRefused", refusal.Batch, strings.Join(reasons, "; ")
	case isOverLimit:
		return tooLarge(overLimit.Limit)
	case isHeld:
		e.status, e.Name, e.Batch, e.retryAt = http.StatusTooManyRequests, "RateLimitExceeded", held.Batch, held.Until
	case errors.Is(err, guardedxrpc.ErrTooManyWaiting):
		e.status, e.Name = http.StatusTooManyRequests, "RateLimitExceeded"
	case errors.Is(err, guardedxrpc.ErrPaused):
		e.status, e.Name = http.StatusServiceUnavailable, "Paused"
	case isDenial && denial.Lasting: // Trying again will not help, and the write would have got the same answer.
		e.status, e.Name = denial.Status, denial.Name
	case errors.Is(err, guardedxrpc.ErrUnavailable):
		e.status, e.Name = http.StatusServiceUnavailable, "GuardUnavailable"
		if login, ok := errors.AsType[*session.Failure](err); ok {
			e.retryAt = login.RetryAt
		}
	}
	// An XRPC request has nowhere to give such a reason.
	e.Message = strings.ReplaceAll(e.Message, ", or give AllowBot a reason", "")
	return e
}
