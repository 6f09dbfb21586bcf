package page

import (
	"bytes"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/backlog"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/internal/journal"
)

// A frame is what surrounds every screen.
type frame struct {
	Name   string // of the screen's template
	Screen any    // that template's data

	Handle   string
	SignedIn bool
	Here     string // the address that this screen's forms return to
	Poll     string // the address that the script fetches
	Version  string

	Waiting, Unknown int
	Pause            *journal.Pause
	LoginFailure     *session.Failure

	// These say what came of the form that led here.
	Notice string
	Done   []draft
}

// notices are the sentences that an address can ask for. It cannot supply one, or
// a link could make the page say anything.
var notices = map[string]string{
	"stale":    "That had been decided or had changed, so nothing was done. This is how it stands.",
	"repaused": "That pause had ended and another has begun, so nothing was changed.",
	"bot":      "Marked as a bot. Writes that reach the account are refused.",
	"optout":   "Opted out. Writes that reach the account are refused.",
	"removed":  "Removed. The account may be reached again.",
}

// parseScreens returns a template for each file in templates/screens, which
// defines "title" and "main".
func (p *page) parseScreens() (map[string]*template.Template, error) {
	shared, err := template.New("").Funcs(p.functions()).ParseFS(files, "templates/*.html")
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
	f = frame{Name: name, Screen: screen, Handle: handle, SignedIn: name != "signin" && p.signedIn(r), Here: here(r)}
	if !f.SignedIn {
		return f, nil
	}
	// Only the screens that show drafts change by themselves.
	query := r.URL.Query()
	query.Set("back", f.Here)
	if f.Poll = "/frame?" + query.Encode(); name == "inbox" || name == "batch" {
		f.Poll = r.URL.RequestURI()
	}
	f.LoginFailure, _ = errors.AsType[*session.Failure](p.Login.Health())
	open, err := backlog.Read(r.Context(), p.Ledger)
	if err != nil {
		return f, err
	}
	f.Waiting, f.Unknown, f.Pause = backlog.Count(open.Waiting), backlog.Count(open.Unknown), open.Pause
	f.Version, _ = r.Context().Value(versionKey{}).(string)

	f.Notice = notices[query.Get("notice")]
	if id := query.Get("done"); id != "" {
		items, _ := parseItems(query.Get("items")) // None means the whole batch.
		if f.Done, err = p.outcomes(r.Context(), id, items, f.Here); errors.Is(err, journal.ErrNoBatch) {
			err = nil
		}
	}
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
	for _, key := range []string{"done", "items", "notice"} {
		query.Del(key)
	}
	u.RawQuery = query.Encode()
	return u.RequestURI()
}
