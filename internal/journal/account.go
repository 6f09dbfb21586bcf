package journal

import (
	"iter"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A Twin is a reply, like, repost, follow or block that was sent within the last day.
type Twin struct {
	Batch    string
	URI, CID string
}

// twin is what the index holds of the latest one with some key.
type twin struct {
	At      int64 // Unix seconds
	Outcome Ref
	Result  int // among the outcome's
}

func (x *index) opened(c *Claim) {
	x.listRecords(c)
	for _, w := range c.Writes {
		unknownClaims.put(x, c.keyUnder(w.Key), c.ID)
		if w.Parent != "" {
			unknownAnswers.put(x, c.keyUnder(w.Parent), c.ID)
		}
	}
}

// tried charges every attempt, since the PDS charges most of those that it
// rejects. An outcome may give the points back.
func (x *index) tried(c *Claim) {
	attempts.put(x, c.attemptKey(), c.ID)
	x.spend(c.Account, c.Tried, c.points())
}

func (x *index) closed(c *Claim, outcome *Entry) {
	x.unlistRecords(c)
	for i, w := range c.Writes {
		unknownClaims.delete(x, c.keyUnder(w.Key))
		if w.Parent != "" {
			unknownAnswers.delete(x, c.keyUnder(w.Parent))
		}
		if c.State != Sent {
			continue
		}
		x.answered(c.Account, w, c.ID, outcome.Results[i].URI)
		switch id := outcome.Results[i].ID; {
		case id != "":
			credited.put(x, hashed(c.Account.String(), id), "")
		case w.Kind == batchctx.KindReply && w.Action == operation.Create, w.OnePerSubject():
			twins.put(x, hashed(c.Account.String(), w.Key), twin{outcome.At.Unix(), x.row, i})
		}
	}
}

// keyUnder is c's key among its account's claims that have to do with subject.
func (c *Claim) keyUnder(subject string) key {
	return hashed(c.Account.String(), subject) + number(c.row)
}

func (c *Claim) attemptKey() key {
	return hashed(c.Account.String()) + moment(c.Tried) + number(c.triedRow)
}

// Twin returns the twin with key that the account sent within the last day.
func (tx *Tx) Twin(account syntax.DID, key string) (Twin, bool) {
	t, ok := twins.get(tx.index, hashed(account.String(), key))
	if !ok || tx.Now.Sub(time.Unix(t.At, 0)) > day {
		return Twin{}, false
	}
	e := tx.index.entry(t.Outcome)
	if e == nil {
		return Twin{}, false
	}
	return Twin{e.Batch, e.Results[t.Result].URI, e.Results[t.Result].CID}, true
}

// Credited reports whether a message is already some claim's result.
func (tx *Tx) Credited(account syntax.DID, messageID string) bool {
	_, ok := credited.get(tx.index, hashed(account.String(), messageID))
	return ok
}

// Recent yields the account's sent and unknown writes of the last hour, newest
// first, other than those that skip picks.
func (tx *Tx) Recent(account syntax.DID, skip func(*Claim, *Write) bool) iter.Seq[batchctx.Past] {
	return func(yield func(batchctx.Past) bool) {
		for _, id := range attempts.descend(tx.index, tx.around(hashed(account.String()), time.Hour)) {
			c := tx.index.claim(id)
			if c == nil || c.State == Failed {
				continue
			}
			for i := len(c.Writes) - 1; i >= 0; i-- {
				w := &c.Writes[i]
				if !skip(c, w) && !yield(c.past(i)) {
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
