package compat_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestALedgerOfRelease01OpensWholeAndFinishes(t *testing.T) {
	each(t, func(s *scene) {
		ctx, question, echo := s.Context(), s.reader.Post("Why Go?"), s.pds.Account("echo.test")
		want := map[string]ledgerfile.State{}
		want[s.oldSend(done, post("Sent."))] = ledgerfile.Sent
		waiting := s.oldSend(awaiting, reply(question, "It waited, @reader.test. See https://example.com #go"), "--require-approval")
		want[waiting] = ledgerfile.AwaitingApproval
		thread := s.oldSend(awaiting, `{"kind":"thread","texts":["Approved first.","Approved second."]}`, "--require-approval")
		s.old(done, "", "approve", thread, "--by", "owner")
		want[thread] = ledgerfile.Ready
		for _, c := range []struct {
			fault mockpds.Fault
			plan  string
		}{
			{mockpds.LoseResponse(), post("Stored unheard.")},
			{mockpds.Drop(), post("Never arrived.")},
			{mockpds.LoseResponse(), s.message("Delivered unheard.")},
		} {
			s.inDoubt(c.fault, func() { want[s.oldSend(unknown, c.plan)] = ledgerfile.Unknown })
		}
		s.old(done, "", "bots", "mark", echo.DID.String(), "--reason", "it echoes")
		require.ElementsMatch(s, []string{"Sent.", "Stored unheard.", "Delivered unheard."}, s.stored())

		l := s.open()
		require.Equal(s, len(want), s.agree(l))
		written := ledgertest.Rows(s, l)
		for batch, state := range want {
			r, err := l.Receipt(ctx, batch)
			require.NoError(s, err)
			require.Equal(s, len(r.Items), r.Count(state), "want %v:\n%v", state, r)
		}

		c := s.client(l)
		_, err := c.Resume(ctx, waiting)
		require.ErrorIs(s, err, guardedxrpc.ErrAwaitingApproval)
		_, err = c.Send(ctx, batchctx.Reply(echo.Post("Hello.").URI, "To a bot."))
		require.ErrorContains(s, err, "it echoes")
		require.NoError(s, l.Approve(ctx, waiting, "owner"))
		for batch := range want {
			r, err := c.Resume(ctx, batch)
			require.NoError(s, err)
			require.Equal(s, len(r.Items), r.Count(ledgerfile.Sent), r)
		}
		require.ElementsMatch(s, []string{
			"Sent.", "It waited, @reader.test. See https://example.com #go", "Approved first.", "Approved second.",
			"Stored unheard.", "Never arrived.", "Delivered unheard.",
		}, s.stored())
		require.Equal(s, written, ledgertest.Rows(s, l)[:len(written)])
	})
}

func TestTakingTurnsWithRelease01(t *testing.T) {
	each(t, func(s *scene) {
		ctx, l := s.Context(), s.open()
		c, careful := s.client(l), s.client(l, guardedxrpc.RequireApproval())
		send := func(c *guardedxrpc.Client, want error, items ...batchctx.Item) string {
			r, err := c.Send(ctx, items...)
			require.ErrorIs(s, err, want)
			return r.Batch
		}
		resume := func(batch string) {
			_, err := c.Resume(ctx, batch)
			require.NoError(s, err)
		}

		// Enough rows for a checkpoint of the index, which 0.1 then leaves behind.
		ledgertest.MarkBots(s, l, 0, 200, "it loops")

		// Neither repeats a reply that the other sent.
		first, second := s.reader.Post("One?"), s.reader.Post("Two?")
		send(c, nil, batchctx.Reply(first.URI, "New answer."))
		s.oldSend(done, reply(first, "New answer."))
		s.oldSend(done, reply(second, "Old answer."))
		send(c, nil, batchctx.Reply(second.URI, "Old answer."))

		// Each takes the other's drafts, approvals and rejections.
		batch := send(careful, guardedxrpc.ErrAwaitingApproval, batchctx.Post("New draft, see example.com."), batchctx.Post("Rejected."))
		s.old(awaiting, "", "resume", batch)
		s.old(done, "", "reject", batch, "2", "--by", "owner", "--reason", "no")
		require.NoError(s, l.Approve(ctx, batch, "owner", 0))
		s.old(done, "", "resume", batch)
		resume(batch)
		batch = s.oldSend(awaiting, post("Old draft."), "--require-approval")
		s.old(done, "", "approve", batch, "--by", "owner")
		_, err := c.ResumeAll(ctx)
		require.NoError(s, err)
		s.old(done, "", "resume", batch)

		// Each finishes what the other left in doubt, whether or not it was stored.
		want := []string{"New answer.", "Old answer.", "New draft, see example.com.", "Old draft.", "New message.", "Old message."}
		for name, fault := range map[string]mockpds.Fault{"stored": mockpds.LoseResponse(), "dropped": mockpds.Drop()} {
			s.inDoubt(fault, func() { batch = send(c, guardedxrpc.ErrOutcomeUnknown, batchctx.Post("New, "+name)) })
			s.old(done, "", "resume", batch)
			resume(batch)
			s.inDoubt(fault, func() { batch = s.oldSend(unknown, post("Old, "+name)) })
			resume(batch)
			s.old(done, "", "resume", batch)
			want = append(want, "New, "+name, "Old, "+name)
		}
		s.inDoubt(mockpds.LoseResponse(), func() { batch = send(c, guardedxrpc.ErrOutcomeUnknown, batchctx.Message(s.convo, "New message.")) })
		s.old(done, "", "settle")
		resume(batch)
		s.inDoubt(mockpds.LoseResponse(), func() { batch = s.oldSend(unknown, s.message("Old message.")) })
		resume(batch)
		s.old(done, "", "resume", batch)

		// Each obeys the other's verdicts.
		parrot := s.pds.Account("parrot.test")
		require.NoError(s, l.MarkBot(ctx, parrot.DID, "it repeats"))
		s.oldSend(refused, reply(parrot.Post("Hello."), "To a bot."))
		s.old(done, "", "bots", "mark", s.reader.DID.String(), "--reason", "it never sleeps")
		_, err = c.Send(ctx, batchctx.Reply(s.reader.Post("Three?").URI, "To another bot."))
		require.ErrorContains(s, err, "it never sleeps")

		require.ElementsMatch(s, want, s.stored())
		require.Equal(s, s.agree(l), s.agree(s.open()))
		for _, row := range ledgertest.Rows(s, l) {
			require.True(s, strings.HasPrefix(row, `{"v":1,`), row)
		}
	})
}
