package page

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
)

// pause takes one tap, and does not wait its turn behind an edit's lookups.
func (p *page) pause(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := detached(r)
	defer cancel()
	p.pausing.Lock()
	defer p.pausing.Unlock()
	if pause, err := p.Ledger.Paused(ctx); err == nil && pause != nil {
		return redirect(w, r, back(r).String())
	}
	if err := p.Ledger.Pause(ctx, by, cmp.Or(strings.TrimSpace(r.PostFormValue("reason")), "the owner pressed Pause")); err != nil {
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
	if err != nil || b.Pause != nil && b.PauseSeen != r.PostFormValue("seen") {
		return false, err
	}
	return true, p.Ledger.Unpause(r.Context(), by)
}
