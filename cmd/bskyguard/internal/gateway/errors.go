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
	Name      string       `json:"error"`
	Message   string       `json:"message"`
	Batch     string       `json:"batch,omitempty"`
	FutureURI syntax.ATURI `json:"futureUri,omitempty"`
	SendAt    time.Time    `json:"sendAt,omitzero"`

	status  int
	retryAt time.Time
	cause   string // for the log, which must not get Message
}

func (e *apiError) Error() string { return e.Name }

func (e *apiError) write(w http.ResponseWriter) {
	if !e.retryAt.IsZero() {
		w.Header().Set("Retry-After", strconv.Itoa(int(max(time.Until(e.retryAt), 0).Seconds())+1))
	}
	if e.status == http.StatusTooManyRequests && !e.retryAt.IsZero() { // Clients of a PDS read this one.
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

func fail(status int, name, message string) error {
	return &apiError{status: status, Name: name, Message: message}
}

func refuse(format string, args ...any) error {
	return fail(http.StatusBadRequest, "GuardRefused", fmt.Sprintf(format, args...))
}

// answerTo returns the answer for the error of a request of some kind.
func answerTo(err error, kind Kind) *apiError {
	if own, ok := errors.AsType[*apiError](err); ok {
		return own
	}
	e := &apiError{status: http.StatusBadGateway, Name: "UpstreamFailure", cause: session.Describe(err)}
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
	case isRefusal:
		e.status, e.Batch, e.FutureURI, e.SendAt = http.StatusBadRequest, refusal.Batch, refusal.FutureURI, refusal.SendAt
		e.Name, e.Message = wordRefusal(refusal)
	case isOverLimit:
		e.status, e.Name, e.Message = http.StatusRequestEntityTooLarge, "PayloadTooLarge", fmt.Sprintf("the body is over the limit of %d bytes", overLimit.Limit)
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
	case kind == KindWrite: // Since the guard does not say otherwise, the write may have been stored.
		e.Name = "OutcomeUnknown"
	}
	// An XRPC request has nowhere to give such a reason.
	e.Message = strings.ReplaceAll(e.Message, ", or give AllowBot a reason", "")
	return e
}

func wordRefusal(r *guardedxrpc.RefusedError) (name, message string) {
	const waits = "NOT SENT: batch %s %s, so there is no need to send it again."
	switch {
	case errors.Is(r, guardedxrpc.ErrAwaitingApproval):
		return "AwaitingApproval", fmt.Sprintf(waits, r.Batch, "waits for the owner. The gateway will send it if the owner approves")
	case errors.Is(r, guardedxrpc.ErrScheduled):
		return "Scheduled", fmt.Sprintf(waits, r.Batch, "is scheduled. The gateway will send it when it is due")
	}
	var reasons []string
	for _, v := range r.Violations {
		reasons = append(reasons, v.String())
	}
	return "GuardRefused", strings.Join(reasons, "; ")
}
