package page

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// historySize is how many items fill a screen, and the most that it shows of one batch.
const historySize = 25

var historyFilters = []ledgerfile.State{ledgerfile.Sent, ledgerfile.Refused, ledgerfile.Rejected, ledgerfile.Failed, ledgerfile.Unknown, outside}

type historyScreen struct {
	Filters []ledgerfile.State
	State   ledgerfile.State // "" for all
	Before  string           // the batch that this screen follows, if it is not the first
	Query   string
	Problem string // with Query
	Groups  []group
	Outside []outsideRow // newest first
	More    bool         // a search has further matches, or there are more outside writes among the groups
	Next    string       // the batch that the next screen follows, if there is one
}

func (p *page) history(w http.ResponseWriter, r *http.Request) error {
	s := historyScreen{Filters: historyFilters, State: ledgerfile.State(r.FormValue("state")), Before: r.FormValue("before")}
	if s.State != "" && !slices.Contains(historyFilters, s.State) {
		return errNotFound
	}
	var err error
	switch s.Query = strings.TrimSpace(r.FormValue("q")); {
	case s.Query != "":
		err = p.readMatches(r, &s)
	case s.State == outside:
		err = p.readOutside(r.Context(), &s)
	default:
		err = p.readBatches(r, &s)
	}
	if err != nil {
		return err
	}
	people := peopleIn(s.Groups)
	for _, row := range s.Outside {
		if row.To != nil {
			people = append(people, row.To)
		}
	}
	p.lookups.names(r.Context(), people)
	return p.render(w, r, http.StatusOK, "history", s)
}

func (p *page) readBatches(r *http.Request, s *historyScreen) error {
	kept, err := p.kept(r)
	if err != nil {
		return err
	}
	// A row that was acted on stays, although it may have left the state.
	shown := 0
	for _, receipt := range kept {
		if shown >= maxListed {
			break
		}
		all := itemsWhere(receipt, func(ledgerfile.ReceiptItem) bool { return true })
		if err := p.addToHistory(r, s, receipt, all); err != nil {
			return err
		}
		shown += min(len(receipt.Items), historySize)
	}
	if err := p.readHistory(r, s, kept); err != nil {
		return err
	}
	slices.SortStableFunc(s.Groups, func(a, b group) int { return cmp.Compare(b.ID, a.ID) })
	if s.State != "" {
		return nil
	}
	return p.readOutsideAmong(r.Context(), s)
}

func (p *page) readHistory(r *http.Request, s *historyScreen, kept []ledgerfile.Receipt) error {
	shown, last := 0, ""
	for receipt, err := range p.Ledger.Newest(r.Context(), ledgerfile.Filter{Account: p.only, State: s.State, Before: s.Before}) {
		if err != nil {
			return err
		}
		items := itemsWhere(receipt, func(it ledgerfile.ReceiptItem) bool { return isInHistory(receipt, it, s.State) })
		if len(items) == 0 {
			continue
		}
		if shown >= historySize {
			s.Next = last
			break
		}
		shown, last = shown+len(items), receipt.Batch
		if hasBatch(kept, receipt.Batch) {
			continue
		}
		if err := p.addToHistory(r, s, receipt, items); err != nil {
			return err
		}
	}
	return nil
}

// isInHistory leaves out an undo's own deletes, since the rows of what they deleted tell
// of them. One whose outcome is unknown has to be resolved, and stays.
func isInHistory(r ledgerfile.Receipt, it ledgerfile.ReceiptItem, state ledgerfile.State) bool {
	if r.Undo && it.State != ledgerfile.Unknown {
		return false
	}
	return state == "" || it.State == state || state == ledgerfile.Failed && it.Attempt.Failed
}

func (p *page) addToHistory(r *http.Request, s *historyScreen, receipt ledgerfile.Receipt, items []ledgerfile.ReceiptItem) (err error) {
	g := group{ID: receipt.Batch}
	if len(items) > historySize {
		items, g.Next = items[:historySize], items[historySize].Index
	}
	g.Drafts, err = p.drafts(r, receipt, items)
	s.Groups = append(s.Groups, g)
	return err
}

// peopleIn returns everyone whom the rows of groups name.
func peopleIn(groups []group) (people []*preview.Person) {
	for _, g := range groups {
		for _, d := range g.Drafts {
			if who := d.Addressee(); who != nil {
				people = append(people, who)
			}
			for _, f := range d.Refusals {
				people = append(people, f.People()...)
			}
		}
	}
	return people
}
