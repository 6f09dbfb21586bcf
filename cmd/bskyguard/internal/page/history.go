package page

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	// historySize is how many items fill a screen, and the most that it shows of one batch.
	historySize = 25
	// maxMatches is how many matches a search shows.
	maxMatches = 2 * historySize
	// outside is a filter of history, and no state of an item.
	outside ledgerfile.State = "outside"
)

var historyFilters = []ledgerfile.State{ledgerfile.Sent, ledgerfile.Refused, ledgerfile.Rejected, ledgerfile.Failed, ledgerfile.Unknown, outside}

type historyScreen struct {
	Filters []ledgerfile.State
	State   ledgerfile.State // "" for all
	Query   string
	Problem string // with Query
	Rows    []historyRow
	More    bool // a search has further matches, or there are more outside writes among the batches

	// Before is the row that this screen follows, and Next the one that the next screen does.
	// Each is "" at its end of the history.
	Before, Next string
}

// A historyRow is a batch, or else a write that went round the guard.
type historyRow struct {
	group
	Outside ledgerfile.Write
	Of      *preview.Post // that the outside write is aimed at; for a follow, only the Author is set
	at      time.Time
}

func (p *page) history() (err error) {
	s := &historyScreen{Filters: historyFilters, State: ledgerfile.State(p.r.FormValue("state")), Before: p.r.FormValue("before")}
	s.Query = strings.TrimSpace(p.r.FormValue("q"))
	switch {
	case s.State != "" && !slices.Contains(historyFilters, s.State):
		return errNotFound
	case s.Query != "":
		err = p.readMatches(s)
	case s.State == outside:
		before, _ := strconv.ParseInt(s.Before, 10, 64) // Anything else is the first screen.
		s.Next, err = p.readOutside(s, ledgerfile.OutsideFilter{Before: before})
	default:
		err = p.readBatches(s)
	}
	if err != nil {
		return err
	}
	slices.SortStableFunc(s.Rows, func(a, b historyRow) int { return cmp.Or(b.at.Compare(a.at), cmp.Compare(b.ID, a.ID)) })
	var people []*preview.Person
	for _, row := range s.Rows {
		people = append(people, peopleIn(row.Drafts)...)
		if row.Of != nil {
			people = append(people, &row.Of.Author)
		}
	}
	p.name(people...)
	return p.render("history", s)
}

func peopleIn(drafts []*draft) (people []*preview.Person) {
	for _, d := range drafts {
		people = append(people, d.People()...)
	}
	return people
}

func (p *page) addBatch(s *historyScreen, r ledgerfile.Receipt, items []ledgerfile.ReceiptItem) error {
	g, err := p.group(r, items, historySize)
	s.Rows = append(s.Rows, historyRow{group: g, at: r.Sealed})
	return err
}

func (p *page) addOutside(s *historyScreen, w ledgerfile.Write) {
	s.Rows = append(s.Rows, historyRow{Outside: w, Of: preview.ParsePost(w.Target), at: w.At})
}

func (p *page) readBatches(s *historyScreen) error {
	// A row that was acted on stays, although it may have left the state.
	kept, err := p.kept()
	if err != nil {
		return err
	}
	for _, r := range kept {
		if err := p.addBatch(s, r, itemsFrom(r, 0)); err != nil {
			return err
		}
	}

	var (
		shown int
		last  ledgerfile.Receipt
		span  ledgerfile.OutsideFilter // the time that the screen's batches cover
	)
	for r, err := range p.Ledger.Newest(p.ctx, ledgerfile.Filter{Account: p.Only, State: s.State, Before: s.Before}) {
		if err != nil {
			return err
		}
		items := preview.Items(r, func(it ledgerfile.ReceiptItem) bool { return isInHistory(r, it, s.State) })
		if len(items) == 0 {
			continue
		}
		if shown >= historySize {
			s.Next, span.Since = last.Batch, last.Sealed
			break
		}
		shown, last = shown+len(items), r
		if hasBatch(kept, r.Batch) {
			continue
		}
		if err := p.addBatch(s, r, items); err != nil {
			return err
		}
	}
	if s.State != "" {
		return nil
	}
	if s.Before != "" {
		previous, err := p.Ledger.Receipt(p.ctx, s.Before)
		if err != nil {
			return err
		}
		span.Until = previous.Sealed
	}
	next, err := p.readOutside(s, span)
	s.More = next != ""
	return err
}

// isInHistory leaves out an undo's own deletes, since the rows of what they deleted tell
// of them. One whose outcome is unknown has to be resolved, and stays.
func isInHistory(r ledgerfile.Receipt, it ledgerfile.ReceiptItem, state ledgerfile.State) bool {
	if r.Undo && it.State != ledgerfile.Unknown {
		return false
	}
	return state == "" || it.State == state || state == ledgerfile.Failed && it.Attempt.Failed
}

// readOutside adds a screenful of what f chooses. If there is more, it returns where that starts.
func (p *page) readOutside(s *historyScreen, f ledgerfile.OutsideFilter) (next string, _ error) {
	f.Account, f.Limit = p.Only, historySize+1
	writes, err := p.Ledger.Outside(p.ctx, f)
	if len(writes) > historySize {
		writes, next = writes[:historySize], strconv.FormatInt(writes[historySize-1].ID, 10)
	}
	for _, w := range writes {
		p.addOutside(s, w)
	}
	return next, err
}

func (p *page) readMatches(s *historyScreen) error {
	q := ledgerfile.Query{Words: s.Query, Account: p.Only, Limit: maxMatches + 1}
	if !strings.Contains(s.Query, "/post/") {
		q.Person = p.accountNamed(s.Query)
	}
	found, err := p.Ledger.Search(p.ctx, q)
	if errors.Is(err, ledgerfile.ErrBadQuery) {
		s.Problem = err.Error()
		return nil
	}
	s.More = len(found) > maxMatches
	for _, w := range found[:min(len(found), maxMatches)] {
		if w.Outside {
			p.addOutside(s, w)
			continue
		}
		r, err := p.Ledger.Receipt(p.ctx, w.Batch)
		if err != nil {
			return err
		}
		if err := p.addBatch(s, r, r.Items[w.Index:w.Index+1]); err != nil {
			return err
		}
	}
	return err
}
