package page

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/password"
)

// LinkPath is followed by the token of a reviewer's link.
const LinkPath = "/signin/"

const (
	// passwordHolder is who the ledger records for someone who came with the owner's password.
	passwordHolder = "owner's page"
	visitLifetime  = 30 * day
	// All who guess share freeGuesses, and after that get one for each guessEvery.
	freeGuesses = 10
	guessEvery  = 10 * time.Second
)

var (
	errGuessing = &problem{http.StatusTooManyRequests, "There have been too many wrong tries", "Wait a minute, or sign in with a new link from bskyguard reviewers add."}
	errNoLink   = &problem{http.StatusNotFound, "This link no longer works", "A link works once, for a day. Ask for a new one, from bskyguard reviewers add."}
)

// visits records which browsers are signed in, as a file for each. So a visit outlasts
// a restart, and signing out ends it even for a copy of the cookie. The file holds the
// reviewer's ID, or nothing if the visit began with the owner's password.
//
// A file is named by a hash of the cookie's random token and the owner's password.
// The directory therefore reveals neither, and a new password ends every visit.
type visits struct {
	dir, password, cookie string
}

func openVisits(dir, name, password string) (visits, error) {
	v := visits{filepath.Join(dir, "owner"), password, fmt.Sprintf("bskyguard-%.4x", sha256.Sum256([]byte(name)))}
	if err := os.MkdirAll(v.dir, 0o700); err != nil {
		return v, err
	}
	all, err := os.ReadDir(v.dir)
	for _, file := range all {
		if path := filepath.Join(v.dir, file.Name()); !isFresh(path) {
			_ = os.Remove(path) // It opens nothing, and can wait for the next start.
		}
	}
	return v, err
}

func (v visits) file(token string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(v.cookie + v.password))
	return filepath.Join(v.dir, fmt.Sprintf("%x", mac.Sum(nil)))
}

// find returns the reviewer's ID of a visit that has not ended.
func (v visits) find(token string) (reviewerID string, ok bool) {
	id, err := os.ReadFile(v.file(token))
	return string(id), err == nil && isFresh(v.file(token))
}

func isFresh(path string) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()) < visitLifetime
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

type signInScreen struct {
	HasPassword, Wrong bool
	Back               *url.URL
	// Undone is the path of a form that came when nobody was signed in.
	Undone string
	// Text and Reason are what the owner had typed in an editor. They go back there after the password.
	Text, Reason string
}

func (p *page) newSignInScreen() signInScreen {
	return signInScreen{HasPassword: p.Password != "", Back: p.back(), Text: p.r.PostFormValue("text"), Reason: p.typed("reason")}
}

// askToSignIn leads afterwards to where the visitor was going.
func (p *page) askToSignIn() error {
	switch address := p.r.URL.RequestURI(); {
	case p.r.Method == http.MethodPost:
		s := p.newSignInScreen()
		s.Undone = p.r.URL.Path
		if s.Text != "" {
			s.Back = local(address)
		}
		return p.write(http.StatusUnauthorized, "signin", s)
	case p.fromScript():
		p.w.WriteHeader(http.StatusUnauthorized)
		return nil
	case address == "/":
		return p.redirect("/signin")
	default:
		return p.redirect("/signin?back=" + url.QueryEscape(address))
	}
}

func (p *page) signInForm() error {
	if p.By != "" {
		return p.redirect(p.back().String())
	}
	return p.render("signin", p.newSignInScreen())
}

func (p *page) signIn() error {
	s := p.newSignInScreen()
	right, err := p.isPassword(p.typed("password"))
	if err != nil {
		return err
	}
	if s.Wrong = !right; s.Wrong {
		return p.write(http.StatusUnauthorized, "signin", s)
	}
	token := rand.Text()
	if err := home.Replace(p.visits.file(token), nil); err != nil {
		return err
	}
	p.setCookie(p.visits.cookie, token, visitLifetime)
	if s.Text != "" {
		return p.tell(s.Back, news{Typed: url.Values{"text": {s.Text}, "reason": {s.Reason}}})
	}
	return p.redirect(s.Back.String())
}

// isPassword does not look at a password while no guess is left, since the answer would
// tell a guesser whether it was right.
func (p *page) isPassword(given string) (bool, error) {
	p.signingIn.Lock()
	defer p.signingIn.Unlock()
	if p.guesses.Tokens() < 1 {
		return false, errGuessing
	}
	if password.Matches(password.Hash(p.Password), given) {
		return true, nil
	}
	p.guesses.Allow()
	p.Log.Warn("wrong password at the owner's page", "from", p.r.RemoteAddr)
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
func (p *page) linkForm() error {
	reviewer, err := p.Home.Invited(p.r.PathValue("token"))
	if errors.Is(err, home.ErrNoLink) && p.By != "" { // They keep the link as the page's address.
		return p.redirect("/")
	}
	if err != nil {
		return p.linkProblem(err)
	}
	p.setCookie(p.browserCookie(), rand.Text(), time.Hour)
	p.By = "" // The form stands alone, whoever is signed in.
	return p.render("link", reviewer.Name)
}

// browserCookie names a random value that tells the browser which opened a link from any other.
func (s *site) browserCookie() string { return s.visits.cookie + "-link" }

// useLink makes the visit's token from the link and the browser. A second tap abandons the
// answer to the first, and so must get the same visit.
func (p *page) useLink() error {
	link, browser := p.r.PathValue("token"), rand.Text()
	if c, err := p.r.Cookie(p.browserCookie()); err == nil {
		browser = c.Value
	}
	token := password.Hash(link + " " + browser)

	p.signingIn.Lock()
	defer p.signingIn.Unlock()
	if _, begun := p.visits.find(token); !begun {
		reviewer, err := p.Home.UseLink(p.ctx, link)
		if err != nil {
			return p.linkProblem(err)
		}
		if err := home.Replace(p.visits.file(token), []byte(reviewer.ID)); err != nil {
			return err
		}
		p.Log.Info("reviewer signed in", "name", reviewer.Name, "from", p.r.RemoteAddr)
	}
	p.setCookie(p.visits.cookie, token, visitLifetime)
	return p.redirect("/")
}

func (p *page) signOut() error {
	c, err := p.r.Cookie(p.visits.cookie)
	if err != nil {
		return err
	}
	if err := os.Remove(p.visits.file(c.Value)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	p.setCookie(p.visits.cookie, "", -time.Second)
	return p.redirect("/signin")
}

func (p *page) setCookie(name, value string, lifetime time.Duration) {
	http.SetCookie(p.w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: int(lifetime.Seconds()), HttpOnly: true,
		// Under Strict, the link in a notification would open signed out.
		SameSite: http.SameSiteLaxMode,
		// TLS ends at a proxy. Only the Origin says how the browser itself came.
		Secure: strings.HasPrefix(p.r.Header.Get("Origin"), "https://") || p.URL != nil && p.URL.Scheme == "https" && p.URL.Host == p.r.Host,
	})
}
