package batchctx

import (
	"errors"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/internal/draft"
)

// SendAt returns the item scheduled for t. The guards judge it when it is sealed and
// again when it is sent, and a post is dated then. A thread goes at the latest time
// that any of its posts has. A time never replaces an approval or shortens a delay.
//
// Nothing in the library waits for the time. A running gateway sends what is due, and
// so does guardedxrpc.ResumeAll.
func (i Item) SendAt(t time.Time) Item {
	s := draft.Item(i).Spec()
	s.SendAt = t.UTC()
	if t.IsZero() {
		s.Err = errors.New("SendAt needs a time that is not zero")
	}
	return item(s)
}

// Ask returns the item waiting for the owner, whatever the policy says. The owner is
// shown the reason, which must not be blank.
func (i Item) Ask(reason string) Item {
	s := draft.Item(i).Spec()
	s.Ask = strings.TrimSpace(reason)
	if s.Ask == "" {
		s.Err = errors.New("Ask needs a reason that is not blank") //nolint:staticcheck // Ask is the method's name.
	}
	return item(s)
}
