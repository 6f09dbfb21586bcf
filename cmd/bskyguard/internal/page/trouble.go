package page

import (
	"context"
	"errors"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atclient"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const noAnswer = "The server could not be reached."

// recordedAnswer finds the server's status and error name in a reason that the ledger holds.
var recordedAnswer = regexp.MustCompile(`HTTP (\d{3}) ?(\w*)`)

// wordFailure says why an item's latest attempt stored nothing, or "" if none failed.
func wordFailure(it ledgerfile.ReceiptItem) string {
	if !it.Attempt.Failed {
		return ""
	}
	if strings.Contains(it.Reason, "resolved by ") {
		return "It was looked for, and was not there."
	}
	answer := recordedAnswer.FindStringSubmatch(it.Reason)
	if answer == nil {
		return "It did not reach the server."
	}
	status, _ := strconv.Atoi(answer[1]) // It is three digits.
	return wordAnswer(status, answer[2])
}

// wordAnswer says what a server's error means to the owner.
func wordAnswer(status int, name string) string {
	switch {
	case status == http.StatusTooManyRequests:
		return "The account has reached Bluesky's limit for now."
	case strings.HasPrefix(name, "Account"):
		return "The account is deactivated or suspended."
	case status == http.StatusUnauthorized, status == http.StatusForbidden, strings.HasSuffix(name, "Token"):
		return "The server did not accept the login for this."
	case name == "BlobNotFound":
		return "The server no longer has its image or video."
	case status >= http.StatusInternalServerError:
		return "The server is having trouble."
	}
	return "The server turned it down."
}

// explain says why an edit, an undo or a screen failed.
func (p *page) explain(err error) string {
	if held, ok := errors.AsType[*guardedxrpc.HeldError](err); ok {
		return "Bluesky's limit on writes has no room. There will be some " + within(held.Until, p.Ledger.Now()) + "."
	}
	if answer, ok := errors.AsType[*atclient.APIError](err); ok {
		return wordAnswer(answer.StatusCode, answer.Name)
	}
	if answer, ok := errors.AsType[*lookup.Denial](err); ok {
		return wordAnswer(answer.Status, answer.Name)
	}
	switch {
	case errors.As(err, new(*session.Failure)):
		return "The login to the account is not working."
	case errors.Is(err, guardedxrpc.ErrOutcomeUnknown):
		return "The server gave no clear answer."
	case errors.Is(err, context.DeadlineExceeded), errors.As(err, new(*net.OpError)):
		return noAnswer
	}
	// What is left is the ledger's own trouble, which is worded for whoever keeps it.
	return capital(preview.Clip(strings.TrimPrefix(err.Error(), guardedxrpc.ErrUnavailable.Error()+": "))) + "."
}

// problems is explain for an error that may be a refusal.
func (p *page) problems(ctx context.Context, err error) []preview.Finding {
	refusal, ok := errors.AsType[*guardedxrpc.RefusedError](err)
	if !ok {
		return problemOf(p.explain(err))
	}
	findings := preview.Findings(refusal.Violations)
	var people []*preview.Person
	for _, f := range findings {
		people = append(people, f.People()...)
	}
	p.lookups.names(ctx, people)
	return findings
}

func problemOf(sentence string) []preview.Finding {
	return preview.Findings([]batchctx.Violation{{Owner: batchctx.Say(sentence)}})
}
