// Package notify tells an owner who is away that the ledger needs them.
//
// It watches the ledger and is called by no write, so a service that is down
// delays none, and drafts from any process that shares the ledger are told of.
package notify

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	pollEvery = 500 * time.Millisecond
	// rereadAfter finds the news that comes with no entry in the ledger, such as a dead login.
	rereadAfter = 4 * time.Second
	// After a message, news is held back and goes as one. The wait grows for as
	// long as there is more at its end.
	firstWait   = 20 * time.Second
	longestWait = 15 * time.Minute
	waitGrowth  = 4
	// A message that did not go is tried again, after a wait that doubles.
	firstRetry   = 2 * time.Second
	longestRetry = 5 * time.Minute
)

// Config is what to watch, and how to name it.
type Config struct {
	Ledger *ledgerfile.Ledger
	// Health returns nil, or the login's *session.Failure.
	Health  func() error
	Policy  *policy.Live // may be nil
	Account string       // opens each message
	// Only keeps the news to one account's batches. If it is "", all are told of.
	Only syntax.DID
	// Every is the time between looks at the ledger, if that is to be over half a second.
	Every   time.Duration
	PageURL string // "" if there is no page

	Log *slog.Logger
}

// Run sends notifications to d until ctx ends. Each destination has a Run of its
// own, so that one that is down neither holds up another nor makes it repeat.
func (c Config) Run(ctx context.Context, d *Destination) {
	log := c.Log.With("notifier", d.name)
	note := fmt.Sprintf("told %.8x", sha256.Sum256([]byte(c.Account+"\n"+d.url))) // The URL may hold a token.
	before, err := c.load(ctx, note)
	if err != nil {
		log.Warn("what was told is lost, and may be told again", "err", err)
	}
	var (
		heldUntil, readAt time.Time
		read              int64 // the ledger's version at readAt
	)
	hold, retry := firstWait, firstRetry
	for wait := time.Duration(0); sleep(ctx, wait); {
		wait = max(pollEvery, c.Every)
		// The sender logs a ledger that cannot be read.
		version, err := c.Ledger.Version(ctx)
		isHeld := time.Now().Before(heldUntil)
		if err != nil || (isHeld || version == read) && time.Since(readAt) < rereadAfter {
			continue
		}
		read, readAt = version, time.Now()
		n, err := c.readNews(ctx, before)
		if err != nil || isHeld && !n.isPressing {
			continue
		}
		if n.lines == nil {
			hold = firstWait
		} else if err := d.send(c.Account + ": " + strings.Join(n.lines, "\n")); err != nil {
			log.Warn("notification not sent", "cause", err, "retry", retry)
			wait, retry = retry, min(2*retry, longestRetry)
			continue
		} else {
			heldUntil, hold, retry = time.Now().Add(hold), min(waitGrowth*hold, longestWait), firstRetry
		}
		if !reflect.DeepEqual(n.after, before) {
			before = n.after
			if err := c.save(context.WithoutCancel(ctx), note, before); err != nil {
				log.Warn("what was told is not saved, and a restart will repeat it", "err", err)
			}
		}
	}
}

// sleep reports whether ctx lasted.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (c Config) load(ctx context.Context, note string) (t told, err error) {
	data, err := c.Ledger.Note(ctx, note)
	if err != nil || data == "" {
		return t, err
	}
	err = json.Unmarshal([]byte(data), &t)
	return t, err
}

func (c Config) save(ctx context.Context, note string, t told) error {
	data, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return c.Ledger.SetNote(ctx, note, string(data))
}
