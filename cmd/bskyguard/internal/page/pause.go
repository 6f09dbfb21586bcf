package page

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

type pauseView struct {
	ledgerfile.Pause
	Due  int    // drafts that go out when it ends
	Seen string // stands for the pause, and for those drafts

	batches []string // that they are in
}

// readPauses returns those that hold for any of the screen's accounts.
func (p *page) readPauses(outbox []ledgerfile.Receipt) (views []pauseView, err error) {
	pauses, err := p.Ledger.Pauses(p.ctx)
	for _, pause := range pauses {
		if pause.Account != "" && !p.shows(pause.Account) {
			continue
		}
		v := pauseView{Pause: pause}
		for _, r := range outbox {
			// What a second pause holds does not go out when this one ends.
			holding := slices.DeleteFunc(slices.Clone(pauses), func(other ledgerfile.Pause) bool { return other.Account != "" && other.Account != r.Account })
			if due := len(preview.Items(r, isDue)); due > 0 && len(holding) == 1 && holding[0].Account == pause.Account {
				v.Due, v.batches = v.Due+due, append(v.batches, r.Batch)
			}
		}
		v.Seen = digest(pause.At.UnixNano(), v.Due, v.batches)
		views = append(views, v)
	}
	return views, err
}

// pause is of the account that the screen is narrowed to, or else of all. It takes one tap.
func (p *page) pause() error {
	p.pausing.Lock()
	defer p.pausing.Unlock()
	if pause, err := p.Ledger.PausedFor(p.ctx, p.Only); err == nil && pause != nil {
		return p.redirect(p.back().String())
	}
	if err := p.Ledger.PauseAccount(p.ctx, p.Only, p.By, cmp.Or(p.typed("reason"), decider(p.By)+" pressed Pause")); err != nil {
		// The ledger's own words say whether the pause holds all the same.
		return &problem{http.StatusServiceUnavailable, "The pause could not be recorded", capital(preview.Clip(err.Error())) + "."}
	}
	return p.redirect(p.back().String())
}

func (p *page) unpause() error {
	released, err := p.endPause()
	if errors.Is(err, errStale) {
		return p.tell(p.back(), news{Notice: "The pause, or what it holds back, had changed, so it goes on. Look again."})
	}
	if err != nil {
		return err
	}
	p.awaitSender(released...)
	return p.redirect(p.back().String())
}

// endPause ends only the pause that the owner saw, and only if that would send just
// what they were told. It returns the batches that can now go.
func (p *page) endPause() (released []string, err error) {
	p.pausing.Lock()
	defer p.pausing.Unlock()
	outbox, err := p.Ledger.Outbox(p.ctx)
	if err != nil {
		return nil, err
	}
	pauses, err := p.readPauses(outbox)
	i := slices.IndexFunc(pauses, func(v pauseView) bool { return v.Account.String() == p.typed("of") })
	if err != nil || i < 0 { // Someone else has ended it.
		return nil, err
	}
	if pauses[i].Seen != p.typed("seen") {
		return nil, errStale
	}
	return pauses[i].batches, p.Ledger.UnpauseAccount(p.ctx, pauses[i].Account, p.By)
}
