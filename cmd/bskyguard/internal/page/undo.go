package page

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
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
	HasSiblings               bool // it is for one item of a batch that has more
	Scope                     ledgerfile.UndoScope
	ToDelete, Deleted, Others undoList
	Outgoing                  []*draft          // that the undo can stop too
	Problems                  []preview.Finding // that ended it part of the way
	Back                      string
	Account                   syntax.DID
}

type undoList struct {
	Rows  []*undoRow
	Count int // with those that have no row
}

// Unlisted returns how many have no row.
func (l undoList) Unlisted() int { return l.Count - len(l.Rows) }

type undoRow struct {
	ledgerfile.UndoItem
	Of *preview.Post // that it likes or reposts; for a follow, only the Author is set
}

func (l *undoList) add(it ledgerfile.UndoItem) {
	if l.Count++; l.Count > undoRows {
		return
	}
	row := &undoRow{UndoItem: it}
	if target, err := syntax.ParseATURI(it.Target); err == nil && it.Kind != batchctx.KindReply {
		row.Of = &preview.Post{URI: target, Author: preview.Person{DID: syntax.DID(target.Authority())}}
	}
	l.Rows = append(l.Rows, row)
}

func (p *page) newUndoScreen(ctx context.Context, list ledgerfile.UndoList) *undoScreen {
	s := &undoScreen{Scope: list.Scope, Account: p.only}
	for _, it := range list.Items {
		switch it.Result {
		case ledgerfile.UndoToDelete:
			s.ToDelete.add(it)
		case ledgerfile.UndoDeleted:
			s.Deleted.add(it)
		default:
			s.Others.add(it)
		}
	}
	var people []*preview.Person
	for _, row := range slices.Concat(s.ToDelete.Rows, s.Deleted.Rows, s.Others.Rows) {
		if row.Of != nil {
			people = append(people, &row.Of.Author)
		}
	}
	p.lookups.names(ctx, people)
	return s
}

func (p *page) undoForm(w http.ResponseWriter, r *http.Request) error {
	return p.render(w, r, http.StatusOK, "undo", undoSpans)
}

// listUndo shows what an undo would do or, if it is the news of one, what it did.
func (p *page) listUndo(w http.ResponseWriter, r *http.Request) error {
	if done := p.newsFor(r).Undone; done != nil {
		return p.render(w, r, http.StatusOK, "undolist", done)
	}
	scope, err := p.undoScope(r)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), undoTimeout)
	defer cancel()
	list, err := guardedxrpc.ListUndo(ctx, p.Client, scope)
	if err != nil {
		return err
	}
	s := p.newUndoScreen(ctx, list)
	s.Back = back(r).String()
	if scope.Items != nil {
		receipt, err := p.Ledger.Receipt(ctx, scope.Batch)
		if err != nil {
			return err
		}
		s.HasSiblings = len(receipt.Items) > 1
	}
	if s.Outgoing, err = p.outgoingIn(r, scope); err != nil {
		return err
	}
	return p.render(w, r, http.StatusOK, "undolist", s)
}

// undoScope reads a batch, one of undoSpans, or the times of a list that was shown.
func (p *page) undoScope(r *http.Request) (scope ledgerfile.UndoScope, err error) {
	scope.Batch = r.FormValue("batch")
	if err := p.narrowToUndo(r, scope.Batch); err != nil {
		return scope, err
	}
	if r.Form.Has("until") && scope.Until.UnmarshalText([]byte(r.FormValue("until"))) != nil {
		return scope, errBadForm
	}
	if r.Form.Has("item") {
		item, err := strconv.Atoi(r.FormValue("item"))
		if err != nil {
			return scope, errBadForm
		}
		scope.Items = []int{item}
	}
	span := slices.IndexFunc(undoSpans, func(s undoSpan) bool { return s.Length.String() == r.FormValue("last") })
	switch {
	case scope.Batch != "":
	case span >= 0:
		scope.Since = p.Ledger.Now().Add(-undoSpans[span].Length)
	case scope.Since.UnmarshalText([]byte(r.FormValue("since"))) != nil:
		return scope, errBadForm
	}
	return scope, nil
}

// narrowToUndo keeps the page to the one account that an undo is for.
func (p *page) narrowToUndo(r *http.Request, batch string) error {
	name := r.FormValue("account")
	if batch != "" {
		receipt, err := p.Ledger.Receipt(r.Context(), batch)
		if err != nil {
			return err
		}
		name = receipt.Account.String()
	}
	if name == "" && len(p.Accounts) == 1 {
		name = p.did().String()
	}
	a := p.find(name)
	if a == nil {
		return errNoAccount
	}
	p.Account, p.only = a, a.did()
	return nil
}

// outgoingIn returns the drafts that could go out after an undo of scope.
func (p *page) outgoingIn(r *http.Request, scope ledgerfile.UndoScope) (all []*draft, err error) {
	outbox, err := p.Ledger.Outbox(r.Context())
	if err != nil {
		return nil, err
	}
	for _, receipt := range p.shown(outbox) {
		if len(all) >= maxListed || scope.Items != nil || scope.Batch != "" && scope.Batch != receipt.Batch {
			continue
		}
		drafts, err := p.drafts(r, receipt, itemsWhere(receipt, isOutgoing))
		if err != nil {
			return nil, err
		}
		all = append(all, drafts...)
	}
	p.lookups.names(r.Context(), peopleIn([]group{{Drafts: all}}))
	return all, nil
}

// undo takes the scope of the list that was shown. That has an end, so nothing
// written since is deleted unseen.
func (p *page) undo(w http.ResponseWriter, r *http.Request) error {
	scope, err := p.undoScope(r)
	if err != nil || scope.Until.IsZero() {
		return errBadForm
	}
	// A phone that goes to sleep must not stop it half-way.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), undoTimeout)
	defer cancel()
	notice, err := p.stopPicked(ctx, r)
	if err != nil {
		return err
	}
	p.undoing.Lock()
	list, err := guardedxrpc.Undo(ctx, p.Client, scope, p.by, nil)
	p.undoing.Unlock()
	s := p.newUndoScreen(r.Context(), list)
	s.Scope, s.Back = scope, back(r).String()
	if err != nil {
		s.Problems = p.problems(r.Context(), err)
	}
	again := url.Values{"account": {p.only.String()}, "batch": {scope.Batch}, "item": r.Form["item"], "since": {r.FormValue("since")}, "until": {r.FormValue("until")}, "back": {s.Back}}
	return p.tell(w, r, &url.URL{Path: "/undo/list", RawQuery: again.Encode()}, news{Notice: notice, Undone: s})
}

// stopPicked stops the drafts that an undo's form picks, if any.
func (p *page) stopPicked(ctx context.Context, r *http.Request) (notice string, err error) {
	choices, err := p.choices(ctx, r)
	if err != nil || len(choices) == 0 {
		return "", err
	}
	count := 0
	for _, c := range choices {
		stopped, err := p.Ledger.Stop(ctx, c.Batch, p.by, "stopped by an undo", c.indexes()...)
		if err != nil {
			return "", err
		}
		count += c.cards(stopped)
	}
	notice = "Stopped " + plain.Count(count, "draft") + "."
	if count < len(r.PostForm["pick"]) {
		notice += " It was too late for the rest; see the history."
	}
	return notice, nil
}
