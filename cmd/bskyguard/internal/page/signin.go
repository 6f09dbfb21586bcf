package page

import (
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/password"
)

// LinkPath is followed by the token of a reviewer's link.
const LinkPath = "/signin/"

// passwordHolder is who the ledger records for someone who came with the owner's password.
const passwordHolder = "owner's page"

// All who guess share freeGuesses, and after that get one for each guessEvery.
const (
	freeGuesses = 10
	guessEvery  = 10 * time.Second
)

var (
	errGuessing = &problem{http.StatusTooManyRequests, "There have been too many wrong tries", "Wait a minute, or sign in with a new link from bskyguard reviewers add."}
	errNoLink   = &problem{http.StatusNotFound, "This link no longer works", "A link works once, for a day. Ask for a new one, from bskyguard reviewers add."}
)

type signInScreen struct {
	HasPassword bool
	Back        string
	Wrong       bool
	// Then is the address of a form that came when nobody was signed in, and Fields
	// are its values. It is submitted again after the password.
	Then   string
	Fields url.Values
}

// newSignInScreen keeps the form of r, which is on its way to then.
func (p *page) newSignInScreen(r *http.Request, then string) signInScreen {
	s := signInScreen{HasPassword: p.Password != "", Back: back(r).String()}
	if then == "" || then == "/signout" {
		return s
	}
	s.Then, s.Fields = local(then).Path, maps.Clone(r.PostForm)
	for _, own := range []string{"username", "password", "back", "then"} {
		s.Fields.Del(own)
	}
	return s
}

// visitor returns the name of whoever is signed in, or "". It reads the reviewers for
// each request, so that one who is removed is out at once.
func (s *site) visitor(r *http.Request) string {
	c, err := r.Cookie(s.visits.cookie)
	if err != nil {
		return ""
	}
	id, ok := s.visits.find(c.Value)
	if !ok {
		return ""
	}
	if id == "" {
		return passwordHolder
	}
	reviewers, err := s.Home.Reviewers()
	if err != nil {
		s.Log.Error("reviewers not read", "err", err)
	}
	for _, reviewer := range reviewers {
		if reviewer.ID == id {
			return reviewer.Name
		}
	}
	return ""
}

func (p *page) signedIn() bool { return p.by != "" }

// ownerOnly sends anyone else to sign in, and then on to where they were going.
func ownerOnly(h handler) handler {
	return func(p *page, w http.ResponseWriter, r *http.Request) error {
		switch {
		case p.signedIn():
			if err := p.narrow(r); err != nil {
				return err
			}
			return h(p, w, r)
		case r.Method == http.MethodPost:
			return p.render(w, r, http.StatusUnauthorized, "signin", p.newSignInScreen(r, r.URL.Path))
		case fromScript(r):
			w.WriteHeader(http.StatusUnauthorized)
			return nil
		case r.URL.RequestURI() == "/":
			return redirect(w, r, "/signin")
		}
		return redirect(w, r, "/signin?"+url.Values{"back": {r.URL.RequestURI()}}.Encode())
	}
}

func (p *page) signInForm(w http.ResponseWriter, r *http.Request) error {
	if p.signedIn() {
		return redirect(w, r, back(r).String())
	}
	return p.render(w, r, http.StatusOK, "signin", p.newSignInScreen(r, ""))
}

func (p *page) signIn(w http.ResponseWriter, r *http.Request) error {
	s := p.newSignInScreen(r, r.PostFormValue("then"))
	// A phone's keyboard adds a space after a pasted word.
	right, err := p.isPassword(r, strings.TrimSpace(r.PostFormValue("password")))
	if err != nil {
		return err
	}
	if s.Wrong = !right; s.Wrong {
		return p.render(w, r, http.StatusUnauthorized, "signin", s)
	}
	token := rand.Text()
	if err := p.visits.begin(token, ""); err != nil {
		return err
	}
	p.setCookie(w, r, p.visits.cookie, token, visitLifetime)
	if s.Then == "" {
		return redirect(w, r, s.Back)
	}
	// Under this status the browser posts the same fields to the new address.
	http.Redirect(w, r, (&url.URL{Path: s.Then}).String(), http.StatusTemporaryRedirect)
	return nil
}

// isPassword does not look at a password while no guess is left, since the answer would
// tell a guesser whether it was right.
func (s *site) isPassword(r *http.Request, given string) (bool, error) {
	s.signingIn.Lock()
	defer s.signingIn.Unlock()
	if s.guesses.Tokens() < 1 {
		return false, errGuessing
	}
	if password.Matches(password.Hash(s.Password), given) {
		return true, nil
	}
	s.guesses.Allow()
	s.Log.Warn("wrong password at the owner's page", "from", r.RemoteAddr)
	return false, nil
}

// linkProblem counts a wrong link as a guess. A right one always works: it is too long to
// be guessed, and is the way in while someone is guessing the password.
func (s *site) linkProblem(err error) error {
	switch {
	case !errors.Is(err, home.ErrNoLink):
		return err
	case s.guesses.Allow():
		return errNoLink
	}
	return errGuessing
}

// linkForm uses nothing up, since a chat app fetches a link to make its preview.
func (p *page) linkForm(w http.ResponseWriter, r *http.Request) error {
	reviewer, err := p.Home.Invited(r.PathValue("token"))
	if errors.Is(err, home.ErrNoLink) && p.signedIn() { // They keep the link as the page's address.
		return redirect(w, r, "/")
	}
	if err != nil {
		return p.linkProblem(err)
	}
	p.setCookie(w, r, p.browserCookie(), rand.Text(), time.Hour)
	return p.render(w, r, http.StatusOK, "link", struct{ Name, Path string }{reviewer.Name, r.URL.Path})
}

// browserCookie names a random value that tells the browser which opened a link from any other.
func (s *site) browserCookie() string { return s.visits.cookie + "-link" }

// useLink makes the visit's token from the link and the browser. A second tap abandons the
// answer to the first, and so must get the same visit.
func (p *page) useLink(w http.ResponseWriter, r *http.Request) error {
	link, browser := r.PathValue("token"), rand.Text()
	if c, err := r.Cookie(p.browserCookie()); err == nil {
		browser = c.Value
	}
	token := password.Hash(link + " " + browser)

	ctx, cancel := detached(r)
	defer cancel()
	p.signingIn.Lock()
	defer p.signingIn.Unlock()
	if _, begun := p.visits.find(token); !begun {
		reviewer, err := p.Home.UseLink(ctx, link)
		if err != nil {
			return p.linkProblem(err)
		}
		if err := p.visits.begin(token, reviewer.ID); err != nil {
			return err
		}
		p.Log.Info("reviewer signed in", "name", reviewer.Name, "from", r.RemoteAddr)
	}
	p.setCookie(w, r, p.visits.cookie, token, visitLifetime)
	return redirect(w, r, "/")
}

func (p *page) signOut(w http.ResponseWriter, r *http.Request) error {
	c, err := r.Cookie(p.visits.cookie)
	if err == nil {
		err = p.visits.end(c.Value)
	}
	if err != nil {
		return err
	}
	p.setCookie(w, r, p.visits.cookie, "", -time.Second)
	return redirect(w, r, "/signin")
}

func (p *page) setCookie(w http.ResponseWriter, r *http.Request, name, value string, lifetime time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: int(lifetime.Seconds()), HttpOnly: true,
		// Under Strict, the link in a notification would open signed out.
		SameSite: http.SameSiteLaxMode,
		// TLS ends at a proxy. Only the Origin says how the browser itself came.
		Secure: strings.HasPrefix(r.Header.Get("Origin"), "https://") || p.URL != nil && p.URL.Scheme == "https" && p.URL.Host == r.Host,
	})
}

// back returns the screen that a form asks to return to.
func back(r *http.Request) *url.URL { return local(r.FormValue("back")) }

// local returns address if it is one of this page's own, and otherwise the inbox.
func local(address string) *url.URL {
	u, err := url.Parse(address)
	if err != nil || u.Host != "" || !strings.HasPrefix(u.Path, "/") || strings.HasPrefix(u.Path, "//") {
		return &url.URL{Path: "/"}
	}
	return &url.URL{Path: u.Path, RawQuery: u.Query().Encode()}
}

func redirect(w http.ResponseWriter, r *http.Request, to string) error {
	http.Redirect(w, r, to, http.StatusSeeOther)
	return nil
}
