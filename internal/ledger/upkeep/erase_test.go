package upkeep_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// In these tests every text for Alice has the word "zebra" in it.

func TestErasingLeavesNoWordOfTheTextsAndEveryState(t *testing.T) {
	eachStore(t, func(t *testing.T, s *shop) {
		ctx, question := t.Context(), s.alice.Post("Where is it?").URI
		const message = "Your zebra arrives on Monday"
		archived := s.send(batchctx.Message(s.agent.Convo(s.alice), "An old zebra"))
		s.wait(10 * day)
		archive := s.compact().Archive

		// Only the archive says whose conversation this draft is for.
		require.NoError(t, s.ledger.Reject(ctx, s.draft(batchctx.Message(s.agent.Convo(s.alice), message)), "owner", "do not name the zebra"))
		mixed := s.send(
			batchctx.Reply(question, "zebra one").WithLabel("model", "small").WithLabel("summary", "on the zebra"),
			batchctx.Reply(s.bob.Post("And mine?").URI, "A word for Bob"),
			batchctx.Post("Ask @alice.test about zebras"),
			batchctx.Post("Look, a zebra").WithQuote(question),
			batchctx.Post("A word for all").WithLabel("after", message),
		)
		s.wait(2 * time.Hour)
		s.send(batchctx.Thread(s.alice.Post("Tell me more").URI, "The zebra is well.", "That zebra eats hay.")...)
		_, err := s.ledger.LintMessage(ctx, mixed.Batch, "I told her of the zebra.")
		require.NoError(t, err)
		_, err = s.client().Send(ctx, batchctx.Reply(question, "Dear zebra fan, one"), batchctx.Reply(s.alice.Post("2").URI, "Dear zebra fan, two"),
			batchctx.Reply(s.alice.Post("3").URI, "Dear zebra fan, three"))
		require.ErrorContains(t, err, "dear zebra")
		require.NoError(t, s.ledger.OptOut(ctx, s.alice.DID, "she did not like: "+message))
		before := receipts(t, s.ledger)

		e := s.eraseAlice()
		assert.Equal(t, 9, e.Texts)
		assert.Zero(t, e.Rejected)
		assert.NotContains(t, s.everything(), "zebra")
		for _, kept := range []string{"A word for Bob", "A word for all", `"model":"small"`} {
			assert.Contains(t, s.everything(), kept)
		}
		for id, after := range receipts(t, s.ledger) {
			for i, it := range after.Items {
				was := before[id].Items[i]
				assert.Equal(t, []any{was.State, was.Kind, was.URI}, []any{it.State, it.Kind, it.URI})
			}
		}
		assert.Zero(t, s.eraseAlice().Texts)
		_, err = s.client().Send(ctx, batchctx.Reply(question, "Hello?"))
		assert.ErrorContains(t, err, "left alone")
		r, err := s.open(archive).Receipt(ctx, archived.Batch)
		require.NoError(t, err)
		assert.Equal(t, ledgerfile.Sent, r.Items[0].State)
		assert.Empty(t, r.Items[0].Text)
	})
}

func TestAnErasedDraftIsNeverSent(t *testing.T) {
	eachStore(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		reply := func(text string) batchctx.Item { return batchctx.Reply(s.alice.Post("Well?").URI, text) }
		expired := s.draft(reply("zebra, expired"))
		require.NoError(t, s.ledger.Approve(ctx, expired, "owner"))
		s.wait(10 * day)
		waiting, approved, unclear := s.draft(reply("A waiting zebra")), s.draft(reply("Some zebra approved")), reply("Unknown is the zebra here")
		require.NoError(t, s.ledger.Approve(ctx, approved, "owner"))
		unknown := s.lose(unclear)

		var late string
		e := s.eraseAlice(func() { late = s.draft(reply("Late zebra, sorry")) })
		assert.Equal(t, 5, e.Rejected)
		assert.NotContains(t, s.everything(), "zebra")
		assert.Equal(t, []ledgerfile.State{ledgerfile.Unknown}, ledgertest.States(t, s.ledger, unknown))
		for _, id := range []string{expired, waiting, approved, unknown, late} {
			assert.Error(t, s.ledger.Approve(ctx, id, "owner"))
			_, err := s.client().Resume(ctx, id)
			assert.Error(t, err)
		}
		assert.Empty(t, s.agent.Posts())
	})
}

func TestErasingFindsAConversationThatIsFirstUsedMeanwhile(t *testing.T) {
	s := newShop(t, ledgertest.File(t))
	s.send(batchctx.Reply(s.alice.Post("Well?").URI, "One zebra"))
	s.draft(batchctx.Message(s.agent.Convo(s.alice), "Two zebras"))
	e := s.eraseAlice(func() { s.send(batchctx.Message(s.agent.Convo(s.alice), "A third zebra came")) })
	assert.Equal(t, 3, e.Texts)
	assert.NotContains(t, s.everything(), "zebra")
}

func TestErasingLeavesNoHashOfAText(t *testing.T) {
	eachStore(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		reply := s.send(batchctx.Reply(s.alice.Post("Well?").URI, "A zebra")).Items[0]
		waiting := s.draft(batchctx.Reply(s.alice.Post("And?").URI, "One more zebra"))
		hashes := []string{reply.CID}
		require.NoError(t, s.command().Entries(ctx, func(e *ledger.Entry) error {
			for _, d := range e.Drafts {
				hashes = append(hashes, d.Key, d.ContentKey(e.Account))
			}
			return nil
		}))
		quote := s.send(batchctx.Post("As I said").WithQuote(reply.URI.String())).Batch
		for _, hash := range hashes {
			require.Contains(t, s.everything(), hash)
		}

		s.eraseAlice()
		for _, hash := range hashes {
			assert.False(t, strings.Contains(s.everything(), hash), hash)
		}
		assert.Equal(t, []ledgerfile.State{ledgerfile.Rejected}, ledgertest.States(t, s.ledger, waiting))
		assert.Equal(t, []ledgerfile.State{ledgerfile.Sent}, ledgertest.States(t, s.ledger, quote))
	})
}

func TestErasingReachesWhatRepairSaved(t *testing.T) {
	s := newShop(t, ledgertest.File(t))
	s.send(batchctx.Reply(s.alice.Post("Well?").URI, "One zebra"))
	s.send(batchctx.Message(s.agent.Convo(s.bob), "A word for Bob"))
	require.NoError(t, s.ledger.Close())
	ledgertest.Damage(t, s.location, `"drafts"`, `"drifts"`)
	_, err := ledgerfile.Repair(t.Context(), s.location)
	require.NoError(t, err)
	s.ledger = s.open(s.location)

	assert.Equal(t, 1, s.eraseAlice().Damaged)
	assert.NotContains(t, s.everything(), "zebra")
	assert.Equal(t, 2, strings.Count(strings.Join(ledgertest.Rows(t, s.ledger), ""), "A word for Bob"))
}

func TestAnErasedPostCanStillBeSettledAndUndone(t *testing.T) {
	s, ctx := newShop(t, ledgertest.File(t)), t.Context()
	absent := s.lose(batchctx.Reply(s.alice.Post("And?").URI, "This zebra never arrived"))
	sent := s.send(batchctx.Reply(s.alice.Post("Well?").URI, "A zebra")).Batch
	s.eraseAlice()
	s.wait(time.Minute)

	_, _ = guardedxrpc.Settle(ctx, s.client())
	assert.Equal(t, []ledgerfile.State{ledgerfile.Unknown}, ledgertest.States(t, s.ledger, absent))
	_, err := guardedxrpc.Undo(ctx, s.client(), ledgerfile.UndoScope{Batch: sent}, "owner", nil)
	require.NoError(t, err)
	assert.Empty(t, s.agent.Posts())
}

func TestErasingReachesWhatHeldADraft(t *testing.T) {
	s := newShop(t, ledgertest.File(t))
	rules := filepath.Join(t.TempDir(), "policy.toml")
	require.NoError(t, os.WriteFile(rules, []byte("[[rule]]\nname = 'animals'\npattern = 'z.bra'\nthen = 'ask'\n"), 0o600))
	c := s.client(guardedxrpc.WithPolicyFile(rules))
	_, err := c.Send(t.Context(), batchctx.Reply(s.alice.Post("Well?").URI, "A zebra").Ask("may I name the zebra?"))
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	_, err = c.Send(t.Context(), batchctx.Reply(s.alice.Post("When?").URI, "Tomorrow, a zebra").SendAt(s.now().Add(day)))
	require.Error(t, err)

	assert.Equal(t, 2, s.eraseAlice().Rejected)
	assert.False(t, strings.Contains(s.everything(), "zebra"))
}

func TestErasingReachesWhatJoinedADraftAndWhatAnArchiveLeft(t *testing.T) {
	eachStore(t, func(t *testing.T, s *shop) {
		ctx := t.Context()
		given := func(batch string) (cid string) {
			b, err := s.command().Batch(ctx, batch)
			require.NoError(t, err)
			cid, err = b.Items[0].CID()
			require.NoError(t, err)
			return cid
		}
		old := s.draft(batchctx.Reply(s.alice.Post("Well?").URI, "An old zebra"))
		cid := given(old)
		require.NoError(t, s.ledger.Approve(ctx, old, "owner"))
		_, err := s.client().Resume(ctx, old)
		require.NoError(t, err)
		s.wait(10 * day)
		s.compact()
		require.Contains(t, s.everything(), cid)

		first := s.draft(batchctx.Reply(s.alice.Post("And?").URI, "One moment"))
		r, err := s.ledger.Receipt(ctx, first)
		require.NoError(t, err)
		require.Equal(t, first, s.draft(batchctx.Reply(r.Items[0].FutureURI.String(), "The zebra is here").Ask("is it a zebra?")))
		require.NoError(t, s.ledger.RecordSkip(ctx, ledgerfile.Skip{Account: s.agent.DID, Target: s.alice.Post("So?").URI, Reason: "her zebra is ill", Ask: true}))

		assert.Equal(t, 2, s.eraseAlice().Rejected)
		assert.False(t, strings.Contains(s.everything(), "zebra"))
		assert.False(t, strings.Contains(s.everything(), cid))
	})
}

// PostgreSQL keeps a deleted row in its table's file until the table is written afresh.
func TestErasingRewritesEveryTableOfADatabase(t *testing.T) {
	s := newShop(t, ledgertest.Postgres(t))
	s.send(batchctx.Reply(s.alice.Post("Well?").URI, "A zebra"))
	conn, err := pgx.Connect(t.Context(), s.location)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	files := func() []int64 {
		rows, _ := conn.Query(t.Context(), `SELECT relfilenode::bigint FROM pg_class
			WHERE relkind = 'r' AND relname LIKE 'guard%' AND relnamespace = current_schema()::regnamespace`)
		files, err := pgx.CollectRows(rows, pgx.RowTo[int64])
		require.NoError(t, err)
		require.NotEmpty(t, files)
		return files
	}
	before := files()
	s.eraseAlice()
	for _, file := range files() {
		assert.NotContains(t, before, file)
	}
}

func TestErasingFollowsAThreadAcrossBatchesAndArchives(t *testing.T) {
	s := newShop(t, ledgertest.File(t))
	send := func(item batchctx.Item) string {
		s.wait(2 * time.Hour)
		return s.send(item).Items[0].URI.String()
	}
	post := func(uri string) mockpds.Record {
		posts := s.agent.Posts()
		return posts[slices.IndexFunc(posts, func(p mockpds.Record) bool { return p.URI == uri })]
	}
	news := send(batchctx.Post("News for all"))
	answer := send(batchctx.Reply(s.alice.Reply(post(news), "Is it?").URI, "It is a zebra"))
	mention := send(batchctx.Post("For @alice.test, a zebra"))
	more := send(batchctx.Reply(mention, "More on that zebra"))
	s.wait(10 * day)
	first := s.compact().Archive
	answer = send(batchctx.Reply(answer, "A striped zebra, too"))
	s.wait(10 * day)
	second := s.compact().Archive
	answer = send(batchctx.Reply(answer, "That zebra eats hay"))
	s.draft(batchctx.Reply(more, "Last of the zebra"))
	send(batchctx.Reply(news, "Further news"))
	send(batchctx.Reply(s.bob.Reply(post(more), "And me?").URI, "A word for Bob"))

	assert.Equal(t, 2, s.eraseAlice().Texts)
	assert.False(t, strings.Contains(s.everything()+ledgertest.Bytes(t, first)+ledgertest.Bytes(t, second), "zebra"))

	send(batchctx.Reply(answer, "One zebra after the erasure"))
	others, err := s.ledger.Erase(t.Context(), s.pds.Account("carol.test").DID, nil, ledgerfile.UpkeepOptions{})
	require.NoError(t, err)
	assert.Zero(t, others.Texts)
	assert.Equal(t, 1, s.eraseAlice().Texts)
	assert.False(t, strings.Contains(s.everything(), "zebra"))
}

func TestErasingLeavesWhatFollowsAPostThatWasEditedNotToNameThem(t *testing.T) {
	s, ctx := newShop(t, ledgertest.File(t)), t.Context()
	edit, err := guardedxrpc.Edit(ctx, s.client(), s.draft(batchctx.Post("For @alice.test, a zebra")), 0, "owner", "A word for all")
	require.NoError(t, err)
	sent, err := s.client().Resume(ctx, edit.Batch)
	require.NoError(t, err)
	s.send(batchctx.Reply(sent.Items[0].URI.String(), "And one more"))
	assert.Equal(t, 1, s.eraseAlice().Texts)
}

func TestErasingAgainFindsWhatGoesOnFromAnErasedMentionOrQuote(t *testing.T) {
	s := newShop(t, ledgertest.File(t))
	erase := func(person *mockpds.Account) int {
		e, err := s.ledger.Erase(t.Context(), person.DID, nil, ledgerfile.UpkeepOptions{})
		require.NoError(t, err)
		return e.Texts
	}
	quote := s.send(batchctx.Post("Look, a zebra").WithQuote(s.alice.Post("Well?").URI)).Items[0].URI.String()
	s.wait(10 * day)
	s.compact()
	mention := s.send(batchctx.Post("For @alice.test and @bob.test, a zebra")).Items[0].URI.String()
	s.eraseAlice()

	s.send(batchctx.Reply(quote, "That zebra eats hay"))
	s.send(batchctx.Reply(mention, "More on the zebra"))
	assert.Zero(t, erase(s.pds.Account("carol.test")))
	assert.Equal(t, 2, erase(s.alice))

	s.wait(2 * time.Hour)
	s.send(batchctx.Reply(mention, "One last zebra"))
	assert.Equal(t, 1, erase(s.bob), "the mention named him too")
	assert.False(t, strings.Contains(s.everything(), "zebra"))
}

func TestErasingAReplyWhoseMentionNamesNoDID(t *testing.T) {
	s := newShop(t, ledgertest.File(t))
	question := s.alice.Post("Where is it?")
	parent := &atproto.RepoStrongRef{Uri: question.URI, Cid: question.CID}
	mention := &bsky.RichtextFacet_Features_Elem{RichtextFacet_Mention: &bsky.RichtextFacet_Mention{Did: "bob.test"}}
	_, err := guardedxrpc.New(s.agent.Client(), guardedxrpc.WithLedger(s.ledger)).Send(t.Context(), batchctx.Record("app.bsky.feed.post", &bsky.FeedPost{
		Text: "@bob has the zebra", CreatedAt: "2026-01-01T00:00:00Z", Reply: &bsky.FeedPost_ReplyRef{Root: parent, Parent: parent},
		Facets: []*bsky.RichtextFacet{{Index: &bsky.RichtextFacet_ByteSlice{ByteEnd: 4}, Features: []*bsky.RichtextFacet_Features_Elem{mention}}},
	}))
	require.ErrorIs(t, err, guardedxrpc.ErrRefused)
	assert.Equal(t, 1, s.eraseAlice().Texts)
	assert.NotContains(t, s.everything(), "zebra")
}
