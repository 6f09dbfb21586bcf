package page

import (
	"bytes"
	"context"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// liveScreens change by themselves. On the others only the frame does.
var liveScreens = []string{"inbox", "outbox", "batch", "history"}

// A frame is what surrounds every screen.
type frame struct {
	Name   string // of the screen's template
	Screen any    // that template's data

	Handle   string // of the account that the screen is narrowed to, or of any
	Accounts []accountView
	Only     syntax.DID // "" if the screen is for all of them
	By       string
	SignedIn bool
	Here     string // the address that this screen's forms return to
	Poll     string // the address that the script fetches
	Version  string

	business
	LedgerFault string // why nothing can be recorded
	Notice      string // says what came of the form that led here
}

// parseScreens returns a template for each file in templates/screens, which
// defines "title" and "main".
func (s *site) parseScreens() (map[string]*template.Template, error) {
	shared, err := template.New("").Funcs(s.functions()).ParseFS(files, "templates/*.html")
	if err != nil {
		return nil, err
	}
	names, err := fs.Glob(files, "templates/screens/*.html")
	screens := map[string]*template.Template{}
	for _, name := range names {
		if screens[strings.TrimSuffix(path.Base(name), ".html")], err = template.Must(shared.Clone()).ParseFS(files, name); err != nil {
			break
		}
	}
	return screens, err
}

func (p *page) render(w http.ResponseWriter, r *http.Request, status int, name string, screen any) error {
	f, err := p.frame(r, name, screen)
	if err != nil {
		return err
	}
	return p.write(w, status, f)
}

// renderProblem does without what it cannot read, since that may be the problem.
func (p *page) renderProblem(w http.ResponseWriter, r *http.Request, shown *problem) {
	f, _ := p.frame(r, "problem", shown)
	if err := p.write(w, shown.status, f); err != nil {
		http.Error(w, shown.Title, shown.status)
	}
}

func (p *page) write(w http.ResponseWriter, status int, f frame) error {
	var html bytes.Buffer
	if err := p.screens[f.Name].ExecuteTemplate(&html, "frame", f); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // The browser has gone.
	return nil
}

func (p *page) frame(r *http.Request, name string, screen any) (f frame, err error) {
	_, handle := p.Login.Account()
	f = frame{Name: name, Screen: screen, Handle: handle, SignedIn: name != "signin" && name != "link" && p.signedIn(), Here: here(r)}
	if !f.SignedIn {
		return f, nil
	}
	f.Accounts, f.Only, f.By = p.accountViews(), p.only, p.subject()
	f.Poll = "/frame?" + url.Values{"back": {f.Here}}.Encode()
	if slices.Contains(liveScreens, name) {
		f.Poll = f.Here
	}
	f.Version, _ = r.Context().Value(versionKey{}).(string)
	f.Notice = p.newsFor(r).Notice
	// A ledger that is only busy is no fault.
	if err := p.unwritable(r.Context()); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		f.LedgerFault = p.explain(err)
	}
	f.business, err = p.readBusiness(r.Context())
	return f, err
}

// here returns the request's screen without the news of an earlier form. A screen
// that answers a POST cannot be returned to, so it stands for the one before it.
func here(r *http.Request) string {
	u := *r.URL
	if r.Method == http.MethodPost || u.Path == "/frame" {
		u = *back(r)
	}
	query := u.Query()
	query.Del("news")
	query.Del("select")
	u.RawQuery = query.Encode()
	return u.RequestURI()
}
