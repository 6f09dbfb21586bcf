package page

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

type pauseView struct {
	ledgerfile.Pause
	Name string // of its account, or ""
	Due  int    // drafts that go out when it ends
	Seen string // stands for the pause, and for those drafts
}

func (p *page) readPauses(ctx context.Context, outbox []ledgerfile.Receipt) (views []pauseView, err error) {
	pauses, err := p.Ledger.Pauses(ctx)
	for _, pause := range pauses {
		if pause.Account != "" && !p.shows(pause.Account) {
			continue
		}
		v, seen := pauseView{Pause: pause, Name: p.nameOf(pause.Account)}, sha256.New()
		for _, r := range outbox {
			holding := slices.DeleteFunc(slices.Clone(pauses), func(other ledgerfile.Pause) bool { return other.Account != "" && other.Account != r.Account })
			if len(holding) != 1 || holding[0].Account != pause.Account {
				continue
			}
			for _, it := range itemsWhere(r, isDue) {
				v.Due++
				fmt.Fprintln(seen, r.Batch, it.Index)
			}
		}
		v.Seen = fmt.Sprintf("%d-%.8x", pause.At.UnixNano(), seen.Sum(nil))
		views = append(views, v)
	}
	return views, err
}

// pause is of the account that the screen is narrowed to, or else of all. It takes one
// tap, and does not wait its turn behind an edit's lookups.
func (p *page) pause(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := detached(r)
	defer cancel()
	p.pausing.Lock()
	defer p.pausing.Unlock()
	if pause, err := p.Ledger.PausedFor(ctx, p.only); err == nil && pause != nil {
		return redirect(w, r, back(r).String())
	}
	if err := p.Ledger.PauseAccount(ctx, p.only, p.by, cmp.Or(strings.TrimSpace(r.PostFormValue("reason")), p.subject()+" pressed Pause")); err != nil {
		// The ledger's own words say whether the pause holds all the same.
		return &problem{http.StatusServiceUnavailable, "The pause could not be recorded", capital(preview.Clip(err.Error())) + "."}
	}
	return redirect(w, r, back(r).String())
}

func (p *page) unpause(w http.ResponseWriter, r *http.Request) error {
	ended, err := p.endPause(r)
	if err != nil {
		return err
	}
	if !ended {
		return p.tell(w, r, back(r), news{Notice: "The pause, or what it holds back, had changed, so it goes on. Look again."})
	}
	outbox, err := p.Ledger.Outbox(r.Context())
	if err != nil {
		return err
	}
	var batches []string
	for _, receipt := range outbox {
		batches = append(batches, receipt.Batch)
	}
	p.awaitSender(r.Context(), batches)
	return redirect(w, r, back(r).String())
}

// endPause ends only the pause that the owner saw, and only if that would send just
// what they were told.
func (p *page) endPause(r *http.Request) (ended bool, err error) {
	p.pausing.Lock()
	defer p.pausing.Unlock()
	b, err := p.readBusiness(r.Context())
	account := syntax.DID(r.PostFormValue("of"))
	i := slices.IndexFunc(b.Pauses, func(v pauseView) bool { return v.Account == account })
	if err != nil || i < 0 { // Someone else has ended it.
		return true, err
	}
	if b.Pauses[i].Seen != r.PostFormValue("seen") {
		return false, nil
	}
	return true, p.Ledger.UnpauseAccount(r.Context(), account, p.by)
}

// subject names the visitor at the start of a reason.
func (p *page) subject() string {
	if p.by == passwordHolder {
		return "the owner"
	}
	return p.by
}
