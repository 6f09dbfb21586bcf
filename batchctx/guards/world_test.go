package guards_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const (
	posts    = "app.bsky.feed.post"
	reposts  = "app.bsky.feed.repost"
	likes    = "app.bsky.feed.like"
	follows  = "app.bsky.graph.follow"
	profiles = "app.bsky.actor.profile"

	createdAt = "2026-01-02T03:00:00Z"
)

var start = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)

// world is an agent with a guarded client, a reader, and a clock that stands
// still until it is told to move.
type world struct {
	*testing.T
	pds           *mockpds.Server
	agent, reader *mockpds.Account
	ledger        *ledgerfile.Ledger
	client        *guardedxrpc.Client

	elapsed atomic.Int64
	convos  map[string]bool
	texts   int
}

func newWorld(t *testing.T, opts ...guardedxrpc.Option) *world {
	return worldOn(t, mockpds.New(t), opts...)
}

// inBubble plays in a world where waiting for the index takes no real time.
func inBubble(t *testing.T, play func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		play(worldOn(t, mockpds.NewServer(mockpds.WithClock(func() time.Time { return start }))))
	})
}

func worldOn(t *testing.T, pds *mockpds.Server, opts ...guardedxrpc.Option) *world {
	w := &world{T: t, pds: pds, ledger: ledgerfile.Memory(), convos: map[string]bool{}}
	w.agent, w.reader = w.pds.Account("agent.test"), w.pds.Account("reader.test")
	w.ledger.SetClock(func() time.Time { return start.Add(time.Duration(w.elapsed.Load())) })
	w.client = w.newClient(opts...)
	return w
}

func (w *world) newClient(opts ...guardedxrpc.Option) *guardedxrpc.Client {
	base := []guardedxrpc.Option{guardedxrpc.WithLedger(w.ledger), guardedxrpc.WithRetries(1, time.Millisecond)}
	return guardedxrpc.New(w.agent.Client(), append(base, opts...)...)
}

// in returns the same world for a subtest. Its clock cannot be moved.
func (w *world) in(t *testing.T) *world {
	return &world{T: t, pds: w.pds, agent: w.agent, reader: w.reader, ledger: w.ledger, client: w.client, convos: w.convos}
}

func (w *world) wait(d time.Duration) { w.elapsed.Add(int64(d)) }

// text returns n graphemes that open and close like no other text.
func (w *world) text(n int) string {
	w.texts++
	end := fmt.Sprint("w", w.texts)
	return end + " " + strings.Repeat("x", n-2*len(end)-2) + " " + end
}

// reply answers a new post by the reader.
func (w *world) reply(text string) batchctx.Item {
	return batchctx.Reply(w.reader.Post("A question.").URI, text)
}

func (w *world) replies(texts ...string) (items []batchctx.Item) {
	for _, text := range texts {
		items = append(items, w.reply(text))
	}
	return items
}

func (w *world) repliesOf(lengths ...int) (items []batchctx.Item) {
	for _, n := range lengths {
		items = append(items, w.reply(w.text(n)))
	}
	return items
}

func (w *world) convo(with ...*mockpds.Account) string {
	id := w.agent.Convo(with...)
	w.convos[id] = true
	return id
}

// stored counts what the PDS holds of the agent's.
func (w *world) stored() (n int) {
	for _, collection := range []string{posts, reposts, likes, follows} {
		n += len(w.agent.Records(collection))
	}
	for id := range w.convos {
		n += len(w.pds.Messages(id))
	}
	return n
}

// sends requires that every item is stored.
func (w *world) sends(items ...batchctx.Item) ledgerfile.Receipt {
	w.Helper()
	before := w.stored()
	r, err := w.client.Send(w.Context(), items...)
	require.NoError(w, err)
	require.Equal(w, before+len(items), w.stored())
	return r
}

// refuses requires that guard, and no other, refuses items once, and that
// nothing is stored.
func (w *world) refuses(guard string, items ...batchctx.Item) batchctx.Violation {
	w.Helper()
	return w.refusal(guard, func() error { _, err := w.client.Send(w.Context(), items...); return err })
}

func (w *world) refusal(guard string, send func() error) batchctx.Violation {
	w.Helper()
	before := w.stored()
	var refused *guardedxrpc.RefusedError
	require.ErrorAs(w, send(), &refused)
	require.Equal(w, before, w.stored(), "a refused write was stored")
	require.Len(w, refused.Violations, 1)
	assert.Equal(w, guard, refused.Violations[0].Guard, refused.Violations[0].Message)
	assert.NotRegexp(w, `did:|at://|grapheme|AllowBot|\bseal|\bbatch\b`, refused.Violations[0].ForOwner().String(), "the owner's wording")
	return refused.Violations[0]
}

// sealed seals items, and returns the function that sends them.
func (w *world) sealed(items ...batchctx.Item) (send func() error) {
	w.Helper()
	batch, err := w.client.Seal(w.Context(), items...)
	require.NoError(w, err)
	return func() error { _, err := w.client.Resume(w.Context(), batch.ID()); return err }
}

// unavailable requires that items are neither refused nor stored.
func (w *world) unavailable(items ...batchctx.Item) {
	w.Helper()
	before := w.stored()
	_, err := w.client.Send(w.Context(), items...)
	require.ErrorIs(w, err, guardedxrpc.ErrUnavailable)
	require.NotErrorIs(w, err, guardedxrpc.ErrRefused)
	require.Equal(w, before, w.stored())
}

// breakReads fails method until the returned function is called.
func (w *world) breakReads(method string) (mend func()) {
	w.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method == method {
			return mockpds.Fail(502, "UpstreamFailure")
		}
		return mockpds.Pass()
	})
	return func() { w.pds.InjectFunc(nil) }
}

// coverage returns what the ledger recorded of guard.
func (w *world) coverage(guard string) ledgerfile.Coverage {
	w.Helper()
	report, err := w.ledger.Report(w.Context(), ledgerfile.ReportOptions{})
	require.NoError(w, err)
	for _, c := range report.Total.Guards {
		if c.Guard == guard {
			return c
		}
	}
	require.FailNow(w, "the guard never ran", guard)
	return ledgerfile.Coverage{}
}

// object is a record, or a part of one, as an agent would write it by hand.
type object = map[string]any

func ref(r mockpds.Record) object { return object{"uri": r.URI, "cid": r.CID} }

func post(text string, fields object) batchctx.Item {
	record := object{"text": text, "createdAt": createdAt}
	for key, value := range fields {
		record[key] = value
	}
	return batchctx.Record(posts, record)
}

func facet(start, end int, kind, key, value string) object {
	return object{"facets": []object{{
		"index":    object{"byteStart": start, "byteEnd": end},
		"features": []object{{"$type": "app.bsky.richtext.facet#" + kind, key: value}},
	}}}
}

// dot returns a small picture, which differs with its width.
func dot(t *testing.T, width int) []byte {
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, image.NewGray(image.Rect(0, 0, width, 1))))
	return file.Bytes()
}

func blob(mimeType string) object {
	return object{"$type": "blob", "mimeType": mimeType, "size": 9, "ref": object{"$link": "bafkreibme22gw2h7y2h7tg2fhqotaqjucnbc24deqo72b6mkl2egezxhvy"}}
}

func video(alt string) object {
	return object{"embed": object{"$type": "app.bsky.embed.video", "video": blob("video/mp4"), "alt": alt}}
}
