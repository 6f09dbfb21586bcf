package page

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/houserules"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// maxAhead catches a mistyped year.
const maxAhead = 366 * day

// A shortcut is a time that the owner can choose without typing one.
type shortcut struct {
	Wait  time.Duration
	Label string
}

var shortcuts = []shortcut{{time.Hour, "In 1 hour"}, {4 * time.Hour, "In 4 hours"}, {day, "In 24 hours"}}

// A laterForm approves drafts for a time.
type laterForm struct {
	Drafts    []*draft
	Shortcuts []shortcut
	Zone      *time.Location
}

// newLaterForm is for drafts of one batch.
func newLaterForm(drafts []*draft) laterForm { return laterForm{drafts, shortcuts, drafts[0].zone} }

// Now returns the time in f's zone, as its field spells one.
func (f laterForm) Now() string { return f.Drafts[0].now.In(f.Zone).Format("2006-01-02T15:04") }

// zoneOf returns the owner's zone as the policy gives it, or else UTC.
func (p *page) zoneOf(r ledgerfile.Receipt) *time.Location {
	if live := p.accountOf(r.Account).Policy; live != nil && live.Current().Timezone != nil {
		return live.Current().Timezone
	}
	if recorded, _, err := policy.Restore(jsontext.Value(r.Policy), nil); err == nil && recorded.Timezone != nil {
		return recorded.Timezone
	}
	return time.UTC
}

// When returns the time that it was given, in the owner's zone, and how far off that is.
func (d *draft) When() string {
	distance := ago(d.SendAt, d.now)
	if d.SendAt.After(d.now) {
		distance = within(d.SendAt, d.now)
	}
	return fmt.Sprintf("%s (%s)", d.SendAt.In(d.zone).Format("Mon 2 Jan, 15:04 MST"), distance)
}

// Scheduled reports whether it goes out by itself when its time comes.
func (d *draft) Scheduled() bool { return isScheduled(d.ReceiptItem) }

func isScheduled(it ledgerfile.ReceiptItem) bool { return it.State == ledgerfile.Scheduled }

// Alone returns it as a list, for a form that can take several.
func (d *draft) Alone() []*draft { return []*draft{d} }

// joinScheduled gives the first scheduled part of each thread among drafts the parts
// that are scheduled behind it. None of those can go before it, so they move together.
func joinScheduled(r ledgerfile.Receipt, drafts []*draft) {
	for _, d := range drafts {
		if !d.Scheduled() || d.Follows > 0 && isScheduled(r.Items[d.Follows-1]) {
			continue
		}
		thread := followers(r, d.Index)
		d.MovesWith = slices.DeleteFunc(slices.Clone(drafts), func(other *draft) bool {
			return !other.Scheduled() || !slices.Contains(thread, other.Index)
		})
	}
}

// schedule approves drafts for a time, which may be now.
func (p *page) schedule(w http.ResponseWriter, r *http.Request) error {
	at, err := p.chosenTime(r)
	if err != nil {
		return err
	}
	return p.decide(w, r, "Scheduled", func(ctx context.Context, c choice) (string, error) {
		if err := p.checkSeen(ctx, c); err != nil {
			return "", err
		}
		return "", p.Ledger.ApproveAt(ctx, c.Batch, p.by, at, c.indexes()...)
	})
}

// chosenTime reads a wait, or a time in the zone that the form named.
func (p *page) chosenTime(r *http.Request) (time.Time, error) {
	now := p.Ledger.Now()
	if r.PostForm.Has("in") {
		wait, err := time.ParseDuration(r.PostFormValue("in"))
		if err != nil || wait < 0 || wait > maxAhead {
			return now, errBadForm
		}
		return now.Add(wait), nil
	}
	zone, err := time.LoadLocation(r.PostFormValue("zone"))
	if err != nil {
		return now, errBadForm
	}
	at, err := houserules.ParseTime(r.PostFormValue("at"), zone)
	switch {
	case err != nil:
		return now, badTime("It is not a time, or is one that the clocks skip or show twice.")
	case !at.After(now): // The ledger would send it at once.
		return now, badTime("It has passed.")
	case at.Sub(now) > maxAhead:
		return now, badTime("It is over a year ahead.")
	}
	return at, nil
}

func badTime(why string) *problem {
	return &problem{http.StatusUnprocessableEntity, "Choose another time", why + " Nothing was changed."}
}
