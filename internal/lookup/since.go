package lookup

import (
	"context"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/operation"
)

// A Sent names a write that went out: a record by its URI and CID, a deletion by
// its URI alone, or a message by its conversation and its ID or time.
type Sent struct {
	Convo string
	operation.Result
}

// Since is what has happened on the platform after a write went out.
type Since struct {
	Changed  bool // its record is no longer as the write left it
	Gone     bool // there is no record at its URI
	Answered bool // someone else has written in its conversation
	Followed bool // the account has written again in its conversation

	Err error // the lookup failed, so nothing is known
}

// Since finds out what has happened after one of account's writes.
func (f *Finder) Since(ctx context.Context, account syntax.DID, sent Sent) Since {
	if sent.Convo == "" {
		cid, err := f.CID(ctx, syntax.ATURI(sent.URI))
		if err != nil {
			return Since{Err: err}
		}
		return Since{Changed: cid != sent.CID, Gone: cid == ""}
	}
	var since Since
	since.Err = f.eachMessageAfter(ctx, sent.Convo, sent.Result, func(sender syntax.DID, _ Message) {
		since.Followed = since.Followed || sender == account
		// A notice from the service, such as that someone joined, has no sender.
		since.Answered = since.Answered || sender != account && sender != ""
	})
	return since
}
