package guardedxrpc_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func facet(start, end int64, feature bsky.RichtextFacet_Features_Elem) []*bsky.RichtextFacet {
	return []*bsky.RichtextFacet{{Index: &bsky.RichtextFacet_ByteSlice{ByteStart: start, ByteEnd: end}, Features: []*bsky.RichtextFacet_Features_Elem{&feature}}}
}

func TestSealCoversWhatAReaderSees(t *testing.T) {
	const text = "See go.dev, @reader.test #go"
	link := func(uri string) []*bsky.RichtextFacet {
		return facet(4, 10, bsky.RichtextFacet_Features_Elem{RichtextFacet_Link: &bsky.RichtextFacet_Link{Uri: uri}})
	}
	mention := func(did syntax.DID) []*bsky.RichtextFacet {
		return facet(12, 24, bsky.RichtextFacet_Features_Elem{RichtextFacet_Mention: &bsky.RichtextFacet_Mention{Did: did.String()}})
	}
	for name, tc := range map[string]struct {
		change func(*world, *bsky.FeedPost)
		want   string // "" if it passes
	}{
		"as sealed":          {func(*world, *bsky.FeedPost) {}, ""},
		"langs":              {func(_ *world, p *bsky.FeedPost) { p.Langs = []string{"en"} }, ""},
		"a link as written":  {func(_ *world, p *bsky.FeedPost) { p.Facets = link("https://go.dev") }, ""},
		"the right mention":  {func(w *world, p *bsky.FeedPost) { p.Facets = mention(w.reader.DID) }, ""},
		"other words":        {func(_ *world, p *bsky.FeedPost) { p.Text += "!" }, "differs from item 1 in text"},
		"no parent":          {func(_ *world, p *bsky.FeedPost) { p.Reply = nil }, "in parent"},
		"another parent":     {func(w *world, p *bsky.FeedPost) { p.Reply.Parent = strong(w.reader.Post("Other.")) }, "in parent"},
		"a link elsewhere":   {func(_ *world, p *bsky.FeedPost) { p.Facets = link("https://evil.example") }, "says more than the text"},
		"the wrong mention":  {func(w *world, p *bsky.FeedPost) { p.Facets = mention(w.pds.Account("other.test").DID) }, "who is not @reader.test"},
		"hidden tags":        {func(_ *world, p *bsky.FeedPost) { p.Tags = []string{"ad"} }, "in tags"},
		"a date with no end": {func(_ *world, p *bsky.FeedPost) { p.CreatedAt = "2026-01-02T03:04:05" }, "no time zone"},
		"an embed": {func(_ *world, p *bsky.FeedPost) {
			p.Embed = &bsky.FeedPost_Embed{EmbedExternal: &bsky.EmbedExternal{External: &bsky.EmbedExternal_External{Uri: "https://go.dev"}}}
		}, "in embed"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			client, parent := w.client(guardedxrpc.AutoSeal()), strong(w.reader.Post("Where?"))
			ctx, id := w.seal(client, batchctx.Reply(parent.Uri, text))
			asked := reply(parent, text)
			tc.change(w, asked)
			_, err := create(ctx, client, w.agent.DID, asked)
			if tc.want != "" {
				requireOnly(t, err, guardedxrpc.ErrRefused)
				require.ErrorContains(t, err, tc.want)
				require.Zero(t, w.count(createRecord))
				require.Equal(t, each(ledgerfile.Ready), w.states(id), "the batch is as it was")
				_, err = create(ctx, client, w.agent.DID, reply(parent, text))
			}
			require.NoError(t, err)
			require.Equal(t, []string{text}, w.texts())
			require.Equal(t, each(ledgerfile.Sent), w.states(id))
		})
	}
}

func TestSealBindsAccountAndLedger(t *testing.T) {
	w := newWorld(t)
	ctx, id := w.seal(w.client(), batchctx.Post("Mine."))

	other := guardedxrpc.New(w.reader.Client(), guardedxrpc.WithLedger(w.ledger))
	_, err := create(ctx, other, w.reader.DID, post("Mine."))
	require.ErrorContains(t, err, "was sealed for "+w.agent.DID.String())
	_, err = other.Resume(w.ctx, id)
	requireOnly(t, err, guardedxrpc.ErrRefused)

	_, err = create(ctx, w.client(guardedxrpc.WithLedger(ledgerfile.Memory())), w.agent.DID, post("Mine."))
	requireOnly(t, err, guardedxrpc.ErrRefused)
	require.ErrorContains(t, err, "no such batch")
	require.Zero(t, w.count(createRecord)+w.count(applyWrites))
}

func TestSealOfNothingAuthorisesNothing(t *testing.T) {
	w := newWorld(t)
	for _, batch := range []*batchctx.Batch{nil, {}} {
		_, err := create(batchctx.NewContext(w.ctx, batch), w.client(guardedxrpc.AutoSeal()), w.agent.DID, post("Hi."))
		requireOnly(t, err, guardedxrpc.ErrRefused)
	}
	require.Empty(t, w.pds.Requests())
}

func TestSealCopiesWhatItIsGiven(t *testing.T) {
	w := newWorld(t)
	record := post("As sealed.")
	items := []batchctx.Item{batchctx.Record(posts, record)}
	ctx, id := w.seal(w.client(), items...)
	record.Text, items[0] = "Changed.", batchctx.Post("Changed.")

	_, err := create(ctx, w.client(), w.agent.DID, record)
	requireOnly(t, err, guardedxrpc.ErrRefused)
	_, err = w.client().Resume(w.ctx, id)
	require.NoError(t, err)
	require.Equal(t, []string{"As sealed."}, w.texts())
}

func TestSealNamesBadInput(t *testing.T) {
	w := newWorld(t)
	parent, thread := w.reader.Post("Hi."), batchctx.Thread("", "one", "two")
	for want, items := range map[string][]batchctx.Item{
		"the batch is empty":           nil,
		"the limit is 200":             slices.Repeat([]batchctx.Item{batchctx.Post("x")}, 201),
		"the zero Item":                {{}},
		"neither the AT-URI":           {batchctx.Reply("at://", "Hi.")},
		"nor a bsky.app post URL":      {batchctx.Repost("https://bsky.app/profile/reader.test")},
		"needs the post":               {batchctx.Reply("", "Hi.")},
		"gone.test does not resolve":   {batchctx.Reply("https://bsky.app/profile/gone.test/post/3kaaaaaaaaaa2", "Hi.")},
		"is not a post":                {batchctx.Reply("at://reader.test/app.bsky.actor.profile/self", "Hi.")},
		"the record is nil":            {batchctx.Record(posts, (*bsky.FeedPost)(nil))},
		"not a JSON object":            {batchctx.Record(posts, "text")},
		"cannot be written as JSON":    {batchctx.Record(posts, func() {})},
		"not atproto data":             {batchctx.Record("com.example.reading", map[string]float64{"celsius": 20.5})},
		`collection "post"`:            {batchctx.Record("post", post("Hi."))},
		`rkey ".."`:                    {batchctx.Put(posts, "..", post("Hi."))},
		"has no subject":               {batchctx.Record(likes, struct{}{})},
		"not a record of this account": {batchctx.Delete(parent.URI)},
		"needs a conversation ID":      {batchctx.Message("", "Hi.")},
		"InvalidConvo":                 {batchctx.Message("nowhere", "Hi.")},
		"not valid UTF-8":              {batchctx.Post("caf\xe9")},
		"over the limit of 2097152":    {batchctx.Post(strings.Repeat("@a.test ", 1<<20))},
		"reason that is not blank":     {batchctx.Reply(parent.URI, "Hi.").AllowBot(" \t")},
		"together and in order":        {thread[1], thread[0]},
		"the same reply":               {batchctx.Reply(parent.URI, "Hi."), batchctx.Reply(parent.URI, "Hi.")},
	} {
		batch, err := w.client().Seal(w.ctx, items...)
		require.Nil(t, batch, want)
		requireOnly(t, err, guardedxrpc.ErrRefused)
		require.ErrorContains(t, err, want)
	}

	_, err := w.client().Send(w.ctx, batchctx.Repost("x"), batchctx.Post("Fine."), batchctx.Delete("y"))
	var refusal *guardedxrpc.RefusedError
	require.ErrorAs(t, err, &refusal)
	require.Len(t, refusal.Violations, 2, "every bad item is reported at once")
	require.Empty(t, w.texts())
}

func TestSealTakesATargetAsPeopleCopyIt(t *testing.T) {
	w := newWorld(t)
	parent := w.reader.Post("Hi.")
	rkey := syntax.ATURI(parent.URI).RecordKey().String()
	for _, target := range []string{
		" " + parent.URI + "\n",
		"at://Reader.Test/app.bsky.feed.post/" + rkey,
		"https://bsky.app/profile/reader.test/post/" + rkey + "?ref=share",
		"HTTPS://BSKY.APP/profile/" + w.reader.DID.String() + "/post/" + rkey + "/",
	} {
		receipt, err := w.client().Send(w.ctx, batchctx.Reply(target, fmt.Sprint("Answer ", len(w.texts()))))
		require.NoError(t, err, target)
		require.Contains(t, string(w.agent.Posts()[len(w.texts())-1].Value), parent.URI)
		require.Equal(t, parent.URI, receipt.Items[0].Target)
	}
}

func TestSealThatCannotLookRecordsNothing(t *testing.T) {
	w := newWorld(t)
	parent := w.reader.Post("Hi.")
	w.pds.InjectFunc(func(mockpds.Request) mockpds.Fault { return mockpds.Fail(502, "UpstreamFailure") })
	batch, err := w.client().Seal(w.ctx, batchctx.Reply(parent.URI, "Hello."))
	require.Nil(t, batch)
	requireOnly(t, err, guardedxrpc.ErrUnavailable)

	batch, err = w.client().Seal(w.ctx, batchctx.Reply(parent.URI, prose(301)))
	requireOnly(t, err, guardedxrpc.ErrRefused)
	require.Equal(t, each(ledgerfile.Refused), w.states(batch.ID()), "no lookup would lift that")
}

func TestSealedThreadIsSentPostByPostUnderTheCallersKeys(t *testing.T) {
	w := newWorld(t)
	client, clock := w.client(), syntax.NewTIDClock(0)
	ctx, id := w.seal(client, batchctx.Thread("", "one", "two", "three")...)
	var root, parent *atproto.RepoStrongRef
	for _, text := range []string{"one", "two"} {
		p := post(text)
		if root != nil {
			p.Reply = &bsky.FeedPost_ReplyRef{Root: root, Parent: parent}
		}
		out, err := atproto.RepoCreateRecord(ctx, client, &atproto.RepoCreateRecord_Input{
			Repo: w.agent.Handle, Collection: posts, Rkey: new(clock.Next().String()), Record: &lexutil.LexiconTypeDecoder{Val: p},
		})
		require.NoError(t, err)
		if parent = (&atproto.RepoStrongRef{Uri: out.Uri, Cid: out.Cid}); root == nil {
			root = parent
		}
	}
	_, err := client.Resume(w.ctx, id)
	require.NoError(t, err)
	last := w.agent.Posts()[slices.Index(w.texts(), "three")]
	for _, part := range []string{root.Uri, root.Cid, parent.Uri, parent.Cid} {
		require.Contains(t, string(last.Value), part)
	}
}

func TestSealedBatchIsCheckedWholeFirstAndThenItemByItem(t *testing.T) {
	w := newWorld(t)
	client, other := w.client(), w.pds.Account("other.test")
	a, b := strong(w.reader.Post("A?")), strong(other.Post("B?"))
	ctx, id := w.seal(client, append(batchctx.Thread(a.Uri, "Yes.", "And more."), batchctx.Reply(b.Uri, "No."), batchctx.Post("News."))...)
	_, err := create(ctx, client, w.agent.DID, post("News."))
	require.NoError(t, err)

	require.NoError(t, w.ledger.MarkBot(w.ctx, w.reader.DID, "found out"))
	_, err = create(ctx, client, w.agent.DID, reply(a, "Yes."))
	requireOnly(t, err, guardedxrpc.ErrRefused)
	receipt, err := client.Resume(w.ctx, id)
	requireOnly(t, err, guardedxrpc.ErrRefused)
	require.Equal(t, each(ledgerfile.Refused, ledgerfile.Refused, ledgerfile.Sent, ledgerfile.Sent), statesOf(receipt))
	require.ElementsMatch(t, []string{"No.", "News."}, w.texts())
}

func TestSealByALaxClientDoesNotBindAStrictOne(t *testing.T) {
	w := newWorld(t)
	_, id := w.seal(w.client(guardedxrpc.WithoutGuard("length spread", "a trial")),
		append([]batchctx.Item{batchctx.Post("Innocent.")}, w.paddedReplies()...)...)
	receipt, err := w.client().Resume(w.ctx, id)
	require.ErrorContains(t, err, "length spread")
	require.Equal(t, 4, receipt.Count(ledgerfile.Refused))

	_, id = w.seal(w.client(), batchctx.Post("Unapproved."))
	receipt, err = w.client(guardedxrpc.RequireApproval()).Resume(w.ctx, id)
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	require.Equal(t, each(ledgerfile.AwaitingApproval), statesOf(receipt))
	require.Empty(t, w.texts())
}

func TestSealedBatchesFromYesterdayExpire(t *testing.T) {
	w := newWorld(t)
	var queued []string
	for n := range 10 {
		_, id := w.seal(w.client(), batchctx.Post(prose(20+n)))
		queued = append(queued, id)
	}
	patient, _ := w.seal(w.client(guardedxrpc.WithExpiry(48*time.Hour)), batchctx.Post("Timeless."))
	w.pass(24 * time.Hour)
	for _, id := range queued {
		receipt, err := w.client().Resume(w.ctx, id)
		requireOnly(t, err, guardedxrpc.ErrRefused)
		require.ErrorContains(t, err, "expired")
		require.Equal(t, each(ledgerfile.Expired), statesOf(receipt))
	}
	_, err := create(patient, w.client(), w.agent.DID, post("Timeless."))
	require.NoError(t, err)
	require.Equal(t, []string{"Timeless."}, w.texts())
}

func TestSealWithAnEndedContextSendsNothing(t *testing.T) {
	w := newWorld(t)
	ctx, cancel := context.WithCancel(w.ctx)
	cancel()
	_, err := w.client().Send(ctx, batchctx.Post("Hi."))
	requireOnly(t, err, guardedxrpc.ErrUnavailable)
	require.ErrorIs(t, err, context.Canceled)
	require.Empty(t, w.pds.Requests())
}
