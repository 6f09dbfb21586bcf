package mockpds_test

import (
	"path"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/mockpds"
)

// seen returns a post as viewer gets it from getPosts, or nil.
func seen(t *testing.T, viewer *mockpds.Account, r mockpds.Record) *bsky.FeedDefs_PostView {
	t.Helper()
	out, err := bsky.FeedGetPosts(t.Context(), viewer.Client(), []string{r.URI})
	require.NoError(t, err)
	if len(out.Posts) == 0 {
		return nil
	}
	return out.Posts[0]
}

func shownReplies(t *testing.T, viewer *mockpds.Account, r mockpds.Record) (uris []string) {
	t.Helper()
	out, err := bsky.FeedGetPostThread(t.Context(), viewer.Client(), 1, 0, r.URI)
	require.NoError(t, err)
	for _, reply := range out.Thread.FeedDefs_ThreadViewPost.Replies {
		uris = append(uris, reply.FeedDefs_ThreadViewPost.Post.Uri)
	}
	return uris
}

func notified(t *testing.T, a *mockpds.Account) (uris []string) {
	t.Helper()
	out, err := bsky.NotificationListNotifications(t.Context(), a.Client(), "", 50, false, nil, "")
	require.NoError(t, err)
	for _, n := range out.Notifications {
		uris = append(uris, n.Uri)
	}
	return uris
}

func fetch(t *testing.T, a *mockpds.Account, r mockpds.Record) string {
	t.Helper()
	return outcomeOf(atproto.RepoGetRecord(t.Context(), a.Client(), "", posts, a.DID.String(), path.Base(r.URI)))
}

func TestThreadgate(t *testing.T) {
	pds := mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	closed := reader.Post("For my followers.")
	earlier := agent.Reply(closed, "Before the gate.")
	reader.LimitReplies(closed, mockpds.Mentioned, mockpds.Followers)
	assert.True(t, *seen(t, agent, closed).Viewer.ReplyDisabled)
	assert.True(t, *seen(t, agent, earlier).Viewer.ReplyDisabled)
	assert.False(t, *seen(t, reader, closed).Viewer.ReplyDisabled)

	agent.Reply(closed, "Shut out.")
	assert.Equal(t, []string{earlier.URI}, notified(t, reader))
	agent.Follow(reader)
	later := agent.Reply(closed, "Let in.")
	assert.Equal(t, []string{earlier.URI, later.URI}, shownReplies(t, reader, closed))

	reader.HideReply(earlier)
	assert.NotContains(t, notified(t, reader), earlier.URI)
	assert.Contains(t, shownReplies(t, reader, closed), earlier.URI)
	assert.True(t, *seen(t, pds.Account("other.test"), closed).Viewer.ReplyDisabled, "hiding keeps the rules")

	reader.LimitReplies(closed)
	assert.True(t, *seen(t, agent, closed).Viewer.ReplyDisabled)
	assert.Panics(t, func() { agent.LimitReplies(closed) })
}

func TestPostgate(t *testing.T) {
	pds := mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	theirs := reader.Post("Do not quote me.")
	earlier := agent.Quote(theirs, "Before the gate.")
	reader.DisableQuotes(theirs)

	assert.True(t, *seen(t, agent, theirs).Viewer.EmbeddingDisabled)
	assert.False(t, *seen(t, reader, theirs).Viewer.EmbeddingDisabled)
	assert.NotNil(t, seen(t, agent, agent.Quote(theirs, "After.")).Embed.EmbedRecord_View.Record.EmbedRecord_ViewDetached)
	assert.NotNil(t, seen(t, agent, earlier).Embed.EmbedRecord_View.Record.EmbedRecord_ViewRecord)
	assert.Equal(t, []string{earlier.URI}, notified(t, reader))
}

func TestBlock(t *testing.T) {
	pds := mockpds.NewServer()
	agent, reader, other := pds.Account("agent.test"), pds.Account("reader.test"), pds.Account("other.test")
	theirs := reader.Post("Hello.")
	reply, block := agent.Reply(theirs, "Hello."), reader.Block(agent)

	assert.Nil(t, seen(t, agent, theirs))
	assert.Nil(t, seen(t, reader, reply))
	assert.Empty(t, shownReplies(t, other, theirs))
	assert.Empty(t, notified(t, reader))
	assert.Equal(t, ok, fetch(t, reader, theirs))
	profile, err := bsky.ActorGetProfile(t.Context(), agent.Client(), reader.Handle)
	require.NoError(t, err)
	assert.True(t, *profile.Viewer.BlockedBy)
	related, err := bsky.GraphGetRelationships(t.Context(), agent.Client(), agent.Handle, []string{reader.DID.String()})
	require.NoError(t, err)
	assert.Equal(t, block.URI, *related.Relationships[0].GraphDefs_Relationship.BlockedBy)

	reader.Delete(block)
	assert.Equal(t, []string{reply.URI}, shownReplies(t, other, theirs))
}

func TestLagIndex(t *testing.T) {
	pds := mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	reader.HostElsewhere()
	doomed := reader.Post("Soon gone.")

	catchUp, overlapping := pds.LagIndex(), pds.LagIndex()
	bot := pds.Account("bot.test")
	bot.HostElsewhere()
	ours, theirs, beep := agent.Post("Ours."), reader.Post("Theirs."), bot.Post("Beep.")
	reader.Delete(doomed)
	overlapping()
	overlapping()
	assert.Nil(t, seen(t, agent, ours))
	assert.Nil(t, seen(t, agent, theirs))
	assert.NotNil(t, seen(t, agent, doomed))
	assert.Equal(t, invalid, outcomeOf(bsky.ActorGetProfile(t.Context(), agent.Client(), bot.Handle)))
	assert.Equal(t, []string{ok, notFound, ok, invalid}, []string{fetch(t, agent, ours), fetch(t, reader, theirs), fetch(t, reader, doomed), fetch(t, bot, beep)})

	catchUp()
	assert.NotNil(t, seen(t, agent, beep))
	assert.Nil(t, seen(t, agent, doomed))
	assert.Equal(t, []string{ok, notFound}, []string{fetch(t, reader, theirs), fetch(t, reader, doomed)})
}

func TestWithoutAppView(t *testing.T) {
	pds := mockpds.NewServer(mockpds.WithoutAppView())
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	theirs := reader.Post("Hello.")

	_, err := bsky.FeedGetPosts(t.Context(), agent.Client(), []string{theirs.URI})
	assert.Equal(t, invalid, outcome(err))
	assert.ErrorContains(t, err, "No service configured for app.bsky.feed.getPosts")
	assert.Equal(t, ok, fetch(t, reader, theirs))
	reader.HostElsewhere()
	assert.Equal(t, invalid, fetch(t, reader, theirs))
}

func TestUnreadCountMutesAndReports(t *testing.T) {
	pds := mockpds.NewServer(mockpds.WithClock(new(clock).now))
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	client, spam := agent.Client(), reader.Post("@agent.test buy now")
	unread := func() int64 {
		out, err := bsky.NotificationGetUnreadCount(t.Context(), client, false, "")
		require.NoError(t, err)
		return out.Count
	}
	mute := func(actor string) string {
		return outcome(bsky.GraphMuteActor(t.Context(), client, &bsky.GraphMuteActor_Input{Actor: actor}))
	}

	assert.EqualValues(t, 1, unread())
	require.NoError(t, bsky.NotificationUpdateSeen(t.Context(), client, &bsky.NotificationUpdateSeen_Input{SeenAt: when}))
	assert.Zero(t, unread())

	assert.Equal(t, []string{invalid, invalid, ok}, []string{mute(agent.Handle), mute("gone.test"), mute(reader.Handle)})
	assert.Empty(t, notified(t, agent))
	require.NoError(t, bsky.GraphUnmuteActor(t.Context(), client, &bsky.GraphUnmuteActor_Input{Actor: reader.DID.String()}))
	assert.Equal(t, []string{spam.URI}, notified(t, agent))

	const reasonSpam = "com.atproto.moderation.defs#reasonSpam"
	out, err := atproto.ModerationCreateReport(t.Context(), client, &atproto.ModerationCreateReport_Input{
		ReasonType: new(reasonSpam), Reason: new("An advert."), Subject: &atproto.ModerationCreateReport_Input_Subject{RepoStrongRef: strong(spam)},
	})
	require.NoError(t, err)
	assert.Equal(t, spam.URI, out.Subject.RepoStrongRef.Uri)
	assert.Equal(t, []mockpds.Report{{By: agent.DID, Subject: spam.URI, ReasonType: reasonSpam, Reason: "An advert."}}, pds.Reports())
}
