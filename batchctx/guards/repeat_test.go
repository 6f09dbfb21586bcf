package guards_test

import (
	"bytes"
	"image"
	"image/png"
	"path"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const headline = "Tea is served in the garden from four."

func TestRepeatRefusesAJobsSecondRun(t *testing.T) {
	for name, job := range map[string][]batchctx.Item{
		"a post":          {batchctx.Post(headline)},
		"a short post":    {batchctx.Post("Tea.")},
		"two short posts": {batchctx.Post("Tea."), batchctx.Post("Cake.")},
		"a thread":        batchctx.Thread("", "Tea.", "And cake."),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.sends(job...)
			w.wait(19 * time.Hour)
			assert.Equal(t, start.Add(20*time.Hour), w.refuses("repeat", job...).Clears)
			w.wait(4 * time.Hour) // A daily job that runs an hour early.
			w.sends(job...)
		})
	}
}

func TestRepeatComparesWhatAReaderSees(t *testing.T) {
	w := newWorld(t)
	w.refuses("repeat", batchctx.Post("Twice."), batchctx.Post("Twice."))
	first := w.sends(batchctx.Post(headline), batchctx.Post("Something else.")).Items[0]
	w.refuses("repeat", batchctx.Post(" tea  is SERVED in the garden from four."))
	_, err := w.client.Check(t.Context(), batchctx.Put(posts, first.URI.RecordKey().String(), object{"text": headline, "createdAt": createdAt}))
	require.NoError(t, err)

	loaf := func(width int) batchctx.Item {
		var file bytes.Buffer
		require.NoError(t, png.Encode(&file, image.NewGray(image.Rect(0, 0, width, 1))))
		return batchctx.Post("Today's loaf").WithImage(file.Bytes(), "A loaf")
	}
	w.sends(loaf(1))
	w.sends(loaf(2))
	w.refuses("repeat", loaf(2))
}

func TestAShortPostRepeatsOnlyTheLatest(t *testing.T) {
	w := newWorld(t)
	w.sends(batchctx.Post("We are open."))
	w.sends(w.reply("A reply is no later post."))
	w.refuses("repeat", batchctx.Post("We are open."))
	w.sends(batchctx.Post("We are closed."))
	w.sends(batchctx.Post("We are open."))
	w.sends(batchctx.Post("Back in five."), batchctx.Post("We are open."))
}

func TestAPostThatWasDeletedIsNoRepeat(t *testing.T) {
	w := newWorld(t)
	_, err := w.client.Send(t.Context(), batchctx.Delete(w.sends(batchctx.Post(headline)).Items[0].URI.String()))
	require.NoError(t, err)
	for range 3 {
		rkey := w.sends(batchctx.Post(headline)).Items[0].URI.RecordKey().String()
		_, err := atproto.RepoDeleteRecord(t.Context(), w.agent.Client(), &atproto.RepoDeleteRecord_Input{Repo: w.agent.DID.String(), Collection: posts, Rkey: rkey})
		require.NoError(t, err)
	}
	defer w.breakReads("com.atproto.repo.getRecord")()
	w.unavailable(batchctx.Post(headline))
}

func TestAnAnswerRepeatsOnlyInTheSamePlace(t *testing.T) {
	const hours = "We are open from nine to five, Monday to Saturday."
	w := newWorld(t)
	parent, convo := w.reader.Post("When are you open?").URI, w.convo(w.reader)
	w.sends(batchctx.Reply(parent, hours), batchctx.Message(convo, hours))
	w.sends(w.reply(hours), batchctx.Message(w.convo(w.pds.Account("other.test")), hours))
	w.refuses("repeat", batchctx.Reply(parent, "WE ARE OPEN from nine to five, Monday to Saturday."))
	w.refuses("repeat", batchctx.Message(convo, hours))
	w.reader.Message(w.agent, "Sorry, when?")
	w.sends(batchctx.Message(convo, hours))
}

func TestRepeatCountsADraftWhileItWaits(t *testing.T) {
	w := newWorld(t, guardedxrpc.RequireApproval())
	waiting := w.drafts(batchctx.Post(headline))
	assert.Contains(t, w.refuses("repeat", batchctx.Post("And more."), batchctx.Post(headline)).Message, "waiting in batch "+waiting)
	require.NoError(t, w.ledger.Reject(t.Context(), waiting, "owner", "not yet"))
	again := w.drafts(batchctx.Post(headline))
	w.approve(again)
	w.resumes(again)
}

func TestAShortPostWithAnEmbedRepeatsAnyInTheWindow(t *testing.T) {
	w := newWorld(t)
	story := func(name string) batchctx.Item {
		return batchctx.Post("New:").WithCard("https://news.test/"+name, name, "")
	}
	w.sends(story("rye"))
	w.sends(story("spelt"))
	w.refuses("repeat", story("rye"))
}

func TestOnePostCanBeScheduledForSeveralDays(t *testing.T) {
	for _, text := range []string{"Good morning!", headline} {
		w := newWorld(t)
		after := func(hours time.Duration) batchctx.Item {
			return batchctx.Post(text).SendAt(start.Add(hours * time.Hour))
		}
		schedule := func(items ...batchctx.Item) {
			_, err := w.client.Send(t.Context(), items...)
			require.ErrorIs(t, err, guardedxrpc.ErrScheduled)
		}
		schedule(after(48), after(72))
		w.refuses("repeat", after(73))
		w.refuses("repeat", after(100), after(101))
		schedule(batchctx.Post(text), after(24))
		schedule(after(96))
		for day := range 4 {
			w.wait(24 * time.Hour)
			_, err := w.client.ResumeAll(t.Context())
			require.NoError(t, err)
			require.Len(t, w.agent.Posts(), day+2)
		}
	}
	newWorld(t).refuses("repeat", batchctx.Post(headline).SendAt(start.Add(time.Hour)),
		batchctx.Post(headline).SendAt(start.Add(48*time.Hour)), batchctx.Post(headline).SendAt(start.Add(2*time.Hour)))
}

func TestAScheduledPostThatIsLateDoesNotGoBesideTheNextDays(t *testing.T) {
	for _, text := range []string{"Good morning!", headline} {
		w := newWorld(t)
		after := func(hours time.Duration) batchctx.Item {
			return batchctx.Post(text).SendAt(start.Add(hours * time.Hour))
		}
		r, err := w.client.Send(t.Context(), batchctx.Post("Rye is back.").SendAt(start.Add(time.Hour)), after(2), after(26))
		require.ErrorIs(t, err, guardedxrpc.ErrScheduled)
		require.NoError(t, w.ledger.Pause(t.Context(), "owner", "away"))
		w.wait(27 * time.Hour)
		require.NoError(t, w.ledger.Unpause(t.Context(), "owner"))

		r, err = w.client.Resume(t.Context(), r.Batch)
		require.ErrorIs(t, err, guardedxrpc.ErrRefused)
		assert.Equal(t, ledgerfile.Refused, r.Items[2].State)
		assert.Len(t, w.agent.Posts(), 2)
	}
}

func TestAPostThatIsDeletedAndMadeAgainIsThereOnce(t *testing.T) {
	for _, isReply := range []bool{false, true} {
		w := newWorld(t, guardedxrpc.AutoSeal())
		record := &bsky.FeedPost{Text: headline, CreatedAt: createdAt}
		if isReply {
			parent := w.reader.Post("When?")
			ref := &atproto.RepoStrongRef{Uri: parent.URI, Cid: parent.CID}
			record.Reply = &bsky.FeedPost_ReplyRef{Root: ref, Parent: ref}
		}
		first := w.sends(batchctx.Record(posts, record)).Items[0].URI.String()
		record.Langs = []string{"en"}

		// A batch's delete leaves after its posts, and might then fail.
		_, err := w.client.Send(t.Context(), batchctx.Delete(first), batchctx.Record(posts, record))
		require.ErrorIs(t, err, guardedxrpc.ErrRefused)
		require.Len(t, w.agent.Posts(), 1)
		require.Equal(t, first, w.agent.Posts()[0].URI)

		_, err = atproto.RepoApplyWrites(t.Context(), w.client, &atproto.RepoApplyWrites_Input{Repo: w.agent.DID.String(), Writes: []*atproto.RepoApplyWrites_Input_Writes_Elem{
			{RepoApplyWrites_Delete: &atproto.RepoApplyWrites_Delete{Collection: posts, Rkey: path.Base(first)}},
			{RepoApplyWrites_Create: &atproto.RepoApplyWrites_Create{Collection: posts, Value: &lexutil.LexiconTypeDecoder{Val: record}}},
		}})
		require.NoError(t, err)
		require.Len(t, w.agent.Posts(), 1)
		assert.NotEqual(t, first, w.agent.Posts()[0].URI)
	}
}

func TestAThreadWithAShortFirstPostRepeatsIfItGoesOnTheSame(t *testing.T) {
	w := newWorld(t)
	w.sends(batchctx.Thread("", "Today's bread:", "Rye.")...)
	w.sends(batchctx.Post("Something else."))
	w.refuses("repeat", batchctx.Thread("", "Today's bread:", "Rye.")...)
	w.sends(batchctx.Thread("", "Today's bread:", "Spelt.")...)
}
