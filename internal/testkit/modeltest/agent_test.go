package modeltest_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"pgregory.net/rapid"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	posts = "app.bsky.feed.post"
	likes = "app.bsky.feed.like"
)

// A deed is one thing that the agent wants done.
type deed struct {
	kind      batchctx.Kind          // post, reply, like or message
	names     []string               // its text, a thread's texts, or the URI that it likes
	target    *atproto.RepoStrongRef // of a reply or a like
	sameBytes bool                   // a like has the same createdAt whenever it is asked for
}

// A job is deeds that were asked for together.
type job struct {
	deeds []deed
	batch *batchctx.Batch // if it was sealed by hand
}

func (m *model) newText() string {
	m.serial++
	return fmt.Sprintf("a%d z%[1]d", m.serial)
}

// newDeed draws a deed of one of the kinds, or of any kind if none is given.
func (m *model) newDeed(kinds ...batchctx.Kind) deed {
	if kinds == nil {
		kinds = []batchctx.Kind{batchctx.KindPost, batchctx.KindReply, batchctx.KindMessage, batchctx.KindLike}
	}
	d := deed{kind: rapid.SampledFrom(kinds).Draw(m.t, "kind")}
	length := 1
	if d.kind == batchctx.KindPost || d.kind == batchctx.KindReply {
		length = rapid.SampledFrom([]int{1, 1, 2, 3}).Draw(m.t, "thread")
	}
	for range length {
		d.names = append(d.names, m.newText())
	}
	if d.kind == batchctx.KindReply || d.kind == batchctx.KindLike {
		r := m.reader.Post("about " + d.names[0])
		d.target = &atproto.RepoStrongRef{Uri: r.URI, Cid: r.CID}
	}
	if d.kind == batchctx.KindLike {
		d.names, d.sameBytes = []string{d.target.Uri}, !rapid.Bool().Draw(m.t, "new createdAt each time")
	}
	if d.kind == batchctx.KindMessage && rapid.Bool().Draw(m.t, "the owner has just typed the same") {
		m.byHand[m.agent.Message(m.reader, d.names[0]).ID] = true
		time.Sleep(time.Second)
	}
	return d
}

// like can make the same bytes twice. That is a hazard, since the PDS keeps
// neither of two identical likes that arrive out of order.
func (m *model) like(d deed) *bsky.FeedLike {
	m.serial++
	at := time.Unix(int64(m.serial), 0)
	if d.sameBytes {
		at = time.Unix(0, 0)
	}
	return &bsky.FeedLike{Subject: d.target, CreatedAt: at.UTC().Format(time.RFC3339)}
}

func (m *model) items(deeds []deed) (items []batchctx.Item, names []string) {
	for _, d := range deeds {
		switch names = append(names, d.names...); d.kind {
		case batchctx.KindPost:
			items = append(items, batchctx.Thread("", d.names...)...)
		case batchctx.KindReply:
			items = append(items, batchctx.Thread(d.target.Uri, d.names...)...)
		case batchctx.KindLike:
			items = append(items, batchctx.Record(likes, m.like(d)))
		default:
			items = append(items, batchctx.Message(m.convo, d.names[0]))
		}
	}
	return items, names
}

func (m *model) ask(client int) {
	var deeds []deed
	for range rapid.IntRange(1, 3).Draw(m.t, "deeds") {
		deeds = append(deeds, m.newDeed())
	}
	m.start(client, deeds)
}

// askAgain asks from scratch for earlier deeds, or for some of them and more.
func (m *model) askAgain(client int) {
	if len(m.jobs) == 0 {
		m.ask(client)
		return
	}
	deeds := slices.Clone(recent(m.t, m.jobs).deeds)
	switch rapid.IntRange(0, 4).Draw(m.t, "change") {
	case 2:
		slices.Reverse(deeds)
	case 3:
		deeds = deeds[:1]
	case 4:
		deeds = append(deeds, m.newDeed())
	}
	m.start(client, deeds)
}

func (m *model) start(client int, deeds []deed) {
	items, names := m.items(deeds)
	n := len(m.jobs)
	m.jobs = append(m.jobs, job{deeds: deeds})
	switch rapid.SampledFrom([]string{"Send", "AutoSeal", "Seal"}).Draw(m.t, "way") {
	case "Send":
		m.deliver(client, "", names, func(ctx context.Context, c lexutil.LexClient) (ledgerfile.Receipt, error) {
			return guardedxrpc.Send(ctx, c, items...)
		})
	case "AutoSeal":
		m.byIndigo(client, m.jobs[n])
	case "Seal":
		var err error
		m.call(client, "", nil, func(ctx context.Context) {
			m.jobs[n].batch, err = guardedxrpc.Seal(ctx, m.clients[client].repo, items...)
		})
		if m.t.Logf("Seal %q: %v", names, err); m.jobs[n].batch != nil { // Even if it was refused.
			m.byIndigo(client, m.jobs[n])
		}
	}
}

// repeat makes an earlier job's indigo calls again, under its batch if it has one.
func (m *model) repeat(client int) {
	if len(m.jobs) > 0 {
		m.byIndigo(client, recent(m.t, m.jobs))
	}
}

func (m *model) resume(client int) {
	if items := m.ledger(); len(items) > 0 {
		m.resumeBatch(client, recent(m.t, items).batch)
	}
}

func (m *model) resumeBatch(client int, batch string) {
	var names []string
	for _, it := range m.ledger() {
		if it.batch == batch {
			names = append(names, it.name)
		}
	}
	m.deliver(client, batch, names, func(ctx context.Context, c lexutil.LexClient) (ledgerfile.Receipt, error) {
		return guardedxrpc.Resume(ctx, c, batch)
	})
}

// recent draws an element, most often one of the last.
func recent[E any](t *rapid.T, all []E) E {
	return all[len(all)-1-rapid.IntRange(0, len(all)-1).Draw(t, "back")]
}
