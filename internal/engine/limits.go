package engine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// The limits on one draft.
const (
	// maxFacets is more than the longest message has room for. Each can cost a lookup.
	maxFacets = 400
	// maxValues and maxNameBytes bound the JSON of a record that a person may have to
	// read. A post with every facet and image that it can hold is well within them.
	maxValues    = 5000
	maxNameBytes = 256
	// maxSendAt is how far ahead an item can be scheduled.
	maxSendAt = 366 * 24 * time.Hour
)

// checkSize refuses a draft that would cost too much to check, to record or to show.
func checkSize(d *ledger.Draft, w batchctx.Write) error {
	switch {
	case len(d.AllowBot) > ledger.MaxNotes:
		return fmt.Errorf("its reason for AllowBot is %d bytes and the limit is %d; shorten it", len(d.AllowBot), ledger.MaxNotes)
	case len(d.Ask) > ledger.MaxNotes:
		return fmt.Errorf("its reason for Ask is %d bytes and the limit is %d; shorten it", len(d.Ask), ledger.MaxNotes)
	case len(w.Facets) > maxFacets:
		return fmt.Errorf("it has %d facets and the limit is %d; drop %d", len(w.Facets), maxFacets, len(w.Facets)-maxFacets)
	}
	// Another lexicon may have a use for a large record, if nobody has to approve it.
	if d.Collection == "" || strings.HasPrefix(d.Collection, "app.bsky.") {
		return cmp.Or(checkFields(d.Record), ledger.CheckLabels(d.Labels))
	}
	return ledger.CheckLabels(d.Labels)
}

func checkFields(record []byte) error {
	dec := jsontext.NewDecoder(bytes.NewBuffer(record))
	for values := 0; values <= maxValues; {
		token, err := dec.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		kind, read := dec.StackIndex(dec.StackDepth())
		switch isName := kind == '{' && read%2 == 1; {
		case isName && len(token.String()) > maxNameBytes:
			return fmt.Errorf("the name of its field %.40q is over the limit of %d bytes", token.String(), maxNameBytes)
		case !isName && token.Kind() != '}' && token.Kind() != ']':
			values++
		}
	}
	return fmt.Errorf("its record holds more than the limit of %d values", maxValues)
}

// checkSendAt refuses a time that its author is unlikely to have meant.
func checkSendAt(sendAt, now time.Time, expiry time.Duration) error {
	switch {
	case sendAt.IsZero():
		return nil
	case now.Sub(sendAt) > expiry:
		return fmt.Errorf("its time to be sent, %s, has passed, since it is %s; give a later one, or none", plain.Time(sendAt), plain.Time(now))
	case sendAt.Sub(now) > maxSendAt:
		return fmt.Errorf("its time to be sent, %s, is over a year ahead, since it is %s; give an earlier one", plain.Time(sendAt), plain.Time(now))
	}
	return nil
}

// checkPoints refuses a batch that could never be paid for at once.
func (s *Settings) checkPoints(batch string, points int) error {
	if limit := min(s.Hourly, s.Daily); points > limit {
		return Refuse(batch, ruleLimits, fmt.Sprintf("the batch needs %d write points and can never fit the limit of %d; split it", points, limit))
	}
	return nil
}

// fitBudget holds a batch before its first write if the account cannot pay for
// all of it, so that it does not stop half-way.
func (d *decision) fitBudget(due []int) error {
	b := d.batch
	if b.Started {
		return nil
	}
	points := 0
	for _, i := range due {
		points += b.Items[i].Points()
	}
	if err := d.checkPoints(b.ID, points); err != nil || points == 0 {
		return err
	}
	until, err := d.fitsAt(d.tx, b.Account, points)
	if err != nil || !until.After(d.tx.Now) {
		return err
	}
	if !until.Equal(b.Held) {
		d.record(ledger.Entry{Type: ledger.TypeHold, Until: until})
	}
	return &HeldError{Batch: b.ID, Points: points, Until: until}
}

// fitsAt returns when the account can pay points, or the zero time if it can now.
func (s *Settings) fitsAt(tx *ledger.Tx, account syntax.DID, points int) (time.Time, error) {
	hourly, err := tx.FitsAt(account, time.Hour, s.Hourly-points)
	if err != nil {
		return hourly, err
	}
	daily, err := tx.FitsAt(account, 24*time.Hour, s.Daily-points)
	return latest(hourly, daily), err
}

// checkRoom returns an error if recording some items of b would let a remote agent
// make too many drafts wait.
func (s *Settings) checkRoom(tx *ledger.Tx, b *ledger.Batch, items []int) error {
	more := len(slices.DeleteFunc(slices.Clone(items), func(i int) bool { return !b.WasHeld(i) }))
	if !s.Remote || more == 0 {
		return nil
	}
	waiting, err := tx.CountWaiting(b.Account)
	if err != nil {
		return err
	}
	if limit := s.Policy.MaxWaiting; waiting+more > limit {
		return fmt.Errorf("%w: there are %d, this would add %d, and the limit is %d; try again once the owner has decided some", ErrTooManyWaiting, waiting, more, limit)
	}
	return nil
}
