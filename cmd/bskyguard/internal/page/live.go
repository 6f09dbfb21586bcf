package page

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

// The script in static/live.js fetches its screen again every few seconds. Each of
// its requests has these headers.
const (
	seenHeader  = "Bskyguard-Seen"  // the version that it has
	shownHeader = "Bskyguard-Shown" // the batches on its screen, with commas
)

// staleAfter is how old an open screen may get while nothing is recorded. Drafts
// age and expire, and people write, without an entry in the ledger.
const staleAfter = 15 * time.Second

func fromScript(r *http.Request) bool { return r.Header.Get(seenHeader) != "" }

type versionKey struct{}

// ifChanged answers the script with no content while its screen is current. The
// version is read before the screen is, so no change can fall between the two.
func ifChanged(h handler) handler {
	return func(p *page, w http.ResponseWriter, r *http.Request) error {
		entries, err := p.Ledger.Version(r.Context())
		version := fmt.Sprintf("%s-%d-%d-%s", p.run, entries, p.Ledger.Now().Truncate(staleAfter).Unix(), p.troubles())
		// A handler that needs the ledger reports its failure, and signing out does not need it.
		if err == nil && r.Header.Get(seenHeader) == version {
			w.WriteHeader(http.StatusNoContent)
			return nil
		}
		return h(p, w, r.WithContext(context.WithValue(r.Context(), versionKey{}, version)))
	}
}

// frameOnly is what the script fetches for a screen whose own part does not change.
func (p *page) frameOnly(w http.ResponseWriter, r *http.Request) error {
	return p.render(w, r, http.StatusOK, "empty", nil)
}
