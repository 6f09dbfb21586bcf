package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestQuickstart(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))

	// Identifiers differ between runs, and so do the wordings that they pick.
	got := regexp.MustCompile(`(at://|did:plc:)[\w:./]+\w|\b3[2-7a-z]{12}\b`).ReplaceAllString(out.String(), "ID")
	got = regexp.MustCompile(`sent\. .* https://bsky\.app/.*`).ReplaceAllString(got, "sent. LINK")
	require.Equal(t, `1. Three replies, each padded toward the cap
   REFUSED length spread: replies 1-3 are 239, 269 and 291 graphemes (ratio 1.22, need 2); shorten one to 150 or fewer

2. A repost of a stranger's own post
   REFUSED repost: repost 1 of ID: it is not a reply; repost only direct replies to the account's own posts

3. A reply to an account recorded as a bot
   REFUSED known bot: reply 1 reaches ID, which has 16 bot verdicts in the ledger (latest: "answers every post within a second"); drop it, or give AllowBot a reason

4. Replies as long as they need to be, and a repost of a reader's question
   batch ID: 4 of 4 sent
   1. reply: sent. LINK
   2. reply: sent. LINK
   3. reply: sent. LINK
   4. repost: sent. LINK

The PDS holds, for agent.test:
   post   Ask me anything.
   post   It is small enough to read.
   post   For containers, yes. Elsewhere an interface is usually plainer.
   post   Tables, through the public API.
   repost ID

5. The same three replies, drafted hours apart while the owner is away
   01:13  269 graphemes, awaiting_approval
   13:36  239 graphemes, awaiting_approval
   16:08  291 graphemes, refused
   REFUSED length spread: reply 1 is 291 graphemes, after 269 and 239 waiting to be sent (ratio 1.22, need 2); shorten it to 150 or fewer

The owner is asked about 2 drafts, and never about the third.
`, got)
}
