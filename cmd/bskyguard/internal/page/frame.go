package page

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// The script in static/live.js fetches its screen again every few seconds. Each of
// its requests has these headers.
const (
	seenHeader  = "Bskyguard-Seen"  // the version that it has
	shownHeader = "Bskyguard-Shown" // the batches on its screen, with spaces
)

const (
	// staleAfter is how old an open screen may get while nothing is recorded. Drafts
	// expire, people write and logins fail without an entry in the ledger.
	staleAfter = 15 * time.Second
	// newsKept is how many forms' news the page remembers.
	newsKept = 64
)

// A frame is what surrounds every screen.
type frame struct {
	*page
	Name   string // of the screen's template
	Screen any    // that template's data
	Here   *url.URL
	news

	Waiting    map[syntax.DID]int // drafts, by account and under "" for all
	Outgoing   int                // drafts that will go out unless the owner stops them
	Scheduled  int                // those of them that wait for their time
	Unknown    int                // writes that need resolving
	Unanswered int                // posts and conversations that need a person

	Pauses      []pauseView // that hold for any of the screen's accounts
	LedgerFault string      // why nothing can be recorded
}

// news is what came of a form. Every form is answered with a redirect, so that Back
// and Reload work, and the address holds only a key to its news. If it held the words,
// a link could make the page say anything.
type news struct {
	Notice string

	// Typed is a form that was not accepted, and Problems say why.
	Typed    url.Values
	Problems []preview.Finding

	Removed url.Values  // the form that took someone off a list
	undone  *undoScreen // what an undo did
}

// Several reports whether screens must say which account they mean.
func (f frame) Several() bool { return len(f.Accounts) > 1 }

// Paused reports whether one pause holds for all of the screen's accounts.
func (f frame) Paused() bool {
	return slices.ContainsFunc(f.Pauses, func(v pauseView) bool { return v.Account == "" || v.Account == f.Only })
}

// Link returns the address of a screen that is narrowed as this one is. query holds
// names and values in turn, and an empty value leaves its name out.
func (f frame) Link(path string, query ...any) string {
	u := &url.URL{Path: path}
	for pair := range slices.Chunk(append([]any{"account", f.Only}, query...), 2) {
		u = with(u, fmt.Sprint(pair[0]), fmt.Sprint(pair[1]))
	}
	return u.String()
}

// parseScreens returns a template for each file in templates/screens, which
// defines "title" and "main".
func (s *site) parseScreens() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(s.functions()).ParseFS(files, "templates/*.html"))
	screens := map[string]*template.Template{}
	names, _ := fs.Glob(files, "templates/screens/*.html") // Only a bad pattern is an error.
	for _, name := range names {
		screens[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return screens
}

func (p *page) render(name string, screen any) error {
	return p.write(http.StatusOK, name, screen)
}

func (p *page) renderError(err error) {
	shown, ok := errors.AsType[*problem](err)
	if errors.Is(err, ledgerfile.ErrNoBatch) {
		shown = errNotFound
	} else if !ok {
		p.Log.Error("page not shown", "route", p.r.Pattern, "cause", session.Describe(err))
		shown = &problem{http.StatusServiceUnavailable, "That did not work", "Try again in a moment, and look at the server's log if it lasts."}
		if p.By != "" {
			shown.Advice = p.explain(err) + " " + shown.Advice
		}
	}
	if err := p.write(shown.status, "problem", shown); err != nil {
		http.Error(p.w, shown.Title, shown.status)
	}
}

// write answers with a screen. Someone who is not signed in gets an empty frame.
func (p *page) write(status int, name string, screen any) error {
	f := frame{page: p, Name: name, Screen: screen, Here: p.here()}
	if p.By != "" {
		// An error's screen does without what it cannot read, since that may be the error.
		if err := p.readFrame(&f); err != nil && status == http.StatusOK {
			return err
		}
	}
	var html bytes.Buffer
	if err := p.screens[name].ExecuteTemplate(&html, "frame", f); err != nil {
		return err
	}
	p.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	p.w.WriteHeader(status)
	_, _ = html.WriteTo(p.w) // The browser has gone.
	return nil
}

// readFrame adds what the owner sees on every screen.
func (p *page) readFrame(f *frame) error {
	f.news = p.newsOfForm()
	// A ledger that is only busy is no fault.
	if err := p.unwritable(); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		f.LedgerFault = p.explain(err)
	}
	pending, err := p.Ledger.Pending(p.ctx)
	if err != nil {
		return err
	}
	f.Waiting = map[syntax.DID]int{}
	for _, r := range pending {
		n := len(preview.Items(r, isWaiting))
		f.Waiting[r.Account] += n
		f.Waiting[""] += n
	}
	unanswered, err := p.unanswered()
	if err != nil {
		return err
	}
	f.Unanswered = len(unanswered)
	unsettled, err := p.Ledger.Unsettled(p.ctx)
	if err != nil {
		return err
	}
	f.Unknown = p.count(unsettled, func(it ledgerfile.ReceiptItem) bool { return preview.NeedsResolving(it, p.Ledger.Now()) })
	outbox, err := p.Ledger.Outbox(p.ctx)
	if err != nil {
		return err
	}
	f.Scheduled = p.count(outbox, isScheduled)
	f.Outgoing = p.count(outbox, isDue) + f.Scheduled
	f.Pauses, err = p.readPauses(outbox)
	return err
}

// count returns how many drafts of the screen's accounts pass test.
func (p *page) count(batches []ledgerfile.Receipt, test func(ledgerfile.ReceiptItem) bool) (n int) {
	for _, r := range batches {
		if p.shows(r.Account) {
			n += len(preview.Items(r, test))
		}
	}
	return n
}

func (p *page) fromScript() bool { return p.r.Header.Get(seenHeader) != "" }

// digest stands for what the owner was shown, so that a later request can be held to it.
func digest(values ...any) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendln(nil, values...)))
}

// here returns the request's screen without the news of an earlier form. A screen
// that answers a POST cannot be returned to, so it stands for the one before it.
func (p *page) here() *url.URL {
	u := p.r.URL
	if p.r.Method == http.MethodPost || u.Path == "/frame" {
		u = p.back()
	}
	return with(with(local(u.RequestURI()), "news", ""), "select", "")
}

// back returns the screen that a form asks to return to.
func (p *page) back() *url.URL { return local(p.r.FormValue("back")) }

// local returns address if it is one of this page's own, and otherwise the inbox.
func local(address string) *url.URL {
	u, err := url.Parse(address)
	if err != nil || u.Host != "" || !strings.HasPrefix(u.Path, "/") || strings.HasPrefix(u.Path, "//") {
		return &url.URL{Path: "/"}
	}
	return &url.URL{Path: u.Path, RawQuery: u.Query().Encode()}
}

// with returns u with a value in its query, or without that name if value is "".
func with(u *url.URL, name, value string) *url.URL {
	query := u.Query()
	query.Del(name)
	if value != "" {
		query.Set(name, value)
	}
	return &url.URL{Path: u.Path, RawQuery: query.Encode(), Fragment: u.Fragment}
}

func (p *page) redirect(to string) error {
	http.Redirect(p.w, p.r, to, http.StatusSeeOther)
	return nil
}

// tell answers a form with the screen at to, which will show n.
func (p *page) tell(to *url.URL, n news) error {
	key := rand.Text()[:12]
	p.news.Add(key, n)
	return p.redirect(with(to, "news", key).String())
}

// newsOfForm returns nothing if the address has no key, or one that has been forgotten.
func (p *page) newsOfForm() news {
	n, _ := p.news.Get(p.r.URL.Query().Get("news"))
	return n
}

// typed returns a field of the form, without the spaces that a phone's keyboard adds.
func (p *page) typed(name string) string { return strings.TrimSpace(p.r.PostFormValue(name)) }
