package page

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// An edit has a screen of its own, which nothing that arrives can disturb.
type editScreen struct {
	Draft    *draft
	Typed    string
	Reason   string
	Problems []preview.Finding
}

func (p *page) editForm(w http.ResponseWriter, r *http.Request) error {
	d, err := p.toEdit(r)
	if err != nil {
		return err
	}
	n := p.newsFor(r)
	if n.Typed.Has("text") {
		return p.render(w, r, http.StatusOK, "edit", editScreen{d, typedText(n.Typed), n.Typed.Get("reason"), n.Problems})
	}
	if !d.CanEdit() { // It is where Back leads after an edit.
		return p.returnTo(w, r, []string{d.Batch}, d.Index, "")
	}
	return p.render(w, r, http.StatusOK, "edit", editScreen{Draft: d, Typed: d.Text})
}

// typedText undoes a browser's sending each line break as CRLF.
func typedText(form url.Values) string { return strings.ReplaceAll(form.Get("text"), "\r\n", "\n") }

func (p *page) toEdit(r *http.Request) (*draft, error) {
	receipt, err := p.Ledger.Receipt(r.Context(), r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	i, err := strconv.Atoi(r.PathValue("item"))
	if err != nil || i < 0 || i >= len(receipt.Items) {
		return nil, errNotFound
	}
	drafts, err := p.drafts(r, receipt, receipt.Items[i:i+1])
	if err != nil {
		return nil, err
	}
	d := drafts[0]
	if !d.Editable() {
		return nil, errNotFound
	}
	d.Back = back(r).String()
	return d, p.complete(r, group{Drafts: drafts})
}

func (p *page) edit(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := detached(r)
	defer cancel()
	p.deciding.Lock()
	edited, err := p.saveEdit(ctx, r)
	p.deciding.Unlock()
	if errors.Is(err, errBadForm) || errors.Is(err, ledgerfile.ErrNoBatch) {
		return err
	}
	if s, ok := errors.AsType[setback](err); ok {
		return p.returnToEditor(w, r, problemOf(string(s)))
	}
	if err != nil {
		return p.returnToEditor(w, r, p.problems(ctx, err))
	}
	p.awaitSender(r.Context(), []string{edited})
	if strings.HasPrefix(back(r).Path, "/batch/") {
		return redirect(w, r, "/batch/"+edited)
	}
	return p.returnTo(w, r, []string{edited}, 0, "")
}

// saveEdit returns the batch that holds the owner's text.
func (p *page) saveEdit(ctx context.Context, r *http.Request) (batch string, err error) {
	choices, err := p.choices(ctx, r)
	if err != nil {
		return "", err
	}
	if len(choices) != 1 {
		return "", errBadForm
	}
	c, text := choices[0], typedText(r.PostForm)
	old := c.Items[c.picks[0].index]
	if old.ReplacedBy != "" && p.hasText(ctx, old.ReplacedBy, text) { // It is a second tap.
		return old.ReplacedBy, nil
	}
	if err := p.checkSeen(ctx, c); err != nil {
		return "", err
	}
	edited, err := guardedxrpc.EditWithReason(ctx, p.accountOf(c.Account).Client, c.Batch, old.Index, p.by, text, r.PostFormValue("reason"))
	return edited.Batch, err
}

func (p *page) hasText(ctx context.Context, batch, text string) bool {
	r, _ := p.Ledger.Receipt(ctx, batch) // It has no items after an error.
	return slices.ContainsFunc(r.Items, func(it ledgerfile.ReceiptItem) bool { return it.Text == text })
}

// keepTyped saves nothing. The script submits an unfinished edit here when the visit
// ends, so that the screen is cleared and the text comes back after signing in.
func (p *page) keepTyped(w http.ResponseWriter, r *http.Request) error {
	return p.returnToEditor(w, r, nil)
}

func (p *page) returnToEditor(w http.ResponseWriter, r *http.Request, problems []preview.Finding) error {
	editor := &url.URL{Path: "/batch/" + r.PathValue("id") + "/edit/" + r.PathValue("item"), RawQuery: url.Values{"back": {back(r).String()}}.Encode()}
	return p.tell(w, r, editor, news{Typed: url.Values{"text": {r.PostFormValue("text")}, "reason": {r.PostFormValue("reason")}}, Problems: problems})
}
