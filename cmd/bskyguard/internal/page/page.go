// Package page is the owner's web page. It shows what the ledger holds, and turns
// the owner's forms into calls of the library. It holds no guard logic, and sends
// no draft itself: an approval goes to the ledger, and the sender acts on it.
//
// Every screen works without JavaScript. docs/owner.md is its manual.
package page

import (
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"log/slog"
	"net/http"
	"net/url"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	maxForm = 128 << 10

	contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; media-src 'self'; " +
		"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

//go:embed templates static
var files embed.FS

// Config is what the page works on.
type Config struct {
	Ledger   *ledgerfile.Ledger
	Accounts []*Account // at least one

	HourlyPoints, DailyPoints int

	Home     home.Dir // has the reviewers
	Password string   // the owner's, or "" if only reviewers sign in
	Dir      string   // keeps who is signed in
	// Name tells this page's cookie from another's, since browsers share cookies between ports.
	Name    string
	URL     *url.URL // at which the owner reaches the page, or nil
	Metrics http.Handler
	Log     *slog.Logger
}

// A page is one request's view of the site.
type page struct {
	*site
	// Account is the one that the screen is narrowed to, or else any.
	*Account
	only syntax.DID // "" if the screen is for all accounts
	by   string     // who is signed in, as the ledger is to record it, or ""
}

// A site is what all requests share.
type site struct {
	Config
	visits  visits
	guesses *rate.Limiter
	news    *lru.Cache[string, news]
	screens map[string]*template.Template
	probe   probe
	run     string // differs after a restart

	signingIn sync.Mutex
	// deciding makes one step of checking that a form is current and acting on it.
	deciding sync.Mutex
	pausing  sync.Mutex
	undoing  sync.Mutex
}

// New returns the handler of the owner's address.
func New(c Config) (http.Handler, error) {
	s := &site{Config: c, guesses: rate.NewLimiter(rate.Every(guessEvery), freeGuesses), run: rand.Text()[:6]}
	for _, a := range c.Accounts {
		a.lookups = newLookups(a.Client, c.Ledger)
	}
	var err error
	if s.visits, err = openVisits(c.Dir, c.Name, c.Password); err != nil {
		return nil, fmt.Errorf("preparing the directory of sessions: %w", err)
	}
	if s.news, err = lru.New[string, news](newsKept); err != nil {
		return nil, err
	}
	if s.screens, err = s.parseScreens(); err != nil {
		return nil, err
	}

	origins := http.NewCrossOriginProtection()
	origins.SetDenyHandler(s.handle(func(*page, http.ResponseWriter, *http.Request) error {
		return &problem{http.StatusForbidden, "That form came from another site", "Nothing was changed. If the page is behind a proxy, give serve its public address with --owner-url."}
	}))
	if c.URL != nil {
		if err := origins.AddTrustedOrigin(c.URL.String()); err != nil {
			return nil, err
		}
	}
	return withHeaders(origins.Handler(s.routes())), nil
}

func (s *site) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	mux.HandleFunc("GET /healthz", s.health)
	mux.Handle("GET /metrics", s.handle((*page).metrics))
	mux.Handle("GET "+LinkPath+"{token}", s.handle((*page).linkForm))
	mux.Handle("POST "+LinkPath+"{token}", s.handle((*page).useLink))
	mux.Handle("GET /signin", s.handle((*page).signInForm))
	mux.Handle("POST /signin", s.handle((*page).signIn))
	for pattern, h := range map[string]handler{
		"GET /{$}":                     (*page).inbox,
		"GET /outbox":                  (*page).outbox,
		"GET /scheduled":               (*page).scheduled,
		"POST /schedule":               (*page).schedule,
		"GET /batch/{id}":              (*page).batch,
		"GET /answer":                  (*page).answerForm,
		"POST /answer":                 (*page).answer,
		"POST /dismiss":                (*page).dismiss,
		"POST /approve":                (*page).approve,
		"POST /reject":                 (*page).reject,
		"POST /stop":                   (*page).stop,
		"POST /resolve":                (*page).resolve,
		"GET /batch/{id}/edit/{item}":  (*page).editForm,
		"POST /batch/{id}/edit/{item}": (*page).edit,
		"POST /batch/{id}/keep/{item}": (*page).keepTyped,
		"GET /file/{did}/{cid}":        (*page).file,
		"GET /history":                 (*page).history,
		"GET /report":                  (*page).report,
		"GET /people":                  (*page).people,
		"POST /people/add":             (*page).addPerson,
		"POST /people/remove":          (*page).removePerson,
		"POST /pause":                  (*page).pause,
		"POST /unpause":                (*page).unpause,
		"GET /undo":                    (*page).undoForm,
		"GET /undo/list":               (*page).listUndo,
		"POST /undo":                   (*page).undo,
		"GET /frame":                   (*page).frameOnly,
		"POST /signout":                (*page).signOut,
		"/":                            func(*page, http.ResponseWriter, *http.Request) error { return errNotFound },
	} {
		mux.Handle(pattern, s.handle(ownerOnly(ifChanged(h))))
	}
	return mux
}

func withHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		// Under no-referrer a browser would hide the Origin of the page's own forms.
		h.Set("Referrer-Policy", "same-origin")
		// The back button must fetch the present state, not show buttons for a past one.
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// A handler either answers or returns an error, which becomes a screen.
type handler func(*page, http.ResponseWriter, *http.Request) error

// A problem is an error worded for the owner.
type problem struct {
	status        int
	Title, Advice string
}

func (e *problem) Error() string { return e.Title }

var (
	errNotFound = &problem{http.StatusNotFound, "There is nothing at this address", "The link may be mistyped, or its batch may have been removed from the ledger."}
	errBadForm  = &problem{http.StatusBadRequest, "That form was not complete", "Nothing was changed. Load the screen again, and try once more."}
	errTooLarge = &problem{http.StatusRequestEntityTooLarge, "That was too much text", fmt.Sprintf("A form may hold %d KiB. Nothing was changed. Go back and shorten it.", maxForm>>10)}
)

func (s *site) handle(h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p := &page{site: s, Account: s.anyAccount(), by: s.visitor(r)}
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		err := r.ParseForm()
		switch {
		case errors.As(err, new(*http.MaxBytesError)):
			err = errTooLarge
		case err != nil:
			err = errBadForm
		default:
			err = h(p, w, r)
		}
		if err == nil || r.Context().Err() != nil {
			return
		}
		shown, ok := errors.AsType[*problem](err)
		if errors.Is(err, ledgerfile.ErrNoBatch) {
			shown = errNotFound
		} else if !ok {
			p.Log.Error("page not shown", "route", r.Pattern, "cause", session.Describe(err))
			shown = &problem{http.StatusServiceUnavailable, "That did not work", "Try again in a moment, and look at the server's log if it lasts."}
			if p.signedIn() {
				shown.Advice = p.explain(err) + " " + shown.Advice
			}
		}
		p.renderProblem(w, r, shown)
	})
}
