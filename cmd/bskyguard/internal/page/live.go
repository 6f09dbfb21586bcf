package page

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// The script in static/live.js fetches its screen again every few seconds, and
// says in this header which version it has.
const seenHeader = "Bskyguard-Seen"

type versionKey struct{}

// ifChanged answers the script with no content while its screen is current. The
// version is read before the screen is, so no change can fall between the two.
func (p *page) ifChanged(h handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var version string
		err := p.journal.View(r.Context(), func(tx *journal.Tx) error {
			// Drafts age and expire without a row being written.
			version = fmt.Sprintf("%s-%d-%d-%t", p.run, tx.Rows(), tx.Now.Truncate(30*time.Second).Unix(), p.Login.Health() == nil)
			return nil
		})
		// A handler that needs the ledger reports its failure, and signing out does not need it.
		if err == nil && r.Header.Get(seenHeader) == version {
			w.WriteHeader(http.StatusNoContent)
			return nil
		}
		return h(w, r.WithContext(context.WithValue(r.Context(), versionKey{}, version)))
	}
}

// frameOnly is what the script fetches for a screen whose own part does not change.
func (p *page) frameOnly(w http.ResponseWriter, r *http.Request) error {
	return p.render(w, r, http.StatusOK, "empty", nil)
}
