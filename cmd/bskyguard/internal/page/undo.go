package page

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	// undoTimeout ends an undo while its answer can still be written. The screen then
	// offers the rest.
	undoTimeout = 45 * time.Second
	// undoRows is how many rows each list of the screen has at most.
	undoRows = 300
)

type undoScreen struct {
	ToDelete, Deleted, Others undoList
	Outgoing                  []*draft // that the undo can stop too

	// Address is the list's own, with both its times. An undo of that deletes nothing
	// that was written since.
	Address *url.URL
	Back    *url.URL
}

type undoList struct {
	Rows            []undoRow
	Count, Unlisted int // of all, and of those that have no row
}

type undoRow struct {
	ledgerfile.UndoItem
	Of *preview.Post // that it likes or reposts; for a follow, only the Author is set
}

// newUndoScreen is for the list at the screen's address.
func (p *page) newUndoScreen(list ledgerfile.UndoList) *undoScreen {
	s := &undoScreen{Address: p.here(), Back: local(p.here().Query().Get("back"))}
	byResult := map[ledgerfile.UndoResult]*undoList{ledgerfile.UndoToDelete: &s.ToDelete, ledgerfile.UndoDeleted: &s.Deleted}
	var people []*preview.Person
	for _, it := range list.Items {
		l := cmp.Or(byResult[it.Result], &s.Others)
		l.Count++
		if l.Count > undoRows {
			l.Unlisted++
			continue
		}
		row := undoRow{it, preview.ParsePost(it.Target)}
		if row.Of != nil {
			people = append(people, &row.Of.Author)
		}
		l.Rows = append(l.Rows, row)
	}
	p.name(people...)
	return s
}

// undoScope reads the screen's address: a batch, the last while, or the times of a list that was shown.
func (p *page) undoScope() (scope ledgerfile.UndoScope, err error) {
	if p.Only == "" && len(p.Accounts) > 1 {
		return scope, errNoAccount
	}
	query := p.here().Query()
	if query.Has("until") && scope.Until.UnmarshalText([]byte(query.Get("until"))) != nil {
		return scope, errBadForm
	}
	if query.Has("item") {
		item, err := strconv.Atoi(query.Get("item"))
		if err != nil {
			return scope, errBadForm
		}
		scope.Items = []int{item}
	}
	last, _ := time.ParseDuration(query.Get("last")) // Anything else is no period.
	scope.Batch = query.Get("batch")
	switch {
	case scope.Batch != "":
	case 0 < last && last <= day:
		scope.Since = p.Ledger.Now().Add(-last)
	case scope.Since.UnmarshalText([]byte(query.Get("since"))) != nil:
		return scope, errBadForm
	}
	return scope, nil
}

// listUndo shows what an undo would do or, if it is the news of one, what it did.
func (p *page) listUndo() error {
	if done := p.newsOfForm().undone; done != nil {
		return p.render("undolist", done)
	}
	scope, err := p.undoScope()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(p.ctx, undoTimeout)
	defer cancel()
	list, err := guardedxrpc.ListUndo(ctx, p.Account.Client, scope)
	if err != nil {
		return err
	}
	s := p.newUndoScreen(list)
	s.Address = with(with(s.Address, "last", ""), "since", list.Scope.Since.Format(time.RFC3339Nano))
	s.Address = with(s.Address, "until", list.Scope.Until.Format(time.RFC3339Nano))
	for _, batch := range slices.Sorted(maps.Keys(list.Drafts)) {
		if len(s.Outgoing) >= maxListed {
			break
		}
		r, err := p.Ledger.Receipt(p.ctx, batch)
		if err != nil {
			return err
		}
		drafts, err := p.drafts(r, preview.Items(r, func(it ledgerfile.ReceiptItem) bool { return slices.Contains(list.Drafts[batch], it.Index) }))
		if err != nil {
			return err
		}
		s.Outgoing = append(s.Outgoing, drafts...)
	}
	p.name(peopleIn(s.Outgoing)...)
	return p.render("undolist", s)
}

// undo first stops the drafts that its form picks, if any.
func (p *page) undo() error {
	scope, err := p.undoScope()
	if err != nil || scope.Until.IsZero() {
		return errBadForm
	}
	stopped, notice, err := p.actOnEach("Stopped", p.stopDrafts)
	if err != nil {
		return err
	}
	n := news{Notice: notice}
	if len(stopped) == 1 { // No card is left to say so.
		n.Notice = cmp.Or(notice, "Stopped "+plain.Count(len(stopped[0].picks), "draft")+".")
	}
	ctx, cancel := context.WithTimeout(p.ctx, undoTimeout)
	defer cancel()
	p.undoing.Lock()
	list, err := guardedxrpc.Undo(ctx, p.Account.Client, scope, p.By, nil)
	p.undoing.Unlock()
	n.undone = p.newUndoScreen(list)
	if err != nil {
		n.Problems = p.problems(err)
	}
	return p.tell(p.here(), n)
}
