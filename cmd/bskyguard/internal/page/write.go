package page

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// This file has the two ways in which the owner writes: an edit of a draft, and the answer
// to a question. Each has a screen of its own, which nothing that arrives can disturb.

// questionsShown is how many the inbox has at a time, above the drafts.
const questionsShown = 10

// saveText passes the owner's text to save, and goes on to the batch that holds it. If it is not
// saved, the editor comes back with what was typed. So it does if the form says "keep": the
// script submits an unfinished text when the visit ends, so as to clear the screen.
func (p *page) saveText(save func(text string) (batch string, err error)) error {
	editor := local(p.r.URL.RequestURI())
	if p.r.PostForm.Has("keep") {
		return p.tell(editor, news{Typed: p.r.PostForm})
	}
	p.deciding.Lock()
	// A browser sends each line break as CRLF.
	batch, err := save(strings.ReplaceAll(p.r.PostFormValue("text"), "\r\n", "\n"))
	p.deciding.Unlock()
	switch {
	case errors.Is(err, errBadForm), errors.Is(err, ledgerfile.ErrNoBatch):
		return err
	case err != nil:
		return p.tell(editor, news{Typed: p.r.PostForm, Problems: p.problems(err)})
	}
	p.awaitSender(batch)
	if strings.HasPrefix(p.back().Path, "/batch/") {
		return p.redirect("/batch/" + batch)
	}
	return p.returnTo([]string{batch}, 0, "")
}

func (p *page) editForm() error {
	r, err := p.Ledger.Receipt(p.ctx, p.r.PathValue("id"))
	if err != nil {
		return err
	}
	i, err := strconv.Atoi(p.r.PathValue("item"))
	if err != nil || i < 0 || i >= len(r.Items) {
		return errNotFound
	}
	drafts, err := p.drafts(r, r.Items[i:i+1])
	if err != nil {
		return err
	}
	d := drafts[0]
	if !d.CanEdit() && p.newsOfForm().Typed == nil { // It is where Back leads after an edit.
		return p.returnTo([]string{d.Batch}, d.Index, "")
	}
	d.Back = p.back().String()
	if err := p.complete(d); err != nil {
		return err
	}
	return p.render("edit", d)
}

func (p *page) edit() error {
	return p.saveText(func(text string) (string, error) {
		choices, err := p.choices()
		if err != nil {
			return "", err
		}
		if len(choices) != 1 {
			return "", errBadForm
		}
		c, old := choices[0], choices[0].picks[0]
		if old.ReplacedBy != "" {
			edit, _ := p.Ledger.Receipt(p.ctx, old.ReplacedBy) // It has no items after an error.
			if slices.ContainsFunc(edit.Items, func(it ledgerfile.ReceiptItem) bool { return it.Text == text }) {
				return edit.Batch, nil // It is a second tap.
			}
		}
		if err := p.confirmSeen(c); err != nil {
			return "", err
		}
		edit, err := guardedxrpc.EditWithReason(p.ctx, p.accountOf(c.Account).Client, c.Batch, old.Index, p.By, text, p.typed("reason"))
		return edit.Batch, err
	})
}

// A question is a post or a conversation that needs a person. Its draft is the agent's
// refused answer, or is empty but for what it answers and the agent's reason for asking.
type question struct {
	*draft
	Since    time.Time // when it came to need a person, or zero if it no longer does
	Handling ledgerfile.Handling
}

// Seen stands for the question as it is shown.
func (q question) Seen() string { return digest(q.Since.UnixNano(), q.Pick(), q.Handling.Batch) }

func (p *page) describeQuestion(u ledgerfile.Unanswered) question {
	item := u.Refused
	if u.Batch == "" {
		item = ledgerfile.ReceiptItem{Kind: batchctx.KindMessage, Target: u.Target, Ask: u.Ask}
		if u.IsPost() {
			item.Kind = batchctx.KindReply
		}
	}
	item.Draft.Follows = 0 // It is shown without its batch.
	return question{p.describe(ledgerfile.Receipt{Account: u.Account, Sealed: p.Ledger.Now()}, item), u.At, u.Handling}
}

func (p *page) unanswered() ([]ledgerfile.Unanswered, error) {
	all, err := p.Ledger.Unanswered(p.ctx)
	return slices.DeleteFunc(all, func(u ledgerfile.Unanswered) bool { return !p.shows(u.Account) }), err
}

// questions returns the oldest of those that are open.
func (p *page) questions() (shown []question, _ error) {
	all, err := p.unanswered()
	if err != nil {
		return nil, err
	}
	var drafts []*draft
	for _, u := range all[:min(len(all), questionsShown)] {
		q := p.describeQuestion(u)
		shown, drafts = append(shown, q), append(drafts, q.draft)
	}
	return shown, p.complete(drafts...)
}

// question returns the one that the address names, as it now stands.
func (p *page) question() (question, error) {
	u := ledgerfile.Unanswered{Account: syntax.DID(p.r.FormValue("for")), Target: p.r.FormValue("target")}
	all, err := p.Ledger.Unanswered(p.ctx)
	if err != nil {
		return question{}, err
	}
	if i := slices.IndexFunc(all, func(open ledgerfile.Unanswered) bool { return open.Account == u.Account && open.Target == u.Target }); i >= 0 {
		u = all[i]
	}
	q := p.describeQuestion(u)
	return q, p.complete(q.draft)
}

// seenQuestion is question, and fails unless that stands as the form showed it.
func (p *page) seenQuestion() (question, error) {
	switch q, err := p.question(); {
	case err != nil:
		return q, err
	case q.Since.IsZero():
		return q, errStale
	case q.Seen() == p.typed("seen"):
		return q, nil
	case q.Conversation != nil:
		return q, errNewMessage
	default:
		return q, errStale
	}
}

func (p *page) dismiss() error {
	p.deciding.Lock()
	defer p.deciding.Unlock()
	q, err := p.seenQuestion()
	if errors.As(err, new(setback)) {
		return p.tell(p.back(), news{Notice: err.Error()})
	}
	if err != nil {
		return err
	}
	if err := p.Ledger.Leave(p.ctx, q.Account.DID, q.Target, p.By, "the owner dismissed it"); err != nil {
		return err
	}
	return p.tell(p.back(), news{Notice: "Dismissed. The agent will not answer it."})
}

func (p *page) answerForm() error {
	q, err := p.question()
	if err != nil {
		return err
	}
	q.Back = p.back().String()
	if q.Since.IsZero() && p.newsOfForm().Typed == nil { // It is where Back leads after an answer.
		return p.redirect(q.Back)
	}
	return p.render("answer", q)
}

func (p *page) answer() error {
	return p.saveText(func(text string) (string, error) {
		q, err := p.seenQuestion()
		if err != nil {
			return "", err
		}
		if !q.Mine {
			return "", errBadForm
		}
		answer, err := guardedxrpc.Answer(p.ctx, p.accountOf(q.Account.DID).Client, q.Target, p.By, text)
		return answer.Batch, err
	})
}
