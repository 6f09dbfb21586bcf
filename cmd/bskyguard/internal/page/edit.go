package page

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/backlog"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// An edit has a screen of its own, which nothing that arrives can disturb.
type editScreen struct {
	Draft    draft
	Typed    string
	Problems []string
}

// Open reports whether the draft can still be replaced.
func (s editScreen) Open() bool { return s.Draft.Waits() || s.Draft.CanRenew }

func (p *page) editForm(w http.ResponseWriter, r *http.Request) error {
	d, err := p.toEdit(r)
	if err != nil {
		return err
	}
	s := editScreen{Draft: d, Typed: d.Text}
	if !s.Open() {
		return p.decided(w, r, errStale, d.Batch, d.Form.Items)
	}
	return p.render(w, r, http.StatusOK, "edit", s)
}

func (p *page) toEdit(r *http.Request) (draft, error) {
	b, err := p.journal.Batch(r.Context(), r.PathValue("id"))
	if err != nil {
		return draft{}, err
	}
	i, err := strconv.Atoi(r.PathValue("item"))
	if err != nil || i < 0 || i >= len(b.Items) {
		return draft{}, errNotFound
	}
	groups, err := p.groups(r, backlog.Entry{Batch: b, Items: []int{i}})
	if err != nil {
		return draft{}, err
	}
	d := groups[0].Drafts[0]
	if d.Form.Back = back(r).String(); !d.Editable() {
		return draft{}, errNotFound
	}
	return d, nil
}

func (p *page) edit(w http.ResponseWriter, r *http.Request) error {
	if r.PostFormValue("items") != r.PathValue("item") {
		return errBadForm
	}
	// A browser sends each line break as CRLF.
	typed := strings.ReplaceAll(r.PostFormValue("text"), "\r\n", "\n")
	var edited ledgerfile.Receipt
	failure := p.ifCurrent(r, func(ctx context.Context, batch string, items []int) (err error) {
		edited, err = guardedxrpc.Edit(ctx, p.Client, batch, items[0], by, typed)
		return err
	})
	if failure == nil {
		return p.decided(w, r, nil, edited.Batch, "")
	}

	d, err := p.toEdit(r)
	if err != nil {
		return err
	}
	if p.wasEditedTo(r.Context(), d, typed) { // It is a second tap.
		return p.decided(w, r, nil, d.ReplacedBy, "")
	}
	s, status := editScreen{Draft: d, Typed: typed, Problems: []string{failure.Error()}}, http.StatusServiceUnavailable
	if refusal, ok := errors.AsType[*guardedxrpc.RefusedError](failure); ok {
		s.Problems, status = nil, http.StatusUnprocessableEntity
		for _, v := range refusal.Violations {
			s.Problems = append(s.Problems, v.String())
		}
	} else if errors.Is(failure, errStale) {
		status = http.StatusConflict
	}
	return p.render(w, r, status, "edit", s)
}

func (p *page) wasEditedTo(ctx context.Context, d draft, text string) bool {
	replacement, _ := p.Ledger.Receipt(ctx, d.ReplacedBy) // It has no items if there is none.
	for _, it := range replacement.Items {
		if it.Text == text {
			return true
		}
	}
	return false
}
