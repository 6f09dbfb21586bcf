// Package page is the owner's web page. It shows what the ledger holds, and turns
// the owner's forms into calls of the library. It holds no guard logic, and sends
// no draft itself: an approval goes to the ledger, and the sender acts on it.
//
// Every screen works without JavaScript. docs/owner.md is its manual.
package page

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	maxForm     = 128 << 10
	formTimeout = time.Minute
	// A screen waits this long for the platform or for a probe, and then shows what it has.
	lookupTimeout = 3 * time.Second
	// A probe writes to the ledger, and anyone may ask for the health check.
	probeEvery = 2 * time.Second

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

// A site is what all requests share.
type site struct {
	Config
	visits   visits
	guesses  *rate.Limiter
	news     *lru.Cache[string, news]
	measures *lru.Cache[string, measure] // by CID
	screens  map[string]*template.Template

	probes   rate.Sometimes
	probeErr atomic.Pointer[error]

	// Each of these makes one step of a check and of acting on it. A pause has its own,
	// so that it never waits behind an edit's lookups.
	signingIn, deciding, pausing, undoing sync.Mutex
}

// A page is one request, and its view of the site.
type page struct {
	*site
	w http.ResponseWriter
	r *http.Request
	// ctx is the request's. A form's lasts when a second tap, or a phone that goes to
	// sleep, abandons the request.
	ctx context.Context

	By      string     // who is signed in, as the ledger is to record it, or ""
	Only    syntax.DID // the account that the screen is narrowed to, or ""
	Account *Account   // that one, or else any whose login works
	Version string     // changes whenever the screen may have
}

// New returns the handler of the owner's address.
func New(c Config) (_ http.Handler, err error) {
	s := &site{Config: c, guesses: rate.NewLimiter(rate.Every(guessEvery), freeGuesses)}
	s.probes.Interval = probeEvery
	for _, a := range c.Accounts {
		a.source.Client = func() (*atclient.APIClient, error) { return a.Client, nil }
	}
	if s.visits, err = openVisits(c.Dir, c.Name, c.Password); err != nil {
		return nil, fmt.Errorf("preparing the directory of sessions: %w", err)
	}
	if s.news, err = lru.New[string, news](newsKept); err != nil {
		return nil, err
	}
	if s.measures, err = lru.New[string, measure](measuresKept); err != nil {
		return nil, err
	}
	s.screens = s.parseScreens()

	origins := http.NewCrossOriginProtection()
	origins.SetDenyHandler(s.handle(func(*page) error { return errCrossSite }))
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
		"GET /scheduled":               (*page).outbox,
		"GET /batch/{id}":              (*page).batch,
		"POST /approve":                (*page).approve,
		"POST /schedule":               (*page).schedule,
		"POST /reject":                 (*page).reject,
		"POST /stop":                   func(p *page) error { return p.decide("Stopped", p.stopDrafts) },
		"POST /resolve":                (*page).resolve,
		"GET /batch/{id}/edit/{item}":  (*page).editForm,
		"POST /batch/{id}/edit/{item}": (*page).edit,
		"GET /answer":                  (*page).answerForm,
		"POST /answer":                 (*page).answer,
		"POST /dismiss":                (*page).dismiss,
		"GET /file/{did}/{cid}":        (*page).file,
		"GET /history":                 (*page).history,
		"GET /report":                  (*page).report,
		"GET /people":                  (*page).people,
		"POST /people/add":             (*page).addPerson,
		"POST /people/remove":          (*page).removePerson,
		"POST /pause":                  (*page).pause,
		"POST /unpause":                (*page).unpause,
		"GET /undo":                    func(p *page) error { return p.render("undo", nil) },
		"GET /undo/list":               (*page).listUndo,
		"POST /undo":                   (*page).undo,
		"GET /frame":                   func(p *page) error { return p.render("empty", nil) },
		"POST /signout":                (*page).signOut,
		"/":                            func(*page) error { return errNotFound },
	} {
		mux.Handle(pattern, s.handle(ownerOnly(h)))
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
type handler func(*page) error

// A problem is an error worded for the owner.
type problem struct {
	status        int
	Title, Advice string
}

func (e *problem) Error() string { return e.Title }

var (
	errNotFound  = &problem{http.StatusNotFound, "There is nothing at this address", "The link may be mistyped, or its batch may have been removed from the ledger."}
	errNoAccount = &problem{http.StatusNotFound, "That account is not served here", "It may have been removed. Nothing was changed."}
	errBadForm   = &problem{http.StatusBadRequest, "That form was not complete", "Nothing was changed. Load the screen again, and try once more."}
	errTooLarge  = &problem{http.StatusRequestEntityTooLarge, "That was too much text", fmt.Sprintf("A form may hold %d KiB. Nothing was changed. Go back and shorten it.", maxForm>>10)}
	errCrossSite = &problem{http.StatusForbidden, "That form came from another site", "Nothing was changed. If the page is behind a proxy, give serve its public address with --owner-url."}
)

func (s *site) handle(h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		working := slices.IndexFunc(s.Accounts, func(a *Account) bool { return a.Login.Health() == nil })
		p := &page{site: s, w: w, r: r, ctx: r.Context(), By: s.visitor(r), Account: s.Accounts[max(0, working)]}
		if r.Method == http.MethodPost {
			var cancel context.CancelFunc
			p.ctx, cancel = context.WithTimeout(context.WithoutCancel(p.ctx), formTimeout)
			defer cancel()
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		err := r.ParseForm()
		switch {
		case errors.As(err, new(*http.MaxBytesError)):
			err = errTooLarge
		case err != nil:
			err = errBadForm
		default:
			err = h(p)
		}
		if err != nil && r.Context().Err() == nil {
			p.renderError(err)
		}
	})
}

// ownerOnly asks a visitor who is not signed in to do so. For one who is, it narrows the page
// to the account that the screen's address names. The script gets no content while its
// screen is current.
func ownerOnly(h handler) handler {
	return func(p *page) error {
		if p.By == "" {
			return p.askToSignIn()
		}
		if name := p.here().Query().Get("account"); name != "" {
			a := p.find(name)
			if a == nil {
				return errNoAccount
			}
			// With one account nothing says that a screen is narrowed, so Pause must stop all.
			if len(p.Accounts) > 1 {
				p.Account, p.Only = a, a.DID()
			}
		}
		// The version is read before the screen is, so no change can fall between the two.
		// A handler that needs the ledger reports its failure, and signing out does not need it.
		entries, err := p.Ledger.Version(p.ctx)
		p.Version = digest(entries, p.Ledger.Now().Truncate(staleAfter).Unix())
		if err == nil && p.r.Header.Get(seenHeader) == p.Version {
			p.w.WriteHeader(http.StatusNoContent)
			return nil
		}
		return h(p)
	}
}

// unwritable returns why the ledger could not record a send, or nil.
func (s *site) unwritable() error {
	s.probes.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
		defer cancel()
		s.probeErr.Store(new(s.Ledger.Writable(ctx)))
	})
	return *s.probeErr.Load()
}

// health needs no password, so it says which check failed and not why.
func (s *site) health(w http.ResponseWriter, _ *http.Request) {
	status, checks := http.StatusOK, map[string]string{"ledger": "ok", "login": "ok"}
	if s.unwritable() != nil {
		status, checks["ledger"] = http.StatusServiceUnavailable, "failing"
	}
	if slices.ContainsFunc(s.Accounts, func(a *Account) bool { return a.Login.Health() != nil }) {
		status, checks["login"] = http.StatusServiceUnavailable, "failing"
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(checks) // The caller has gone.
}

func (p *page) metrics() (err error) {
	scheme, token, _ := strings.Cut(p.r.Header.Get("Authorization"), " ")
	right := p.By != ""
	if !right && strings.EqualFold(scheme, "Bearer") {
		if right, err = p.isPassword(token); err != nil {
			return err
		}
	}
	if right {
		p.Metrics.ServeHTTP(p.w, p.r)
		return nil
	}
	p.w.Header().Set("WWW-Authenticate", "Bearer")
	http.Error(p.w, "give the owner's password as a bearer token", http.StatusUnauthorized)
	return nil
}
