package page

import (
	"cmp"
	"context"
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

type undoSpan struct {
	Length time.Duration
	Label  string
}

var undoSpans = []undoSpan{{10 * time.Minute, "The last 10 minutes"}, {time.Hour, "The last hour"}, {6 * time.Hour, "The last 6 hours"}, {day, "The last 24 hours"}}

type undoScreen struct {
	ToDelete, Deleted, Others undoList
	Outgoing                  []*draft // that the undo can stop too

	// Address is the list's own, with both its times. An undo of that deletes nothing
	// that was written since.
	Address *url.URL
	Whole   *url.URL // lists the whole batch, if this is for one of its several items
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

// undoScope reads the screen's address: a batch, one of undoSpans, or the times of a list that was shown.
func (p *page) undoScope() (scope ledgerfile.UndoScope, err error) {
	if p.only == "" && len(p.Accounts) > 1 {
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
	span := slices.IndexFunc(undoSpans, func(s undoSpan) bool { return s.Length.String() == query.Get("last") })
	scope.Batch = query.Get("batch")
	switch {
	case scope.Batch != "":
	case span >= 0:
		scope.Since = p.Ledger.Now().Add(-undoSpans[span].Length)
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
	list, err := guardedxrpc.ListUndo(ctx, p.account.Client, scope)
	if err != nil {
		return err
	}
	s := p.newUndoScreen(list)
	s.Address = with(with(s.Address, "last", ""), "since", list.Scope.Since.Format(time.RFC3339Nano))
	s.Address = with(s.Address, "until", list.Scope.Until.Format(time.RFC3339Nano))
	if scope.Items != nil {
		r, err := p.Ledger.Receipt(ctx, scope.Batch)
		if err != nil {
			return err
		}
		if len(itemsFrom(r, 0)) > 1 {
			s.Whole = with(p.here(), "item", "")
		}
	} else if s.Outgoing, err = p.outgoingIn(scope.Batch); err != nil {
		return err
	}
	return p.render("undolist", s)
}

// outgoingIn returns the account's drafts that could go out after an undo of a batch, or of a period.
func (p *page) outgoingIn(batch string) (all []*draft, err error) {
	outbox, err := p.Ledger.Outbox(p.ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range outbox {
		if len(all) >= maxListed || r.Account != p.account.did() || batch != "" && batch != r.Batch {
			continue
		}
		drafts, err := p.drafts(r, preview.Items(r, isOutgoing))
		if err != nil {
			return nil, err
		}
		all = append(all, drafts...)
	}
	p.name(peopleIn(all)...)
	return all, nil
}

// undo first stops the drafts that its form picks, if any.
func (p *page) undo() error {
	scope, err := p.undoScope()
	if err != nil || scope.Until.IsZero() {
		return errBadForm
	}
	var n news
	_, n.Notice, err = p.actOnEach("Stopped", func(c *choice) (string, error) {
		stopped, err := p.Ledger.Stop(p.ctx, c.Batch, p.by, "stopped by an undo", c.items...)
		if err == nil && len(stopped) < len(c.picks) {
			return "", setback("It was too late to stop all that was ticked; see the history.")
		}
		return "Stopped " + plain.Count(len(c.picks), "draft") + ".", err
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(p.ctx, undoTimeout)
	defer cancel()
	p.undoing.Lock()
	list, err := guardedxrpc.Undo(ctx, p.account.Client, scope, p.by, nil)
	p.undoing.Unlock()
	if err != nil {
		n.Problems = p.problems(err)
	}
	n.undone = p.newUndoScreen(list)
	return p.tell(p.here(), n)
}
