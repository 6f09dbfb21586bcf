package page

import (
	"crypto/rand"
	"net/http"
	"net/url"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
)

// newsKept is how many forms' news the page remembers.
const newsKept = 64

// news is what came of a form. Every form is answered with a redirect, so that Back
// and Reload work, and the address holds only a key to its news. If it held the words,
// a link could make the page say anything.
type news struct {
	Notice string

	// Typed is a form that was not accepted, and Problems say why.
	Typed    url.Values
	Problems []preview.Finding

	Unlisted *listing    // who was taken off a list
	Undone   *undoScreen // what an undo did
}

// tell answers a form with the screen at to, which will show n.
func (p *page) tell(w http.ResponseWriter, r *http.Request, to *url.URL, n news) error {
	key := rand.Text()[:12]
	p.news.Add(key, n)
	query := to.Query()
	query.Set("news", key)
	to.RawQuery = query.Encode()
	return redirect(w, r, to.String())
}

// newsFor returns nothing if r has no key, or one that has been forgotten.
func (p *page) newsFor(r *http.Request) news {
	n, _ := p.news.Get(r.URL.Query().Get("news"))
	return n
}
