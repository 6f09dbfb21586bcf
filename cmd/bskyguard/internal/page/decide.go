package page

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// An approval is answered once its items have gone out, so that the next screen
// has the link to the post. It waits no longer than sendWait for that.
const (
	sendWait  = 3 * time.Second
	sendCheck = 25 * time.Millisecond
)

// errStale says that a form was made before its items last changed.
var errStale = errors.New("it was decided elsewhere, or has changed, since this screen was made")

// A form is the hidden fields of a decision on some items of a batch.
type form struct {
	Batch string
	Items string // indexes, with commas
	// Seen stands for the items as the owner saw them. The library would let a
	// second device reject what was approved, or an old tab renew an approval.
	Seen string
	Back string
}

func newForm(b *journal.Batch, items []int, now time.Time, back string) form {
	var indexes []string
	seen := sha256.New()
	for _, i := range items {
		indexes = append(indexes, strconv.Itoa(i))
		fmt.Fprintln(seen, i, b.State(i, now), b.Items[i].Decision.At.UnixNano(), b.Items[i].Claim)
	}
	return form{b.ID, strings.Join(indexes, ","), fmt.Sprintf("%.8x", seen.Sum(nil)), back}
}

func parseItems(s string) (items []int, err error) {
	for index := range strings.SplitSeq(s, ",") {
		i, err := strconv.Atoi(index)
		if err != nil || i < 0 {
			return nil, errBadForm
		}
		items = append(items, i)
	}
	return items, nil
}

// ifCurrent calls act, unless the items have changed since the form was made.
func (p *page) ifCurrent(r *http.Request, act func(ctx context.Context, batch string, items []int) error) error {
	items, err := parseItems(r.PostFormValue("items"))
	if err != nil {
		return err
	}
	// A second tap abandons the first request, which must still finish its work.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
	defer cancel()
	p.deciding.Lock()
	defer p.deciding.Unlock()
	b, err := p.journal.Batch(ctx, r.PathValue("id"))
	switch {
	case err != nil:
		return err
	case slices.Max(items) >= len(b.Items):
		return errBadForm
	case newForm(b, items, p.journal.Now(), "").Seen != r.PostFormValue("seen"):
		return errStale
	}
	return act(ctx, b.ID, items)
}

// decided answers a form that ended in err with the screen that it came from,
// which then says how the items stand.
func (p *page) decided(w http.ResponseWriter, r *http.Request, err error, batch, items string) error {
	to := back(r)
	query := to.Query()
	if errors.Is(err, errStale) {
		query.Set("notice", "stale")
	} else if err != nil {
		return err
	}
	p.awaitSender(r.Context(), batch)
	if to.Path != "/batch/"+batch {
		query.Set("done", batch)
		query.Set("items", items)
	}
	to.RawQuery = query.Encode()
	return redirect(w, r, to.String())
}

// awaitSender returns once the sender has nothing of the batch left to try.
func (p *page) awaitSender(ctx context.Context, id string) {
	p.Wake()
	ctx, cancel := context.WithTimeout(ctx, sendWait)
	defer cancel()
	for p.beingSent(ctx, id) {
		time.Sleep(sendCheck)
	}
}

func (p *page) beingSent(ctx context.Context, id string) (busy bool) {
	// After an error the next screen says what is wrong with the ledger.
	_ = p.journal.View(ctx, func(tx *journal.Tx) error {
		b, err := tx.Batch(id)
		if err != nil {
			return err
		}
		for _, i := range b.In(tx.Now, journal.Ready, journal.Unknown) {
			if c := tx.Claim(b.Items[i].Claim); c != nil && c.InFlight() || b.State(i, tx.Now) == journal.Ready && p.progress(tx, b, i) == "" {
				busy = true
			}
		}
		return nil
	})
	return busy
}

func (p *page) approve(w http.ResponseWriter, r *http.Request) error {
	err := p.ifCurrent(r, func(ctx context.Context, batch string, items []int) error {
		return p.Ledger.Approve(ctx, batch, by, items...)
	})
	return p.decided(w, r, err, r.PathValue("id"), r.PostFormValue("items"))
}

// reject also lists the person that the draft answers, if one of those buttons was used.
func (p *page) reject(w http.ResponseWriter, r *http.Request) error {
	reason := strings.TrimSpace(r.PostFormValue("reason"))
	key, who, _ := strings.Cut(r.PostFormValue("mark"), " ")
	list, marks := lists[key]
	did, err := syntax.ParseDID(who)
	if reason = cmp.Or(reason, list.reason); marks && err != nil {
		return errBadForm
	} else if reason == "" {
		return errNoReason
	}
	err = p.ifCurrent(r, func(ctx context.Context, batch string, items []int) error {
		if marks {
			if err := p.list(ctx, list, did, reason); err != nil {
				return err
			}
		}
		return p.Ledger.Reject(ctx, batch, by, reason, items...)
	})
	return p.decided(w, r, err, r.PathValue("id"), r.PostFormValue("items"))
}

var errNoReason = &problem{http.StatusBadRequest, "A reason is needed", "Nothing was changed. Go back and give one. It goes on the record, where the agent can read it."}

func (p *page) resolve(w http.ResponseWriter, r *http.Request) error {
	state, reason := ledgerfile.State(r.PostFormValue("as")), strings.TrimSpace(r.PostFormValue("reason"))
	if state != ledgerfile.Sent && state != ledgerfile.Failed {
		return errBadForm
	}
	err := p.ifCurrent(r, func(ctx context.Context, batch string, items []int) error {
		return p.Ledger.Resolve(ctx, batch, by, cmp.Or(reason, "the owner looked"), state, items...)
	})
	return p.decided(w, r, err, r.PathValue("id"), r.PostFormValue("items"))
}
