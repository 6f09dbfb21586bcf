package guards_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func TestOptIn(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.OptIn{}), guardedxrpc.WithGuard(guards.Repost{Allow: guards.AnyPost}))
	stranger := w.reader.Post("Talking about agent.test, not to it.")
	for _, item := range []batchctx.Item{batchctx.Reply(stranger.URI, "Hi."), like(ref(stranger)), batchctx.Repost(stranger.URI)} {
		assert.Contains(t, w.refuses("opt-in", item).Message, stranger.URI)
	}

	reader := guardedxrpc.New(w.reader.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))
	_, err := reader.Send(t.Context(), batchctx.Post("Hello @agent.test"))
	require.NoError(t, err)
	own := w.agent.Post("Ask me.")
	for _, invitation := range append(w.reader.Posts(), w.reader.Reply(own, "Why?"), own) {
		if invitation.URI != stranger.URI {
			w.sends(append(batchctx.Thread(invitation.URI, "Hi,", "and more."), like(ref(invitation)), batchctx.Repost(invitation.URI))...)
		}
	}
	assert.Len(t, w.agent.Records(likes), 3)

	gone := w.reader.Post("Gone.")
	w.reader.Delete(gone)
	assert.Contains(t, w.refuses("opt-in", like(ref(gone))).Message, "was deleted")
}

func TestKnownBotLimitedToKinds(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.KnownBot{Kinds: guards.Kinds(batchctx.KindReply, batchctx.KindMessage)}))
	w.reader.LabelBot()
	w.refuses("known bot", w.reply("Hi."))
	w.sends(like(ref(w.reader.Post("Beep."))))
}

func TestRepostAllowsWhatIsChosen(t *testing.T) {
	for allow, allowed := range map[guards.Repostable]int{"": 1, guards.RepliesToOwn: 1, guards.OwnPosts: 2, guards.AnyPost: 3} {
		w := newWorld(t, guardedxrpc.WithGuard(guards.Repost{Allow: allow}))
		own, gone := w.agent.Post("Mine."), w.reader.Post("Gone.")
		w.reader.Delete(gone)
		for i, subject := range []object{ref(w.reader.Reply(own, "A reply.")), ref(own), ref(w.reader.Post("Theirs.")), ref(gone)} {
			if item := batchctx.Record(reposts, object{"subject": subject, "createdAt": createdAt}); i < allowed {
				w.sends(item)
			} else {
				w.refuses("repost", item)
			}
		}
	}
}

func TestWellFormedNamesTheField(t *testing.T) {
	w := newWorld(t)
	parent := w.reader.Post("A question.")
	byHandle := object{"uri": strings.Replace(parent.URI, string(w.reader.DID), w.reader.Handle, 1), "cid": parent.CID}
	for want, item := range map[string]batchctx.Item{
		"subject is the account itself": batchctx.Record(follows, object{"subject": w.agent.DID, "createdAt": createdAt}),
		"createdAt .* is ahead":         post("Hi.", object{"createdAt": "2127-01-02T03:00:00Z"}),
		"createdAt .* not an RFC 3339":  post("Hi.", object{"createdAt": "2026-01-02T03:00:00+0000"}),
		`did "" is not a DID`:           post("Hi.", facet(0, 2, "mention", "did", "")),
		`"de_DE" is not a language`:     post("Hi.", object{"langs": []string{"de_DE"}}),
		"handle .* use " + parent.URI:   post("Hi.", object{"reply": object{"parent": byHandle, "root": ref(parent)}}),
	} {
		assert.Regexp(t, want, w.refuses("well-formed", item).Message)
	}
	w.sends(post("Hi.", object{"createdAt": "2026-01-02T17:00:00+00:00", "langs": []string{"de-DE", "zh-Hant"}}))
}

func TestSecretInAnyField(t *testing.T) {
	w := newWorld(t)
	token := w.reader.Client().Auth.AccessJwt
	card := object{"$type": "app.bsky.embed.external", "external": object{"uri": "https://example.com/?t=" + token, "title": "", "description": ""}}
	assert.Equal(t, "post 1 holds a session token, in its embed.external.uri; write it again without that", w.refuses("secret", post("See.", object{"embed": card})).Message)
	w.refuses("secret", batchctx.Record("com.example.note", object{"errors": []string{token}}))

	key := batchctx.Post("ghp_" + strings.Repeat("a1", 18))
	w.refuses("secret", key)
	w.client = w.newClient(guardedxrpc.WithGuard(guards.Secret{}))
	w.refuses("secret", key)
}
