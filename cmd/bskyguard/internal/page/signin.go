package page

import (
	"maps"
	"net/http"
	"net/url"
	"strings"
)

type signInScreen struct {
	Back  string
	Wrong bool
	// Then is the address of a form that came when nobody was signed in, and Fields
	// are its values. It is submitted again after the password.
	Then   string
	Fields url.Values
}

// newSignInScreen keeps the form of r, which is on its way to then.
func newSignInScreen(r *http.Request, then string) signInScreen {
	s := signInScreen{Back: back(r).String()}
	if then == "" || then == "/signout" {
		return s
	}
	s.Then, s.Fields = local(then).Path, maps.Clone(r.PostForm)
	for _, own := range []string{"username", "password", "back", "then"} {
		s.Fields.Del(own)
	}
	return s
}

func (p *page) signedIn(r *http.Request) bool {
	c, err := r.Cookie(p.visits.cookie)
	return err == nil && p.visits.valid(c.Value)
}

// ownerOnly sends anyone else to sign in, and then on to where they were going.
func (p *page) ownerOnly(h handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		switch {
		case p.signedIn(r):
			return h(w, r)
		case r.Method == http.MethodPost:
			return p.render(w, r, http.StatusUnauthorized, "signin", newSignInScreen(r, r.URL.Path))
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
	if p.signedIn(r) {
		return redirect(w, r, back(r).String())
	}
	return p.render(w, r, http.StatusOK, "signin", newSignInScreen(r, ""))
}

func (p *page) signIn(w http.ResponseWriter, r *http.Request) error {
	s := newSignInScreen(r, r.PostFormValue("then"))
	// A phone's keyboard adds a space after a pasted word.
	if !p.password.Check(strings.TrimSpace(r.PostFormValue("password"))) {
		p.Log.Warn("wrong password at the owner's page", "from", r.RemoteAddr)
		s.Wrong = true
		return p.render(w, r, http.StatusUnauthorized, "signin", s)
	}
	token, err := p.visits.begin()
	if err != nil {
		return err
	}
	p.setCookie(w, r, token, int(visitLifetime.Seconds()))
	if s.Then == "" {
		return redirect(w, r, s.Back)
	}
	// Under this status the browser posts the same fields to the new address.
	http.Redirect(w, r, (&url.URL{Path: s.Then}).String(), http.StatusTemporaryRedirect)
	return nil
}

func (p *page) signOut(w http.ResponseWriter, r *http.Request) error {
	c, err := r.Cookie(p.visits.cookie)
	if err == nil {
		err = p.visits.end(c.Value)
	}
	if err != nil {
		return err
	}
	p.setCookie(w, r, "", -1)
	return redirect(w, r, "/signin")
}

func (p *page) setCookie(w http.ResponseWriter, r *http.Request, token string, seconds int) {
	http.SetCookie(w, &http.Cookie{
		Name: p.visits.cookie, Value: token, Path: "/", MaxAge: seconds, HttpOnly: true,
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
