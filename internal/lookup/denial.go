package lookup

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bskyguard/bskyguard/internal/plain"
)

// A Denial is a server's answer other than success, to a lookup or to a write.
type Denial struct {
	Status  int // of HTTP
	Header  map[string][]string
	Name    string
	Message string
	// Lasting is set if the same credentials will always get this answer. Message
	// then says what to change.
	Lasting bool
	// Cause is the same answer as indigo would report it, so that an agent's
	// own check for an expired token finds it.
	Cause error
}

func (d *Denial) Error() string {
	s := strings.TrimSpace(fmt.Sprintf("HTTP %d %.100s", d.Status, d.Name))
	if d.Message != "" {
		s += fmt.Sprintf(": %.400s", d.Message)
	}
	return plain.Line(s)
}

func (d *Denial) Unwrap() error { return d.Cause }

// WantsRefresh reports whether the caller could cure d with new credentials.
func (d *Denial) WantsRefresh() bool { return d.Status == 401 || d.Name == "ExpiredToken" }

// Lasts reports whether err is a denial that trying again will not lift.
func Lasts(err error) bool {
	d, ok := errors.AsType[*Denial](err)
	return ok && d.Lasting
}

// Denied reports whether err is a 400 with the error name.
func Denied(err error, name string) bool {
	d, ok := errors.AsType[*Denial](err)
	return ok && d.Status == 400 && d.Name == name
}
