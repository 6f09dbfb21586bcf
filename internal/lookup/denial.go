package lookup

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/bluesky-social/indigo/xrpc"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/internal/plain"
)

// MaxResponse is the most that is read of any response.
const MaxResponse = 8 << 20

// A Denial is an answer other than success. It unwraps to an *xrpc.Error, so
// that an agent's own check for an expired token finds it.
type Denial struct {
	Status  int
	Header  http.Header
	Name    string
	Message string
}

// ReadDenial reads the answer to a request that had the headers sent.
func ReadDenial(resp *http.Response, body []byte, sent http.Header) *Denial {
	var e xrpc.XRPCError
	_ = json.Unmarshal(body, &e) // A gateway's page has only its status to give.
	return newDenial(resp.StatusCode, resp.Header, e.ErrStr, e.Message, sent)
}

func newDenial(status int, header http.Header, name, message string, sent http.Header) *Denial {
	// A server that quotes the token must not get it into the ledger.
	if _, token, _ := strings.Cut(sent.Get("Authorization"), " "); token != "" {
		message = strings.ReplaceAll(message, token, "[token]")
	}
	if name == "InvalidToken" && sent.Get(ProxyHeader) != "" {
		message += " (the app password may lack DM access; refreshing the session will not help)"
	}
	return &Denial{status, header, name, message}
}

func (d *Denial) Error() string {
	s := strings.TrimSpace(fmt.Sprintf("HTTP %d %.100s", d.Status, d.Name))
	if d.Message != "" {
		s += fmt.Sprintf(": %.400s", d.Message)
	}
	return plain.Line(s)
}

func (d *Denial) Unwrap() error {
	return &xrpc.Error{StatusCode: d.Status, Wrapped: &xrpc.XRPCError{ErrStr: d.Name, Message: d.Message}}
}

// WantsRefresh reports whether the caller could cure d with new credentials.
func (d *Denial) WantsRefresh() bool {
	return d.Status == http.StatusUnauthorized || d.Name == "ExpiredToken"
}

// Denied reports whether err is a 400 with the error name.
func Denied(err error, name string) bool {
	d, ok := errors.AsType[*Denial](err)
	return ok && d.Status == http.StatusBadRequest && d.Name == name
}
