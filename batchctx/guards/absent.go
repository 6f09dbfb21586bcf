package guards

import (
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// absent words the absence of the post at uri, which w cannot do without: as an
// objection if the post is gone, and as an error if waiting may bring it.
func absent(what string, w batchctx.Write, uri syntax.ATURI, facts batchctx.Facts) (objection, err error) {
	switch facts.Absence(w, uri) {
	case batchctx.AbsenceDeleted:
		return fmt.Errorf("%s was deleted; drop it", what), nil
	case batchctx.AbsenceMissing:
		return fmt.Errorf("%s does not exist or was deleted; drop it, or correct the URI", what), nil
	default:
		return nil, fmt.Errorf("%s: %w; resume the batch in a moment", uri, batchctx.ErrNotYet)
	}
}
