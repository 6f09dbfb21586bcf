package operation

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// ContentKey is the same for two posts or messages that say the same thing in the
// same place: one text, whatever its letter case and spacing, with one embed, under
// one parent or in one conversation. It is "" for any other write.
//
// It is looser than [Op.Key], which says whether two requests are one write.
func ContentKey(w batchctx.Write) string {
	if !HasText(w.Kind) {
		return ""
	}
	record := Op{Record: []byte(w.Record)}.decode()
	shown := object{"embed": record["embed"], "replyTo": record["replyTo"]}
	if w.Card.URI != "" {
		// A page's title and thumbnail can change between two runs of a job.
		shown["embed"] = []string{w.Card.URI, w.Quote.URI.String()}
	}
	var hiddenLinks []string
	for _, f := range w.Facets {
		if f.Link != "" && !richtext.IsMarkup(w.Text, f) {
			hiddenLinks = append(hiddenLinks, f.Link)
		}
	}
	text := strings.ToLower(strings.Join(strings.Fields(w.Text), " "))
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %s", w.Convo, w.Parent.URI, text, hiddenLinks, encode(shown)))
	return hex.EncodeToString(sum[:16])
}

// ContentKey is the function [ContentKey] of o, or "" if its text was erased.
func (o Op) ContentKey(account syntax.DID) string {
	if o.Erased {
		return ""
	}
	return ContentKey(o.Read(account))
}

// IsNewPost reports whether o creates a post, whether or not that is a reply.
func (o Op) IsNewPost() bool { return o.Action == Create && o.Collection == Posts }

// IsTopLevelPost reports whether o creates a post that is no reply.
func (o Op) IsTopLevelPost() bool { return o.IsNewPost() && o.decode()["reply"] == nil }
