package guardedxrpc_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// drafted seals items that then await approval.
func (s scene) drafted(c *guardedxrpc.Client, items ...batchctx.Item) string {
	r, err := c.Send(s.ctx, items...)
	require.ErrorIs(s, err, guardedxrpc.ErrAwaitingApproval)
	return r.Batch
}

func (s scene) states(batch string) (states []ledgerfile.State) {
	r, err := s.ledger.Receipt(s.ctx, batch)
	require.NoError(s, err)
	for _, it := range r.Items {
		states = append(states, it.State)
	}
	return states
}

func TestEditKeepsAllButTheText(t *testing.T) {
	scenario(t, func(s scene) {
		question, quoted := s.says(s.reader, "Is there rye?"), s.says(s.reader, "I like rye.")
		const link = "https://example.com/a/very/long/path?x=1"
		c := s.guard(s.agent.Client(), guardedxrpc.RequireApproval(), guardedxrpc.WithGuard(guards.OncePerParent{}))
		old := s.drafted(c, batchctx.Reply(question.Uri, "#bread is at "+link).WithShortLinks().
			WithQuote(quoted.Uri).WithCard("https://example.com/rye", "Rye", "").WithLangs("en").WithLabel("mode", "night"))

		// The owner's form is submitted twice.
		text := "Yes, @" + s.reader.Auth.Handle + ": example.com/a/very/long/..."
		receipts := make([]ledgerfile.Receipt, 2)
		var wg sync.WaitGroup
		for i := range receipts {
			wg.Go(func() {
				var err error
				receipts[i], err = guardedxrpc.Edit(s.ctx, s.guard(s.agent.Client()), old, 0, "owner", text)
				assert.NoError(s, err)
			})
		}
		wg.Wait()
		edited := receipts[0]
		require.Equal(s, edited.Batch, receipts[1].Batch)
		assert.Equal(s, "owner", edited.Items[0].DecidedBy)
		assert.Equal(s, map[string]string{"mode": "night"}, edited.Items[0].Labels)
		_, err := guardedxrpc.Edit(s.ctx, c, old, 0, "owner", "Another text.")
		assert.ErrorContains(s, err, "replaced by batch "+edited.Batch)
		r, err := c.Resume(s.ctx, old)
		assert.ErrorIs(s, err, guardedxrpc.ErrRefused)
		assert.Equal(s, edited.Batch, r.Items[0].ReplacedBy)
		assert.Empty(s, s.posts())

		_, err = guardedxrpc.ResumeAll(s.ctx, c)
		require.NoError(s, err)
		sent := s.posts()
		require.Len(s, sent, 1)
		p := sent[0]
		assert.Equal(s, text, p.Text)
		assert.Equal(s, question.Uri, p.Reply.Parent.Uri)
		assert.Equal(s, []string{"en"}, p.Langs)
		assert.Equal(s, quoted.Uri, p.Embed.EmbedRecordWithMedia.Record.Record.Uri)
		assert.Equal(s, "Rye", p.Embed.EmbedRecordWithMedia.Media.EmbedExternal.External.Title)
		require.Len(s, p.Facets, 2)
		assert.Equal(s, s.reader.DID().String(), p.Facets[0].Features[0].RichtextFacet_Mention.Did)
		assert.Equal(s, link, p.Facets[1].Features[0].RichtextFacet_Link.Uri)

		var export strings.Builder
		require.NoError(s, s.ledger.Export(s.ctx, &export, edited.Sealed.AddDate(0, 0, -1)))
		for _, want := range []string{"#bread is at", text, `"replacedBy":"` + edited.Batch, `"replaces":"` + old} {
			assert.Contains(s, export.String(), want)
		}
	})
}

func TestEditInsideAThread(t *testing.T) {
	scenario(t, func(s scene) {
		c := s.guard(s.agent.Client(), guardedxrpc.RequireApproval())
		old := s.drafted(c, append(batchctx.Thread("", "One.", "Two.", "Thre.", "Four."), batchctx.Post("Apart."))...)
		require.NoError(s, s.ledger.Approve(s.ctx, old, "deputy", 0))
		_, _ = c.Resume(s.ctx, old)
		require.NoError(s, s.ledger.Approve(s.ctx, old, "deputy", 1))

		edited, err := guardedxrpc.Edit(s.ctx, c, old, 2, "owner", "Three.")
		require.NoError(s, err)
		assert.Equal(s, []ledgerfile.State{ledgerfile.Sent, ledgerfile.Rejected, ledgerfile.Rejected, ledgerfile.Rejected, ledgerfile.AwaitingApproval}, s.states(old))
		assert.Equal(s, []ledgerfile.State{ledgerfile.Ready, ledgerfile.Ready, ledgerfile.AwaitingApproval}, s.states(edited.Batch))
		assert.Equal(s, "deputy", edited.Items[0].DecidedBy)

		require.NoError(s, s.ledger.Approve(s.ctx, edited.Batch, "owner"))
		s.indexed()
		r, err := c.Resume(s.ctx, edited.Batch)
		require.NoError(s, err)
		first, err := s.ledger.Receipt(s.ctx, old)
		require.NoError(s, err)
		chain := slices.Concat(first.Items[:1], r.Items)
		assert.Len(s, s.posts(), 4)
		for _, p := range s.posts() {
			if n := map[string]int{"Two.": 1, "Three.": 2, "Four.": 3}[p.Text]; n > 0 {
				assert.Equal(s, chain[n-1].URI.String()+chain[n-1].CID, p.Reply.Parent.Uri+p.Reply.Parent.Cid, p.Text)
				assert.Equal(s, chain[0].URI.String()+chain[0].CID, p.Reply.Root.Uri+p.Reply.Root.Cid, p.Text)
			} else {
				assert.Equal(s, "One.", p.Text)
			}
		}
	})
}

// wordy returns a text of n graphemes that opens and closes with word.
func wordy(word string, n int) string {
	return strings.Repeat(word+" ", n)[:n-len(word)-1] + " " + word
}

func TestEditIsGuardedAmongTheOtherDrafts(t *testing.T) {
	scenario(t, func(s scene) {
		c := s.guard(s.agent.Client(), guardedxrpc.RequireApproval())
		reply := func(text string) string { return s.drafted(c, batchctx.Reply(s.says(s.reader, "Well?").Uri, text)) }
		reply(wordy("First", 269))
		second := reply(wordy("Second", 239))

		// Were the old text counted, this would be the third long one.
		_, err := guardedxrpc.Edit(s.ctx, c, second, 0, "owner", wordy("Other", 240))
		require.NoError(s, err)

		// Nor does a short text excuse the one that replaces it.
		third := reply("Yes.")
		_, err = guardedxrpc.Edit(s.ctx, c, third, 0, "owner", wordy("Third", 291))
		assert.ErrorContains(s, err, "length spread")
		_, err = guardedxrpc.Edit(s.ctx, c, third, 0, "owner", "It is "+c.Auth.AccessJwt)
		require.ErrorIs(s, err, guardedxrpc.ErrRefused)
		assert.NotContains(s, err.Error(), c.Auth.AccessJwt)
		assert.Equal(s, []ledgerfile.State{ledgerfile.AwaitingApproval}, s.states(third))
	})
}

// A batch of long replies passes because of its one short reply, and must go on
// passing when the owner corrects that one.
func TestEditLeavesTheRestOfItsBatchSendable(t *testing.T) {
	scenario(t, func(s scene) {
		c := s.guard(s.agent.Client(), guardedxrpc.RequireApproval())
		var items []batchctx.Item
		for _, text := range []string{"Yse.", wordy("First", 269), wordy("Second", 239), wordy("Third", 291)} {
			items = append(items, batchctx.Reply(s.says(s.reader, "Well?").Uri, text))
		}
		old := s.drafted(c, items...)
		_, err := guardedxrpc.Edit(s.ctx, c, old, 0, "owner", "Yes.")
		require.NoError(s, err)
		require.NoError(s, s.ledger.Approve(s.ctx, old, "owner"))
		_, err = guardedxrpc.ResumeAll(s.ctx, c)
		require.NoError(s, err)
		assert.Len(s, s.posts(), 4)
	})
}

type noPrices struct{}

func (noPrices) Name() string { return "no prices" }

func (noPrices) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		if strings.Contains(w.Text, "€") {
			r.Refuse("it names a price", w)
		} else {
			r.Pass(w)
		}
	}
	return r
}

func TestEditLeavesGoCodeToTheAgent(t *testing.T) {
	scenario(t, func(s scene) {
		agent, owner := s.guard(s.agent.Client(), guardedxrpc.RequireApproval(), guardedxrpc.WithGuard(noPrices{})), s.guard(s.agent.Client())
		old := s.drafted(agent, batchctx.Post("Rye today."))
		_, err := guardedxrpc.Edit(s.ctx, agent, old, 0, "owner", "Rye, 4 €.")
		require.ErrorContains(s, err, "it names a price")

		edited, err := guardedxrpc.Edit(s.ctx, owner, old, 0, "owner", "Rye, 4 €.")
		require.NoError(s, err)
		_, err = agent.Resume(s.ctx, edited.Batch)
		assert.ErrorContains(s, err, "it names a price")
		assert.Empty(s, s.posts())
	})
}
