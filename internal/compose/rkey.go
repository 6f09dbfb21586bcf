package compose

import (
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/internal/operation"
)

// requiredKey returns the one rkey under which a new record has any effect, or
// "" if any will do.
func (c *Composer) requiredKey(op operation.Op) (string, error) {
	switch op.Collection {
	case operation.Statuses:
		return "self", nil
	case "app.bsky.feed.threadgate", "app.bsky.feed.postgate":
		var gate struct {
			Post syntax.ATURI `json:"post"`
		}
		if json.Unmarshal(op.Record, &gate) != nil || gate.Post.Collection() != operation.Posts || gate.Post.RecordKey() == "" {
			return "", fmt.Errorf(`a record of %s needs the AT-URI of its post as "post"`, op.Collection)
		}
		if !c.owns(gate.Post) {
			return "", fmt.Errorf("a gate only works on the account's own post, named by its DID, %s; this one names %s", c.Account, gate.Post)
		}
		return gate.Post.RecordKey().String(), nil
	}
	return "", nil
}
