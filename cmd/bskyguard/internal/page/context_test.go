package page_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"maps"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/html"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

type object = map[string]any

// record is a post with fields that no method of an item sets.
func record(fields object) batchctx.Item {
	post := object{"createdAt": time.Now().UTC().Format(time.RFC3339)}
	maps.Copy(post, fields)
	return batchctx.Record("app.bsky.feed.post", post)
}

func picture(t testing.TB, width, height int) []byte {
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, image.NewGray(image.Rect(0, 0, width, height))))
	return file.Bytes()
}

// publish posts for someone other than the shop, and returns the post's URI.
func publish(t testing.TB, author *mockpds.Account, item batchctx.Item) string {
	r, err := guardedxrpc.New(author.Client(), guardedxrpc.WithLedger(ledgerfile.Memory())).Send(t.Context(), item)
	require.NoError(t, err)
	return r.Items[0].URI.String()
}

// files returns the type of each image and video in s, as the page serves it.
func (s screen) files() (types []string) {
	for n := range s.root.Descendants() {
		if n.Type == html.ElementNode && (n.Data == "img" || n.Data == "video") {
			types = append(types, s.get(attribute(n, "src")).header.Get("Content-Type"))
		}
	}
	return types
}

func TestThePicturesThatADraftAnswersAreShown(t *testing.T) {
	s := newShop(t)
	parent := publish(t, s.reader, batchctx.Post("").WithImage(picture(t, 4, 4), "A cracked cup"))
	quoted := publish(t, s.reader, batchctx.Post("Look.").WithImage(picture(t, 5, 4), "A receipt"))
	s.draft(batchctx.Reply(parent, "Lovely!").WithQuote(quoted))
	card := s.get("/").card("Lovely!")
	assert.Regexp(t, `Alt A cracked cup.*Lovely!.*Alt A receipt`, card.text)
	assert.Equal(t, []string{"image/png", "image/png"}, card.files())

	s.reader.Delete(s.reader.Posts()[0])
	assert.Equal(t, []string{"image/svg+xml", "image/png"}, card.files(), "one that is gone says so")
	assert.Contains(t, s.get("/").text, "That post is not there")
	assert.Contains(t, s.get("/", "Bskyguard-Seen", "none").text, "That post is not there", "the script's next fetch does not bring it back")
}

func TestADraftsFilesAreShownOrSaidToBeMissing(t *testing.T) {
	s := newShop(t)
	upload := func(uploader util.LexClient, data string) *util.LexBlob {
		uploaded, err := atproto.RepoUploadBlob(t.Context(), uploader, strings.NewReader(data))
		require.NoError(t, err)
		return uploaded.Blob
	}
	draft := func(text, kind string, embed object) {
		embed["$type"] = "app.bsky.embed." + kind
		s.draft(record(object{"text": text, "embed": embed}))
	}
	const mp4 = "\x00\x00\x00\x18ftypmp42\x00\x00\x00\x00mp42isom"
	s.draft(batchctx.Post("A card.").WithCard("https://shop.test/", "Shop", "").WithThumbnail(picture(t, 4, 2)))
	draft("Kept.", "video", object{"video": upload(s.agent, mp4+"kept")})
	draft("Uploaded round the guard.", "video", object{"video": upload(s.account.Client(), mp4), "alt": "Pouring tea"})
	unplayable := upload(s.agent, "\x00\x00\x00\x14ftypqt  ")
	unplayable.MimeType = "video/mp4"
	draft("Unplayable.", "video", object{"video": unplayable})
	unkept := upload(s.account.Client(), string(picture(t, 3, 3)))
	draft("No image.", "images", object{"images": []object{{"image": unkept, "alt": "A pot"}}})
	draft("No thumbnail.", "external", object{"external": object{"uri": "https://shop.test/", "title": "Shop", "description": "", "thumb": unkept}})

	inbox := s.get("/")
	assert.Equal(t, []string{"image/png"}, inbox.card("A card.").files())
	assert.Equal(t, []string{"video/mp4"}, inbox.card("Kept.").files())
	assert.Regexp(t, `a video that cannot be shown here.*Pouring tea`, inbox.card("round the guard").text)
	assert.Contains(t, inbox.card("Unplayable.").text, "a video that cannot be shown here")
	assert.Regexp(t, `an image that cannot be shown here.*A pot`, inbox.card("No image.").text)
	assert.Contains(t, inbox.card("No thumbnail.").text, "a picture that cannot be shown here")
	assert.NotRegexp(t, `bafk|embed\.`, inbox.text, "there are no hashes or raw fields")
}

func TestAConversationIsShownAsItIsNow(t *testing.T) {
	s := newShop(t)
	s.reader.Message(s.account, "One tin, please.")
	s.account.Message(s.reader, "It is packed.")
	convo := s.reader.Message(s.account, "Thanks!").ConvoID
	s.draft(batchctx.Message(convo, "You are welcome."))
	s.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if strings.HasSuffix(r.Method, "getProfile") {
			return mockpds.Fail(502, "UpstreamFailure")
		}
		return mockpds.Pass()
	})
	before := s.get("/")
	s.pds.InjectFunc(nil)
	assert.Contains(t, before.text, "@reader.test One tin", "a conversation names its own members")
	assert.Regexp(t, `One tin.*It is packed.*Thanks!.*You are welcome`, before.text)
	assert.NotContains(t, before.text, "newer than this draft")

	time.Sleep(2 * time.Millisecond) // A message's time is in milliseconds.
	s.reader.Message(s.account, "WAIT, cancel that order!")
	assert.Regexp(t, `Thanks!.*WAIT, cancel that order!.*A message is newer than this draft`, s.get("/").text)
	held := before.press("Approve")
	assert.Contains(t, held.text, "A new message has come, so nothing was done")
	require.Len(t, s.pds.Messages(convo), 4)
	held.press("Approve")
	require.Eventually(t, func() bool { return len(s.pds.Messages(convo)) == 5 }, patience, checkEvery)
}

// A nosy guard is a user's, and has no wording for the owner.
type nosy struct{ message string }

func (nosy) Name() string { return "nosy" }

func (g nosy) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	r.Refuse(g.message, writes...)
	return r
}

func TestAFindingWithNoWordingForTheOwnerGetsHandlesAndLinks(t *testing.T) {
	s := newShop(t)
	post := s.reader.Post("Hello.")
	_, err := s.client(guardedxrpc.WithGuard(nosy{fmt.Sprintf("%s wrote %s; leave <b>them</b> be", s.reader.DID, post.URI)})).Send(t.Context(), batchctx.Post("Hi."))
	require.ErrorIs(t, err, guardedxrpc.ErrRefused)
	row := s.get("/history").card("Hi.")
	assert.Contains(t, row.text, "Nosy: @reader.test wrote a post; leave <b>them</b> be")
	assert.Regexp(t, regexp.QuoteMeta("https://bsky.app/profile/reader.test/post/"), attribute(row.find("a", "a post"), "href"))
}

// Today such a draft is refused, but a ledger may hold one from an earlier release.
func TestAHugeDraftFloodsNoScreenOrListing(t *testing.T) {
	s := prepareShop(t)
	earlier := ledgerfile.Memory()
	r, err := guardedxrpc.New(s.account.Client(), guardedxrpc.WithLedger(earlier), guardedxrpc.RequireApproval()).
		Send(t.Context(), record(object{"text": "Hello.", "extra": "VALUE"}))
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	huge, err := json.Marshal(object{strings.Repeat("k", 4000): make([]int, 50_000)})
	require.NoError(t, err)
	ledgertest.Import(t, s.ledger, strings.ReplaceAll(strings.Join(ledgertest.Rows(t, earlier), "\n"), `"VALUE"`, string(huge)))

	s.start()
	assert.Contains(t, s.get("/").text, "It holds more than can be shown")
	for _, path := range []string{"/", "/history", "/batch/" + r.Batch, "/batch/" + r.Batch + "/edit/0"} {
		assert.Less(t, len(s.get(path).html), 100<<10, path)
	}
	listing := s.machine.run(0, "", "pending")
	assert.Contains(t, listing, "it holds more than can be shown")
	assert.Less(t, len(listing), 64<<10)
}
