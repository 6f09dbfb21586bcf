// Package page is the owner's web page. It shows what the ledger holds, and turns
// the owner's forms into calls of the library. It holds no guard logic, and sends
// no draft itself: an approval goes to the ledger, and the sender acts on it.
//
// Every screen works without JavaScript. docs/owner-page.md is its manual.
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

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/password"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	// by is who the ledger records for a decision made here.
	by = "owner's page"

	maxForm = 128 << 10

	contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; media-src 'self'; " +
		"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

//go:embed templates static
var files embed.FS

// Config is what the page works on.
type Config struct {
	Ledger *ledgerfile.Ledger
	// Client is guarded with Ledger, and has no policy of its own, so that an edit
	// is judged under the policy that its draft was sealed with.
	Client *atclient.APIClient
	Login  Login
	// Wake tells the sender that there may be something to send.
	Wake func()

	// Policy is the gateway's. It is nil if no agent is served, and the page then
	// shows the policy of the newest batch.
	Policy                    *policy.Live
	HourlyPoints, DailyPoints int

	Password string
	Dir      string   // keeps who is signed in
	URL      *url.URL // at which the owner reaches the page, or nil
	Metrics  http.Handler
	Log      *slog.Logger
}

// A Login is the session with the account's server.
type Login interface {
	Account() (did syntax.DID, handle string)
	Health() error
}

type page struct {
	Config
	password *password.Checker
	visits   visits
	lookups  *lookups
	news     *lru.Cache[string, news]
	screens  map[string]*template.Template
	probe    probe
	run      string // differs after a restart

	// deciding makes one step of checking that a form is current and acting on it.
	deciding sync.Mutex
	pausing  sync.Mutex
	undoing  sync.Mutex
}

// New returns the handler of the owner's address.
func New(c Config) (http.Handler, error) {
	p := &page{Config: c, lookups: newLookups(c.Client, c.Ledger), password: password.NewChecker(c.Password), run: rand.Text()[:6]}
	account, _ := c.Login.Account()
	var err error
	if p.visits, err = openVisits(c.Dir, account, c.Password); err != nil {
		return nil, fmt.Errorf("preparing the directory of sessions: %w", err)
	}
	if p.news, err = lru.New[string, news](newsKept); err != nil {
		return nil, err
	}
	if p.screens, err = p.parseScreens(); err != nil {
		return nil, err
	}

	origins := http.NewCrossOriginProtection()
	origins.SetDenyHandler(p.handle(func(http.ResponseWriter, *http.Request) error {
		return &problem{http.StatusForbidden, "That form came from another site", "Nothing was changed. If the page is behind a proxy, give serve its public address with --owner-url."}
	}))
	if c.URL != nil {
		if err := origins.AddTrustedOrigin(c.URL.String()); err != nil {
			return nil, err
		}
	}
	return withHeaders(origins.Handler(p.routes())), nil
}

func (p *page) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	mux.HandleFunc("GET /healthz", p.health)
	mux.HandleFunc("GET /metrics", p.metrics)
	mux.Handle("GET /signin", p.handle(p.signInForm))
	mux.Handle("POST /signin", p.handle(p.signIn))
	for pattern, h := range map[string]handler{
		"GET /{$}":                     p.inbox,
		"GET /outbox":                  p.outbox,
		"GET /scheduled":               p.scheduled,
		"POST /schedule":               p.schedule,
		"GET /batch/{id}":              p.batch,
		"POST /approve":                p.approve,
		"POST /reject":                 p.reject,
		"POST /stop":                   p.stop,
		"POST /resolve":                p.resolve,
		"GET /batch/{id}/edit/{item}":  p.editForm,
		"POST /batch/{id}/edit/{item}": p.edit,
		"POST /batch/{id}/keep/{item}": p.keepTyped,
		"GET /file/{did}/{cid}":        p.file,
		"GET /history":                 p.history,
		"GET /report":                  p.report,
		"GET /people":                  p.people,
		"POST /people/add":             p.addPerson,
		"POST /people/remove":          p.removePerson,
		"POST /pause":                  p.pause,
		"POST /unpause":                p.unpause,
		"GET /undo":                    p.undoForm,
		"GET /undo/list":               p.listUndo,
		"POST /undo":                   p.undo,
		"GET /frame":                   p.frameOnly,
		"POST /signout":                p.signOut,
		"/":                            func(http.ResponseWriter, *http.Request) error { return errNotFound },
	} {
		mux.Handle(pattern, p.handle(p.ownerOnly(p.ifChanged(h))))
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
type handler func(http.ResponseWriter, *http.Request) error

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

func (p *page) handle(h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		err := r.ParseForm()
		switch {
		case errors.As(err, new(*http.MaxBytesError)):
			err = errTooLarge
		case err != nil:
			err = errBadForm
		default:
			err = h(w, r)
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
			if p.signedIn(r) {
				shown.Advice = p.explain(err) + " " + shown.Advice
			}
		}
		p.renderProblem(w, r, shown)
	})
}
