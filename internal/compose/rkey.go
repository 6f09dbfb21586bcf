package compose

import (
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// requiredKey returns the one rkey under which a new record has any effect, or
// "" if any will do.
func (c *Composer) requiredKey(op operation.Op) (string, error) {
	switch op.Collection {
	case operation.Statuses:
		return "self", nil
	case operation.Threadgates, operation.Postgates:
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

// threadgate returns the gate that lets only some groups of people reply to post.
func (c *Composer) threadgate(post operation.Op, who []string) (operation.Op, error) {
	if !post.IsTopLevelPost() {
		return operation.Op{}, badInputf("only a top-level post can limit who replies, since that holds for its whole thread")
	}
	ruleOf := map[batchctx.Replier]string{batchctx.Mentioned: "mentionRule", batchctx.Following: "followingRule", batchctx.Followers: "followerRule"}
	var rules []string
	for _, group := range who {
		rule, ok := ruleOf[batchctx.Replier(group)]
		if !ok {
			return operation.Op{}, badInputf(`%.40q is not a group that may reply; there are "mentioned", "following" and "followers"`, group)
		}
		if !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
	}
	return operation.NewThreadgate(post.URI(c.Account), rules), nil
}
