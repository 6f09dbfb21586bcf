package page

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// undoTimeout ends an undo while its answer can still be written. The screen then
// offers the rest.
const undoTimeout = 45 * time.Second

type undoSpan struct {
	Length time.Duration
	Label  string
}

var undoSpans = []undoSpan{{10 * time.Minute, "The last 10 minutes"}, {time.Hour, "The last hour"}, {6 * time.Hour, "The last 6 hours"}, {day, "The last 24 hours"}}

type undoScreen struct {
	Scope                     ledgerfile.UndoScope
	ToDelete, Deleted, Others []ledgerfile.UndoItem
	Confirmed                 bool
	Problem                   string // that stopped it part of the way
}

func newUndoScreen(list ledgerfile.UndoList) undoScreen {
	s := undoScreen{Scope: list.Scope}
	for _, it := range list.Items {
		switch it.Result {
		case ledgerfile.UndoToDelete:
			s.ToDelete = append(s.ToDelete, it)
		case ledgerfile.UndoDeleted:
			s.Deleted = append(s.Deleted, it)
		default:
			s.Others = append(s.Others, it)
		}
	}
	return s
}

func (p *page) undoForm(w http.ResponseWriter, r *http.Request) error {
	return p.render(w, r, http.StatusOK, "undo", undoSpans)
}

// listUndo answers a POST, because making the list settles unknown items.
func (p *page) listUndo(w http.ResponseWriter, r *http.Request) error {
	scope := ledgerfile.UndoScope{Batch: r.PostFormValue("batch")}
	if scope.Batch == "" {
		i := slices.IndexFunc(undoSpans, func(s undoSpan) bool { return s.Length.String() == r.PostFormValue("last") })
		if i < 0 {
			return errBadForm
		}
		scope.Since = p.journal.Now().Add(-undoSpans[i].Length)
	}
	ctx, cancel := context.WithTimeout(r.Context(), undoTimeout)
	defer cancel()
	list, err := guardedxrpc.ListUndo(ctx, p.Client, scope)
	if err != nil {
		return err
	}
	return p.render(w, r, http.StatusOK, "undolist", newUndoScreen(list))
}

// undo takes the scope of the list that was shown. That has an end, so nothing
// written since is deleted unseen.
func (p *page) undo(w http.ResponseWriter, r *http.Request) error {
	scope := ledgerfile.UndoScope{Batch: r.PostFormValue("batch")}
	if scope.Until.UnmarshalText([]byte(r.PostFormValue("until"))) != nil ||
		scope.Batch == "" && scope.Since.UnmarshalText([]byte(r.PostFormValue("since"))) != nil {
		return errBadForm
	}
	// A phone that goes to sleep must not stop it half-way.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), undoTimeout)
	defer cancel()
	p.undoing.Lock()
	list, err := guardedxrpc.Undo(ctx, p.Client, scope, by, nil)
	p.undoing.Unlock()
	if err != nil && len(list.Items) == 0 {
		return err
	}
	s := newUndoScreen(list)
	if s.Confirmed = true; err != nil {
		s.Problem = err.Error()
	}
	return p.render(w, r, http.StatusOK, "undolist", s)
}
