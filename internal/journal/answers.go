package journal

import (
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/operation"
)

// answered keeps answers to the replies that were sent and not deleted, given a
// write that went through at uri.
func (x *index) answered(account syntax.DID, w Write, uri string) {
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
		answers.put(x, parent+reply, "")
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
