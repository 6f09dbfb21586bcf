package guardedxrpc_test

import (
	"bytes"
	"encoding/json"
	"image"
	"image/png"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/api/chat"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// rawPNG returns an uncompressed image of a little over width × height bytes.
func rawPNG(t *testing.T, width, height int) []byte {
	var file bytes.Buffer
	require.NoError(t, (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&file, image.NewGray(image.Rect(0, 0, width, height))))
	return file.Bytes()
}

func TestAPostThatCannotBeMadeIsRefusedBeforeAnyUpload(t *testing.T) {
	w := newWorld(t)
	small, hi := rawPNG(t, 3, 2), batchctx.Post("Hi.")
	pictured, carded := hi.WithImage(small, "Grey"), hi.WithCard("https://example.com", "Title", "")
	for want, item := range map[string]batchctx.Item{
		`image 2 is not a JPEG.*9 bytes`:                      pictured.WithImage([]byte("some text"), ""),
		`image 1 is 20\d{5} bytes and the limit is 2000000`:   hi.WithImage(rawPNG(t, 2000, 1000), ""),
		`thumbnail is 10\d{5} bytes and the limit is 1000000`: carded.WithThumbnail(rawPNG(t, 1000, 1000)),
		`both images and a card`:                              carded.WithImage(small, ""),
		`a thumbnail and no card`:                             hi.WithThumbnail(small),
		`not a web address`:                                   hi.WithCard("javascript:alert(1)", "", ""),
		`not valid UTF-8`:                                     hi.WithImage(small, "\xff"),
		`"de_DE" is not a language`:                           hi.WithLangs("de_DE"),
		`4 langs and the limit is 3`:                          pictured.WithLangs("en", "de", "fr", "ja"),
		`needs the post that it quotes`:                       hi.WithQuote(" "),
		`WithImage is for an item made by Post`:               batchctx.Message("c", "Hi.").WithImage(small, ""),
		`cannot be split`:                                     batchctx.Thread("", "Hi.")[0].Split()[0],
		`own post`:                                            batchctx.Record("app.bsky.feed.postgate", map[string]string{"post": w.reader.Post("Mine.").URI}),
	} {
		_, err := w.client().Send(w.ctx, pictured, item)
		requireOnly(t, err, guardedxrpc.ErrRefused)
		assert.Regexp(t, want, err.Error())
	}
	assert.Zero(t, w.count("com.atproto.repo.uploadBlob"))
	assert.Empty(t, w.texts())
}

func TestAPostIsNotSentWithoutItsImageOrQuote(t *testing.T) {
	w := newWorld(t)
	w.pds.Inject("com.atproto.repo.uploadBlob", times(10, mockpds.Fail(503, "Unavailable"))...)
	_, err := w.client().Send(w.ctx, batchctx.Post("Look.").WithImage(rawPNG(t, 3, 2), "Grey"))
	requireOnly(t, err, guardedxrpc.ErrUnavailable)

	_, err = w.client().Send(w.ctx, batchctx.Post("Look.").WithQuote("at://reader.test/app.bsky.feed.post/3mapbvmrbc22a"))
	require.ErrorContains(t, err, "does not exist or was deleted")
	assert.Zero(t, w.count(applyWrites))
}

// witness is a guard that keeps what it was shown.
type witness struct{ seen *[]batchctx.Write }

func (witness) Name() string { return "witness" }

func (g witness) Check(writes []batchctx.Write, _ batchctx.Facts) batchctx.Result {
	*g.seen = writes
	return batchctx.Result{}
}

func TestGuardsSeeWhatAPostShows(t *testing.T) {
	w := newWorld(t)
	var seen []batchctx.Write
	quoted, file := w.reader.Post("Quote me."), rawPNG(t, 3, 2)
	byHandle := "https://bsky.app/profile/reader.test/post/" + syntax.ATURI(quoted.URI).RecordKey().String()
	results, err := guardedxrpc.Check(w.ctx, w.client(guardedxrpc.WithGuard(witness{&seen})),
		batchctx.Post("").WithQuote(byHandle).WithCard("https://example.com", "Title", "About"),
		batchctx.Post("").WithImage(file, "Grey").WithImage(file, " "))
	require.NoError(t, err)
	assert.Equal(t, batchctx.Ref{URI: syntax.ATURI(quoted.URI), CID: quoted.CID}, seen[0].Quote)
	assert.Equal(t, batchctx.Card{URI: "https://example.com", Title: "Title", Description: "About"}, seen[0].Card)
	assert.Equal(t, "Grey", seen[1].Images[0].Alt)
	var findings []string
	for _, r := range results {
		for _, v := range r.Violations {
			findings = append(findings, v.Message)
		}
	}
	assert.Contains(t, findings, "post 2 has no alt text for image 2; say what it shows")

	require.NoError(t, w.ledger.MarkBot(w.ctx, w.reader.DID, "answers in a second"))
	_, err = w.client().Send(w.ctx, batchctx.Post("Look.").WithQuote(byHandle))
	require.ErrorContains(t, err, "known bot")
}

func TestARequestNeedNotMarkUpACashtag(t *testing.T) {
	w := newWorld(t)
	c, parent := w.client(), w.reader.Post("Which one?")
	reply := batchctx.Reply(parent.URI, "Not $ABC, see example.com")
	ctx, _ := w.seal(c, reply)
	_, err := atproto.RepoCreateRecord(ctx, c, &atproto.RepoCreateRecord_Input{
		Repo: w.agent.DID.String(), Collection: "app.bsky.feed.post",
		Record: &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{
			Text: "Not $ABC, see example.com", CreatedAt: syntax.DatetimeNow().String(),
			Reply: &bsky.FeedPost_ReplyRef{Parent: strong(parent), Root: strong(parent)},
		}},
	})
	require.NoError(t, err)

	_, err = c.Send(w.ctx, reply)
	require.NoError(t, err)
	assert.Len(t, w.texts(), 1, "with the facet it is still the same reply")
}

func TestAWholeMessageCanBeSealed(t *testing.T) {
	w := newWorld(t)
	c, convo, post := w.client(mayRepeat), w.agent.Convo(w.reader), w.reader.Post("Quote me.")
	quoting := &chat.ConvoDefs_MessageInput{Text: "This one.", Embed: &chat.ConvoDefs_MessageInput_Embed{EmbedRecord: &bsky.EmbedRecord{Record: strong(post)}}}
	for _, item := range []batchctx.Item{batchctx.MessageRecord(convo, quoting), batchctx.Message(convo, "This one.").WithQuote(post.URI)} {
		ctx, id := w.seal(c, item)
		_, err := chat.ConvoSendMessage(ctx, viaChat(c), &chat.ConvoSendMessage_Input{ConvoId: convo, Message: quoting})
		require.NoError(t, err)
		assert.Equal(t, each(ledgerfile.Sent), w.states(id))
	}

	answer := `{"replyTo":{"messageId":"` + w.pds.Messages(convo)[0].ID + `"},"text":"Or not."}`
	_, err := c.Send(w.ctx, batchctx.MessageRecord(convo, json.RawMessage(answer)))
	require.NoError(t, err)
	assert.Equal(t, []string{"This one.", "This one.", "Or not."}, w.messageTexts(convo))
	requests := w.pds.Requests()
	assert.Contains(t, string(requests[len(requests)-1].Body), answer)
}

func TestVideoPartsAndChatSettingsPass(t *testing.T) {
	w := newWorld(t)
	for _, nsid := range strings.Fields(`app.bsky.video.startUpload app.bsky.video.uploadPart app.bsky.video.finishUpload
		app.bsky.video.abortUpload chat.bsky.notification.putPreferences chat.bsky.group.updateJoinRequestsRead`) {
		_ = w.client().Do(w.ctx, http.MethodPost, "application/json", nsid, nil, struct{}{}, nil) // The mock does not serve them.
		assert.Equal(t, 1, w.count(nsid), nsid)
	}
}

// Release 0.1 wrote the ledger. It marked up the same texts differently, and the
// last item is a whole record whose key counts the facet of a cashtag.
func TestABatchFromAnOlderReleaseIsSentAsItWasSealed(t *testing.T) {
	frozen, err := os.ReadFile("testdata/waiting-0.1.jsonl")
	require.NoError(t, err)
	var seal struct {
		Batch  string
		Drafts []struct{ Record map[string]any }
	}
	require.NoError(t, json.Unmarshal(frozen, &seal))
	w, path := newWorld(t), filepath.Join(t.TempDir(), "ledger.jsonl")
	require.NoError(t, os.WriteFile(path, frozen, 0o600))
	w.ledger, err = ledgerfile.Open(path)
	require.NoError(t, err)
	defer w.ledger.Close()

	require.NoError(t, w.ledger.Approve(w.ctx, seal.Batch, "owner"))
	_, err = w.client().Resume(w.ctx, seal.Batch)
	require.NoError(t, err)
	require.Len(t, w.agent.Posts(), len(seal.Drafts))
	for i, post := range w.agent.Posts() {
		var stored map[string]any
		require.NoError(t, json.Unmarshal(post.Value, &stored))
		for _, field := range []string{"text", "facets", "embed"} {
			assert.Equal(t, seal.Drafts[i].Record[field], stored[field], field)
		}
	}
}
