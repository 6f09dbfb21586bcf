package page

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"html/template"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/bluesky-social/indigo/atproto/atclient"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// tints is how many colours the stylesheet has for people.
const tints = 5

// functions are those that templates may call. None returns markup, so every
// value that they pass on is escaped.
func (s *site) functions() template.FuncMap {
	return template.FuncMap{
		"now":      s.Ledger.Now,
		"ago":      func(t time.Time) string { return ago(t, s.Ledger.Now()) },
		"within":   func(t time.Time) string { return within(t, s.Ledger.Now()) },
		"toCome":   func(t time.Time) bool { return t.After(s.Ledger.Now()) },
		"duration": plain.Duration,
		"iso":      func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"mark":     preview.Mark,
		"clip":     preview.Clip,
		"lower":    strings.ToLower,
		"decider":  decider,
		"alone":    func(d *draft) []*draft { return []*draft{d} },
		"count":    plain.Count,
		"number":   func(n int) string { return message.NewPrinter(language.English).Sprint(n) },
		"short":    short,
		"label":    label,
		"capital":  func(s any) string { return capital(fmt.Sprint(s)) },
		"add":      func(a, b int) int { return a + b },
		"percent":  percent,
		"from":     s.from,
		"failure":  wordFailure,
		"reasonOf": func(d *draft) string { return strings.TrimPrefix(d.Reason, "by "+d.DecidedBy+": ") },
		"figure":   newFigure,
		"builtins": policy.Builtins,
		// An avatar would have to come from another host, so an initial stands in. A handle is ASCII.
		"initial": func(who preview.Person) string { return strings.ToUpper(cmp.Or(who.Handle, "?")[:1]) },
		"tint":    func(who preview.Person) uint32 { return crc32.ChecksumIEEE([]byte(who.DID)) % tints },
	}
}

// decider words who decided something, as the ledger has that.
func decider(by string) string {
	if by == passwordHolder {
		return "the owner"
	}
	return preview.Clip(by)
}

// ago avoids the time of day, since the server does not know the owner's zone.
func ago(t, now time.Time) string {
	switch age := now.Sub(t); {
	case age < time.Minute:
		return "just now"
	case age < time.Hour:
		return fmt.Sprintf("%d min ago", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%d h ago", age/time.Hour)
	}
	return t.UTC().Format("2 Jan 2006")
}

// within is ago for a time to come.
func within(t, now time.Time) string {
	switch wait := t.Sub(now); {
	case wait < time.Minute:
		return "in under a minute"
	case wait < 90*time.Minute:
		return fmt.Sprintf("in %d min", wait.Round(time.Minute)/time.Minute)
	case wait < 48*time.Hour:
		return fmt.Sprintf("in %d h", wait.Round(time.Hour)/time.Hour)
	default:
		return fmt.Sprintf("in %d days", wait.Round(day)/day)
	}
}

// short is a count that fits above a column of a chart.
func short(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return strconv.Itoa((n+500)/1000) + "k"
}

func label(s ledgerfile.State) string { return capital(strings.ReplaceAll(string(s), "_", " ")) }

func capital(s string) string {
	first, size := utf8.DecodeRuneInString(s)
	if size == 0 {
		return s
	}
	return string(unicode.ToUpper(first)) + s[size:]
}

// percent is a length in a chart. The content policy allows no inline style, so
// charts are SVG with their lengths in attributes.
func percent(n, of int) string {
	return fmt.Sprintf("%.1f%%", 100*float64(min(n, of))/float64(max(of, 1)))
}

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
	case errors.As(err, new(setback)):
		return err.Error()
	case errors.As(err, new(*session.Failure)):
		return "The login to the account is not working."
	case errors.Is(err, guardedxrpc.ErrOutcomeUnknown):
		return "The server gave no clear answer."
	case errors.Is(err, context.DeadlineExceeded), errors.As(err, new(*net.OpError)):
		return "The server could not be reached."
	}
	// What is left is the page's own error or the ledger's, which is worded for whoever keeps it.
	return capital(preview.Clip(strings.TrimPrefix(err.Error(), guardedxrpc.ErrUnavailable.Error()+": "))) + "."
}

// problems is explain for an error that may be a refusal.
func (p *page) problems(err error) []preview.Finding {
	refusal, ok := errors.AsType[*guardedxrpc.RefusedError](err)
	if !ok {
		return []preview.Finding{{Phrases: []preview.Phrase{{Text: p.explain(err)}}}}
	}
	findings := preview.Findings(refusal.Violations)
	p.name(preview.PeopleIn(findings)...)
	return findings
}
