package journal

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// account is the recent history of one account.
type account struct {
	points   points
	recent   []attempt           // of the last hour, oldest first
	unknown  map[string][]*Claim // by the key of each write
	replies  map[string]Twin     // sent in the last day, by key
	credited map[string]credit   // by message ID
}

type attempt struct {
	claim  *Claim
	number int
}

// A Twin is a reply that was sent within the last day.
type Twin struct {
	Batch    string
	URI, CID string
	at       int64
}

type credit struct {
	key string
	at  time.Time
}

func (a *account) opened(c *Claim) {
	for _, w := range c.Writes {
		if !slices.Contains(a.unknown[w.Key], c) {
			a.unknown[w.Key] = append(a.unknown[w.Key], c)
		}
	}
	a.tried(c)
}

// tried charges every attempt, since the PDS charges those that it rejects.
func (a *account) tried(c *Claim) {
	a.recent = append(a.recent, attempt{c, c.Attempts})
	cost := 0
	for _, w := range c.Writes {
		cost += w.Points()
	}
	a.points.spend(c.Tried, cost)
}

func (a *account) closed(c *Claim, outcome *Entry) {
	for i, w := range c.Writes {
		if a.unknown[w.Key] = slices.DeleteFunc(a.unknown[w.Key], func(u *Claim) bool { return u == c }); len(a.unknown[w.Key]) == 0 {
			delete(a.unknown, w.Key)
		}
		if c.State != Sent {
			continue
		}
		switch result := outcome.Results[i]; {
		case result.ID != "":
			a.credited[result.ID] = credit{w.Key, outcome.At}
		case w.Kind == batchctx.KindReply && w.Action == operation.Create:
			a.replies[w.Key] = Twin{c.Batch, result.URI, result.CID, outcome.At.Unix()}
		}
	}
}

// sweep returns the size of what is left.
func (a *account) sweep(now time.Time) int {
	a.points.sweep(now)
	a.recent = slices.DeleteFunc(a.recent, func(t attempt) bool { return now.Sub(t.claim.Tried) > time.Hour })
	maps.DeleteFunc(a.replies, func(_ string, t Twin) bool { return t.lapsed(now) })
	maps.DeleteFunc(a.credited, func(_ string, c credit) bool { return now.Sub(c.at) > day && a.unknown[c.key] == nil })
	return len(a.recent) + len(a.replies) + len(a.credited)
}

func (t Twin) lapsed(now time.Time) bool { return now.Sub(time.Unix(t.at, 0)) > day }

// Twin returns the reply with key that the account sent within the last day.
func (tx *Tx) Twin(account syntax.DID, key string) (Twin, bool) {
	t, ok := tx.index.account(account).replies[key]
	return t, ok && !t.lapsed(tx.Now)
}

// Credited reports whether a message is already some claim's result.
func (tx *Tx) Credited(account syntax.DID, messageID string) bool {
	_, ok := tx.index.account(account).credited[messageID]
	return ok
}

// Recent yields the account's sent and unknown writes of the last hour, newest
// first, other than those that skip picks.
func (tx *Tx) Recent(account syntax.DID, skip func(*Claim, *Write) bool) iter.Seq[batchctx.Past] {
	return func(yield func(batchctx.Past) bool) {
		for _, t := range slices.Backward(tx.index.account(account).recent) {
			c := t.claim
			if t.number != c.Attempts || c.State == Failed || tx.Now.Sub(c.Tried) >= time.Hour {
				continue
			}
			for i := len(c.Writes) - 1; i >= 0; i-- {
				w := &c.Writes[i]
				if !skip(c, w) && !yield(batchctx.Past{Batch: c.Batch, At: c.Tried, Kind: w.Kind, Text: c.text(i), Addressed: w.Addressed, Recipients: w.To}) {
					return
				}
			}
		}
	}
}

func (c *Claim) text(i int) string {
	if c.texts == nil {
		for _, w := range c.Writes {
			c.texts = append(c.texts, w.Read(c.Account).Text)
		}
	}
	return c.texts[i]
}
