package guards_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const knownBot = "known bot"

func TestEveryWayToReachABot(t *testing.T) {
	quote := func(w *world) object {
		return object{"$type": "app.bsky.embed.record", "record": ref(w.reader.Post("Hi."))}
	}
	ways := map[string]func(*world) batchctx.Item{
		"reply": func(w *world) batchctx.Item { return w.reply("Hello.") },
		"reply by handle": func(w *world) batchctx.Item {
			return batchctx.Reply(strings.Replace(w.reader.Post("Hi.").URI, w.reader.DID.String(), "Reader.Test", 1), "Hello.")
		},
		"quote": func(w *world) batchctx.Item { return post("Look.", object{"embed": quote(w)}) },
		"quote with media": func(w *world) batchctx.Item {
			card := object{"$type": "app.bsky.embed.external", "external": object{"uri": "https://a.test", "title": "A", "description": ""}}
			return post("Look.", object{"embed": object{"$type": "app.bsky.embed.recordWithMedia", "record": quote(w), "media": card}})
		},
		"mention in a text": func(*world) batchctx.Item { return batchctx.Post("Ask @reader.test.") },
		"mention in a facet": func(w *world) batchctx.Item {
			return post("Ask them.", facet(4, 8, "mention", "did", w.reader.DID.String()))
		},
		"like": func(w *world) batchctx.Item {
			return batchctx.Record(likes, object{"subject": ref(w.reader.Post("Hi.")), "createdAt": createdAt})
		},
		"follow": func(w *world) batchctx.Item {
			return batchctx.Record(follows, object{"subject": w.reader.DID, "createdAt": createdAt})
		},
		"repost":  func(w *world) batchctx.Item { return batchctx.Repost(w.replyToAgent("Hi.").URI) },
		"message": func(w *world) batchctx.Item { return batchctx.Message(w.convo(w.reader), "Hello.") },
		"group message": func(w *world) batchctx.Item {
			var members []*mockpds.Account
			for n := range 5 {
				members = append(members, w.pds.Account(fmt.Sprintf("member%d.test", n)))
			}
			return batchctx.Message(w.convo(append(members, w.reader)...), "Hello, all.")
		},
	}
	for name, item := range ways {
		t.Run(name+" to a person", func(t *testing.T) {
			w := newWorld(t)
			w.sends(item(w))
			assert.Equal(t, 1, w.coverage(knownBot).Measured)
		})
		t.Run(name+" with a verdict", func(t *testing.T) {
			w := newWorld(t)
			require.NoError(t, w.ledger.MarkBot(t.Context(), w.reader.DID, "answers within a second"))
			assert.Contains(t, w.refuses(knownBot, item(w)).Message, w.reader.DID.String())
			w.sends(item(w).AllowBot("the owner asked"))
		})
		t.Run(name+" with a self-label", func(t *testing.T) {
			w := newWorld(t)
			w.reader.LabelBot()
			assert.Contains(t, w.refuses(knownBot, item(w)).Message, "labels itself a bot")
		})
	}
}

func TestTheRefusalCountsVerdicts(t *testing.T) {
	w := newWorld(t)
	for n := range 16 {
		require.NoError(t, w.ledger.MarkBot(t.Context(), w.reader.DID, fmt.Sprint("sighting ", n+1)))
	}
	v := w.refuses(knownBot, batchctx.Post("Innocent."), w.reply("Hello."))
	assert.Contains(t, v.Message, `has 16 bot verdicts in the ledger (latest: "sighting 16")`)
	assert.Equal(t, []int{1}, v.Items)
}

func TestAVerdictAfterTheSealStopsTheWholeBatch(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger.jsonl")
	open := func() *ledgerfile.Ledger {
		l, err := ledgerfile.Open(path)
		require.NoError(t, err)
		t.Cleanup(func() { l.Close() })
		return l
	}
	w := newWorld(t)
	w.ledger = open()
	w.client = w.newClient()
	send := w.sealed(batchctx.Post("Innocent."), batchctx.Message(w.convo(w.reader), "Hello."))
	require.NoError(t, open().MarkBot(t.Context(), w.reader.DID, "found out later"))
	assert.Contains(t, w.refusal(knownBot, send).Message, "found out later")
}

func TestTheLatestVerdictStandsAndOutranksALabel(t *testing.T) {
	w := newWorld(t)
	w.reader.LabelBot()
	require.NoError(t, w.ledger.MarkBot(t.Context(), w.reader.DID, "first"))
	require.NoError(t, w.ledger.ClearBot(t.Context(), w.reader.DID, "a partner's bot"))
	w.sends(w.reply("Hello."))
	require.NoError(t, w.ledger.MarkBot(t.Context(), w.reader.DID, "again"))
	assert.Contains(t, w.refuses(knownBot, w.reply("Hello again.")).Message, `1 bot verdict in the ledger (latest: "again")`)
}

func TestAllowBot(t *testing.T) {
	w := newWorld(t)
	w.reader.LabelBot()
	allowed := w.reply("Hello.").AllowBot("testing a partner's bot")

	_, err := w.client.Send(t.Context(), w.reply("Hello.").AllowBot(" \t"))
	require.ErrorContains(t, err, "blank")
	assert.Zero(t, w.stored())

	assert.Equal(t, []int{1}, w.refuses(knownBot, allowed, w.reply("Not excused.")).Items)
	assert.Equal(t, "testing a partner's bot", w.sends(allowed).Items[0].AllowBot)
	assert.Equal(t, 2, w.coverage(knownBot).Abstained, "an excused item is not one that passed")
}

func TestABotMayTalkToItself(t *testing.T) {
	w := newWorld(t)
	w.agent.LabelBot()
	require.NoError(t, w.ledger.MarkBot(t.Context(), w.agent.DID, "it is one"))
	w.sends(batchctx.Reply(w.agent.Post("Part one.").URI, "Part two, by @agent.test."), batchctx.Message(w.convo(w.reader), "Hello."))
}

func TestNobodyIsReachedUnchecked(t *testing.T) {
	w := newWorld(t)
	w.breakReads("com.atproto.repo.getRecord")
	w.unavailable(batchctx.Record(follows, object{"subject": w.reader.DID, "createdAt": createdAt}))
	w.breakReads("chat.bsky.convo.getConvo")
	w.unavailable(batchctx.Message(w.convo(w.reader), "Hello."))

	w.client = w.newClient(guardedxrpc.WithoutGuard("loop", "so that only the known-bot guard needs the members"))
	w.unavailable(batchctx.Message(w.convo(w.reader), "Hello."))
}
