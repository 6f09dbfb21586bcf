package page

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// questionsShown is how many the inbox has at a time, above the drafts.
const questionsShown = 10

// A question is a post or a conversation that needs a person. Its draft is the agent's
// refused answer, or is empty but for what it answers and the agent's reason for asking.
type question struct {
	*draft
	need   ledgerfile.Unanswered
	IsOpen bool
}

// Query names the question in an address.
func (q question) Query() string {
	return "?" + url.Values{"for": {q.need.Account.String()}, "target": {q.need.Target}}.Encode()
}

// Since returns when it came to need a person.
func (q question) Since() time.Time { return q.need.At }

// Seen stands for the question as it is shown.
func (q question) Seen() string { return fmt.Sprint(q.need.At.UnixNano(), q.Pick()) }

type answerScreen struct {
	question
	Typed    string
	Problems []preview.Finding
}

func (p *page) describeQuestion(r *http.Request, u ledgerfile.Unanswered) question {
	item := u.Refused
	if u.Batch == "" {
		item = ledgerfile.ReceiptItem{Kind: batchctx.KindMessage, Target: u.Target, Ask: u.Ask}
		if u.IsPost() {
			item.Kind = batchctx.KindReply
		}
	}
	item.Draft.Follows = 0 // It is shown without its batch.
	receipt := ledgerfile.Receipt{Account: u.Account, Sealed: p.Ledger.Now(), Items: slices.Repeat([]ledgerfile.ReceiptItem{item}, item.Index+1)}
	d := &draft{Draft: preview.Describe(receipt, item), Back: here(r), Mine: p.serves(u.Account)}
	if len(p.Accounts) > 1 || !d.Mine {
		d.From = p.nameOf(u.Account)
	}
	return question{d, u, !u.At.IsZero()}
}

// questions returns the oldest of those that are open.
func (p *page) questions(r *http.Request) (shown []question, _ error) {
	all, err := p.unanswered(r.Context())
	if err != nil {
		return nil, err
	}
	var drafts []*draft
	for _, u := range all[:min(len(all), questionsShown)] {
		q := p.describeQuestion(r, u)
		shown, drafts = append(shown, q), append(drafts, q.draft)
	}
	return shown, p.complete(r, group{Drafts: drafts})
}

func (p *page) unanswered(ctx context.Context) ([]ledgerfile.Unanswered, error) {
	all, err := p.Ledger.Unanswered(ctx)
	return slices.DeleteFunc(all, func(u ledgerfile.Unanswered) bool { return !p.shows(u.Account) }), err
}

// question returns the one that r's address names, as it now stands.
func (p *page) question(ctx context.Context, r *http.Request) (question, error) {
	u := ledgerfile.Unanswered{Account: syntax.DID(r.URL.Query().Get("for")), Target: r.URL.Query().Get("target")}
	all, err := p.unanswered(ctx)
	if i := slices.IndexFunc(all, func(open ledgerfile.Unanswered) bool { return open.Account == u.Account && open.Target == u.Target }); i >= 0 {
		u = all[i]
	}
	q := p.describeQuestion(r, u)
	p.accountOf(u.Account).lookups.fill(ctx, []*draft{q.draft}, false)
	return q, err
}

// actOnQuestion calls act only if the question stands as r's form showed it.
func (p *page) actOnQuestion(r *http.Request, act func(context.Context, question) error) error {
	ctx, cancel := detached(r)
	defer cancel()
	p.deciding.Lock()
	defer p.deciding.Unlock()
	q, err := p.question(ctx, r)
	switch {
	case err != nil:
		return err
	case q.IsOpen && q.Seen() == r.PostFormValue("seen"):
		return act(ctx, q)
	case q.IsOpen && q.Conversation != nil:
		return errNewMessage
	}
	return errStale
}

func (p *page) dismiss(w http.ResponseWriter, r *http.Request) error {
	notice := "Dismissed. The agent will not answer it."
	err := p.actOnQuestion(r, func(ctx context.Context, q question) error {
		return p.Ledger.Leave(ctx, q.need.Account, q.need.Target, p.by, "the owner dismissed it")
	})
	if s, ok := errors.AsType[setback](err); ok {
		notice = string(s)
	} else if err != nil {
		return err
	}
	return p.tell(w, r, back(r), news{Notice: notice})
}

func (p *page) answerForm(w http.ResponseWriter, r *http.Request) error {
	q, err := p.question(r.Context(), r)
	if err != nil {
		return err
	}
	n := p.newsFor(r)
	if !n.Typed.Has("text") && !q.IsOpen { // It is where Back leads after an answer.
		return redirect(w, r, "/")
	}
	return p.render(w, r, http.StatusOK, "answer", answerScreen{q, typedText(n.Typed), n.Problems})
}

// answer only keeps what was typed if the script submits it when the visit ends.
func (p *page) answer(w http.ResponseWriter, r *http.Request) error {
	n := news{Typed: url.Values{"text": {r.PostFormValue("text")}}}
	editor := &url.URL{Path: r.URL.Path, RawQuery: r.URL.RawQuery}
	if r.PostForm.Has("keep") {
		return p.tell(w, r, editor, n)
	}
	var answered ledgerfile.Receipt
	err := p.actOnQuestion(r, func(ctx context.Context, q question) (err error) {
		if !q.Mine {
			return errBadForm
		}
		answered, err = guardedxrpc.Answer(ctx, p.accountOf(q.need.Account).Client, q.need.Target, p.by, typedText(r.PostForm))
		return err
	})
	if err == nil {
		p.awaitSender(r.Context(), []string{answered.Batch})
		return redirect(w, r, "/batch/"+answered.Batch)
	}
	if s, ok := errors.AsType[setback](err); ok {
		n.Problems = problemOf(string(s))
	} else {
		n.Problems = p.problems(r.Context(), err)
	}
	return p.tell(w, r, editor, n)
}

// Addressed reports whether it is a message, or a reply to someone else.
func (d *draft) Addressed() bool { return d.ReceiptItem.Draft.Addressed }

// toLeave returns what c's items answer, if r's form says that the agent is not to answer it again.
func toLeave(r *http.Request, c choice) (targets []string) {
	for _, i := range c.indexes() {
		if c.Items[i].Draft.Addressed && r.PostFormValue("afterwards") == "leave" {
			targets = append(targets, c.Items[i].Target)
		}
	}
	return targets
}
