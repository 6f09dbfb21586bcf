package page

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/bskyguard/bskyguard/internal/journal"
)

func (p *page) paused(r *http.Request) (pause *journal.Pause, err error) {
	err = p.journal.View(r.Context(), func(tx *journal.Tx) error { pause = tx.Paused(); return nil })
	return pause, err
}

// pause takes one tap, and does not wait its turn behind an edit's lookups.
func (p *page) pause(w http.ResponseWriter, r *http.Request) error {
	p.pausing.Lock()
	defer p.pausing.Unlock()
	pause, err := p.paused(r)
	if err == nil && pause == nil {
		err = p.Ledger.Pause(r.Context(), by, cmp.Or(strings.TrimSpace(r.PostFormValue("reason")), "the owner pressed Pause"))
	}
	if err != nil {
		return err
	}
	return redirect(w, r, back(r).String())
}

// unpause ends only the pause that the owner saw, and not a later one.
func (p *page) unpause(w http.ResponseWriter, r *http.Request) error {
	p.pausing.Lock()
	defer p.pausing.Unlock()
	pause, err := p.paused(r)
	if err != nil {
		return err
	}
	if pause != nil && strconv.FormatInt(pause.At.UnixNano(), 10) != r.PostFormValue("seen") {
		return redirect(w, r, "/?notice=repaused")
	}
	if err := p.Ledger.Unpause(r.Context(), by); err != nil {
		return err
	}
	p.Wake()
	return redirect(w, r, back(r).String())
}
