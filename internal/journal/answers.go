package journal

import (
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/operation"
)

// answered keeps answers to the replies that were sent and not deleted, given a
// write that went through at uri.
func (x *index) answered(account syntax.DID, w Write, claim, uri string) {
	if w.Collection != operation.Posts {
		return
	}
	// A delete or a put does away with what was there.
	reply := hashed(uri)
	if parent, ok := answerParents.get(x, reply); ok {
		answers.delete(x, key(parent)+reply)
		answerParents.delete(x, reply)
	}
	if w.Parent != "" {
		parent := hashed(account.String(), w.Parent)
		answers.put(x, parent+reply, claim+" "+uri)
		answerParents.put(x, reply, string(parent))
	}
}

// Answered reports whether the account has a sent or unknown reply to parent
// whose URI is not in except.
func (tx *Tx) Answered(account syntax.DID, parent string, except []string) (bool, error) {
	x, prefix := tx.index, hashed(account.String(), parent)
	for k := range answers.ascend(x, under(prefix)) {
		if !slices.ContainsFunc(except, func(uri string) bool { return prefix+hashed(uri) == k }) {
			return true, nil
		}
	}
	for _, c := range x.claimsIn(unknownAnswers, prefix) {
		if slices.ContainsFunc(c.Writes, func(w Write) bool {
			return w.Parent == parent && !slices.Contains(except, w.URI(account).String())
		}) {
			return true, nil
		}
	}
	return false, x.err
}

// A Reply is one that the account has sent and not deleted, or may have sent.
type Reply struct {
	Claim string // it may have been archived
	URI   syntax.ATURI
}

// Replies returns the account's replies to parent, of any age.
func (tx *Tx) Replies(account syntax.DID, parent syntax.ATURI) (replies []Reply) {
	prefix := hashed(account.String(), parent.String())
	for _, value := range answers.ascend(tx.index, under(prefix)) {
		claim, uri, _ := strings.Cut(value, " ")
		replies = append(replies, Reply{claim, syntax.ATURI(uri)})
	}
	for _, c := range tx.index.claimsIn(unknownAnswers, prefix) {
		for _, w := range c.Writes {
			if w.Parent == parent.String() {
				replies = append(replies, Reply{c.ID, w.URI(account)})
			}
		}
	}
	return replies
}
