package guards

import (
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// absent words the absence of the post at uri, which w cannot do without: as an
// objection if the post is gone, and as an error if waiting may bring it. what
// names the post to the model, and verb says what w does to it.
func absent(what, verb string, w batchctx.Write, uri syntax.ATURI, facts batchctx.Facts) (objection *batchctx.Violation, err error) {
	switch facts.Absence(w, uri) {
	case batchctx.AbsenceDeleted:
		return finding(what+" was deleted; drop it", "It ", verb, " ", uri, " that has been deleted."), nil
	case batchctx.AbsenceMissing:
		return finding(what+" does not exist or was deleted; drop it, or correct the URI",
			"It ", verb, " ", uri, " that does not exist or has been deleted."), nil
	default:
		return nil, fmt.Errorf("%s: %w; resume the batch in a moment", uri, batchctx.ErrNotYet)
	}
}
