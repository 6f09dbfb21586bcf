package httplookup

import (
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/xrpc"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// LogInAgain is the remedy for a session that could not renew its own token.
const LogInAgain = "the session was rejected and could not be renewed; log in again"

// RenewalFailed reports whether err is an OAuth session giving up on its token, for
// some reason other than a lost connection or a server's failure. indigo gives those
// errors no type.
func RenewalFailed(err error) bool {
	if err == nil || errors.As(err, new(*url.Error)) || strings.Contains(err.Error(), "(HTTP 5") {
		return false
	}
	return strings.Contains(err.Error(), "failed to refresh OAuth tokens") || strings.Contains(err.Error(), "OAuth client ran out of request retries")
}

// ReadDenial reads the answer to a request that had the headers sent. It adds to
// the server's message what the caller can do about it.
func ReadDenial(resp *http.Response, body []byte, sent http.Header) *lookup.Denial {
	var e xrpc.XRPCError
	_ = json.Unmarshal(body, &e) // A proxy's error page has only its status to give.
	return newDenial(resp.StatusCode, resp.Header, e.ErrStr, e.Message, sent)
}

func newDenial(status int, header http.Header, name, message string, sent http.Header) *lookup.Denial {
	// A server that quotes the token must not get it into the ledger.
	if token := token(sent); token != "" {
		message = strings.ReplaceAll(message, token, "[token]")
	}
	d := &lookup.Denial{Status: status, Header: header, Name: name, Message: message}
	cause := &xrpc.Error{StatusCode: status}
	switch {
	case name == "ScopeMissingError":
		d.Lasting = true
		d.Message += " (add that scope to the OAuth client and log in again; trying again will not help)"
	case name == "InvalidToken" && sent.Get(ProxyHeader) != "":
		d.Lasting = true
		d.Message += " (the app password may lack DM access, so make one that has it; refreshing the session will not help)"
	case status == http.StatusTooManyRequests:
		if d.Header, cause.Ratelimit = rateLimit(header); cause.Ratelimit != nil {
			d.Message += " (try again at " + plain.Time(cause.Ratelimit.Reset) + ")"
		}
	}
	cause.Wrapped, d.Cause = &xrpc.XRPCError{ErrStr: name, Message: d.Message}, cause
	return d
}

// rateLimit reads when a 429 ends, and returns nil if its header does not say.
// A server may give only one of Retry-After and RateLimit-Reset, and each reader
// knows only one, so the header that is returned has both.
func rateLimit(header http.Header) (http.Header, *xrpc.RatelimitInfo) {
	// The reset is a time on the server's clock.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now().Truncate(time.Second)
	}
	info := &xrpc.RatelimitInfo{Policy: header.Get("RateLimit-Policy")}
	if unix, err := strconv.ParseInt(header.Get("RateLimit-Reset"), 10, 64); err == nil {
		info.Reset = time.Unix(unix, 0)
	} else if seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 32); err == nil {
		info.Reset = now.Add(time.Duration(seconds) * time.Second)
	} else if info.Reset, err = http.ParseTime(header.Get("Retry-After")); err != nil {
		return header, nil
	}
	info.Limit, _ = strconv.Atoi(header.Get("RateLimit-Limit"))

	header = header.Clone()
	header.Set("RateLimit-Reset", strconv.FormatInt(info.Reset.Unix(), 10))
	header.Set("RateLimit-Limit", strconv.Itoa(info.Limit)) // Without it, indigo ignores the reset.
	if header.Get("Retry-After") == "" {
		header.Set("Retry-After", strconv.Itoa(int(max(0, info.Reset.Sub(now).Seconds()))))
	}
	return header, info
}

func token(header http.Header) string {
	_, token, _ := strings.Cut(header.Get("Authorization"), " ")
	return token
}
