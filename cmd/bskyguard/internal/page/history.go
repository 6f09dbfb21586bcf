package page

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// historySize is how many items fill a screen. A batch is never split.
const historySize = 25

var historyFilters = []ledgerfile.State{ledgerfile.Sent, ledgerfile.Refused, ledgerfile.Rejected, ledgerfile.Failed, ledgerfile.Unknown}

type historyScreen struct {
	Filters []ledgerfile.State
	State   ledgerfile.State // "" for all
	Before  string           // the batch that this screen follows, if it is not the first
	Items   []draft
	Next    string // the batch that the next screen follows, if there is one
}

func (p *page) history(w http.ResponseWriter, r *http.Request) error {
	s := historyScreen{Filters: historyFilters, State: ledgerfile.State(r.FormValue("state")), Before: r.FormValue("before")}
	if s.State != "" && !slices.Contains(historyFilters, s.State) {
		return errNotFound
	}
	var failure error
	err := p.journal.Older(r.Context(), journal.State(s.State), s.Before, func(b *journal.Batch, _ time.Time) bool {
		if len(s.Items) >= historySize {
			s.Next = s.Items[len(s.Items)-1].Batch
			return false
		}
		var items []int
		if s.State != "" {
			// As of the seal nothing has expired, so what failed stays under Failed.
			items = b.In(b.Sealed, journal.State(s.State))
		}
		var drafts []draft
		drafts, failure = p.drafts(r.Context(), b, items, here(r))
		s.Items = append(s.Items, drafts...)
		return failure == nil
	})
	if err = cmp.Or(err, failure); err != nil {
		return err
	}
	p.nameAddressees(r.Context(), s.Items)
	return p.render(w, r, http.StatusOK, "history", s)
}
