package guards_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/mockpds"
)

func (w *world) replyToAgent(text string) mockpds.Record {
	return w.reader.Reply(w.agent.Post("Ask me anything."), text)
}

// rewrite replaces a post of the reader's with a reply to parent.
func (w *world) rewrite(r mockpds.Record, text string, parent object) {
	w.Helper()
	err := w.reader.Client().LexDo(w.Context(), "POST", "application/json", "com.atproto.repo.putRecord", nil, object{
		"repo": w.reader.DID, "collection": posts, "rkey": r.URI[strings.LastIndex(r.URI, "/")+1:],
		"record": object{"text": text, "createdAt": createdAt, "reply": object{"parent": parent, "root": parent}},
	}, new(atproto.RepoPutRecord_Output))
	require.NoError(w, err)
}

func TestADirectReplyMayBeReposted(t *testing.T) {
	w := newWorld(t)
	subject := w.replyToAgent("Nice.")
	w.sends(batchctx.Repost(subject.URI))
	assert.Contains(t, string(w.agent.Records(reposts)[0].Value), subject.CID)
}

func TestOtherRepostsAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		subject func(*world) mockpds.Record
		want    string
	}{
		"not a reply": {func(w *world) mockpds.Record { return w.reader.Post("My own post.") }, "it is not a reply"},
		"a reply to someone else": {func(w *world) mockpds.Record {
			return w.reader.Reply(w.pds.Account("other.test").Post("Hello."), "Hi.")
		}, "it is a reply to someone else"},
		"deeper in the agent's thread": {func(w *world) mockpds.Record {
			return w.pds.Account("other.test").Reply(w.replyToAgent("First."), "Second.")
		}, "it is a reply to someone else"},
		"an invented parent": {func(w *world) mockpds.Record {
			subject := w.reader.Post("To be rewritten.")
			w.rewrite(subject, "Forged.", object{"uri": "at://" + w.agent.DID.String() + "/" + posts + "/3aaaaaaaaaaaa", "cid": subject.CID})
			return w.reader.Posts()[0]
		}, "does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			subject := c.subject(w)
			record := object{"subject": ref(subject), "createdAt": createdAt}
			for _, item := range []batchctx.Item{
				batchctx.Repost(subject.URI),
				batchctx.Repost(subject.URI).AllowBot("excuses only bots"),
				batchctx.Record(reposts, record),
				batchctx.Put(reposts, "3bbbbbbbbbbbb", record),
			} {
				assert.Contains(t, w.refuses("repost", item).Message, c.want)
			}
		})
	}
}

func TestTheSubjectIsFetchedAgainBeforeTheWrite(t *testing.T) {
	anything := guards.Repost{Rule: func(batchctx.Fetched, batchctx.Facts) error { return nil }}
	for name, guard := range map[string]guards.Repost{"built-in rule": {}, "own rule": anything} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, guardedxrpc.WithGuard(guard))
			parent := w.agent.Post("Ask me anything.")

			edited := w.reader.Reply(parent, "Kind words.")
			send := w.sealed(batchctx.Repost(edited.URI))
			w.rewrite(edited, "Unkind words.", ref(parent))
			assert.Contains(t, w.refusal("repost", send).Message, "its CID is now")

			deleted := w.reader.Reply(parent, "Soon gone.")
			send = w.sealed(batchctx.Repost(deleted.URI))
			w.reader.Delete(deleted)
			assert.Contains(t, w.refusal("repost", send).Message, "deleted")
		})
	}
}

func TestASubjectThatCannotBeFetchedIsNotReposted(t *testing.T) {
	w := newWorld(t)
	send := w.sealed(batchctx.Repost(w.replyToAgent("Nice.").URI))
	mend := w.breakReads("com.atproto.repo.getRecord")
	require.ErrorIs(t, send(), guardedxrpc.ErrUnavailable)
	assert.Empty(t, w.agent.Records(reposts))
	mend()
	require.NoError(t, send())
	assert.Len(t, w.agent.Records(reposts), 1)
}

func TestALaggingSubjectCanBeRepostedLater(t *testing.T) {
	inBubble(t, func(w *world) {
		subject := w.replyToAgent("From another PDS.")
		catchUp := w.pds.Lag(subject.URI)
		w.unavailable(batchctx.Repost(subject.URI))
		catchUp()
		w.sends(batchctx.Repost(subject.URI))
	})
}

func TestOwnRepostRule(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.Repost{Rule: func(subject batchctx.Fetched, _ batchctx.Facts) error {
		if !strings.Contains(subject.Text, "#golang") {
			return errors.New("it is not about Go")
		}
		return nil
	}}))
	w.sends(batchctx.Repost(w.reader.Post("Iterators! #golang").URI))
	assert.Contains(t, w.refuses("repost", batchctx.Repost(w.replyToAgent("Nice.").URI)).Message, "it is not about Go")
}
