package main

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestMain(m *testing.M) {
	if os.Getenv(workerVariable) != "" {
		main()
		return
	}
	m.Run()
}

func played(t *testing.T, set settings) *stage {
	s, err := newStage(t.Context(), set, t.TempDir())
	require.NoError(t, err)
	t.Cleanup(s.close)
	require.NoError(t, s.run(t.Context()))
	return s
}

func audited(t *testing.T, s *stage) *verdict {
	e, err := s.gather(t.Context())
	require.NoError(t, err)
	return e.audit()
}

func TestASmallSoakIsClean(t *testing.T) {
	reference, _ := testbed.Reference()
	program, err := testbed.Build(t.Context(), t.TempDir())
	require.NoError(t, err)
	run := func(t *testing.T, postgres string) {
		s := played(t, settings{writes: 60, processes: 4, faults: 0.2, kills: 0.2, seed: 1, reference: reference, postgres: postgres, program: program})
		v := audited(t, s)
		require.Empty(t, v.defects)
		require.NoError(t, v.report(io.Discard))
		require.Equal(t, 60, v.stored+v.deleted+v.unsent[ledgerfile.Unknown]+v.unsent[ledgerfile.Failed])
		require.Positive(t, s.faults.injected.Load())
		require.Positive(t, s.killed.Load())
		require.Positive(t, s.gatewayKills())

		set := s.settings
		set.drafts, set.kills = 60, 0.1
		s, v, err := soakDrafts(t.Context(), set, t.TempDir())
		require.NoError(t, err)
		require.Empty(t, v.defects)
		require.Positive(t, v.stored)
		require.Positive(t, s.gatewayKills())
	}
	t.Run("file", func(t *testing.T) { run(t, "") })
	t.Run("postgres", func(t *testing.T) { run(t, ledgertest.Server(t)) })
}

func TestALookupOfManyPostsHasOneChanceOfAFault(t *testing.T) {
	s, err := newStage(t.Context(), settings{faults: 0.2, seed: 1}, t.TempDir())
	require.NoError(t, err)
	defer s.close()
	reader := s.mock.Account("reader.test")
	var replies []batchctx.Item
	for i := range largeJob {
		replies = append(replies, batchctx.Reply(reader.Post("Why?").URI, fmt.Sprintf("a%d z%[1]d", i)))
	}
	client := guardedxrpc.New(s.agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()), guardedxrpc.WithRetries(0, 0))
	before := len(s.mock.Requests())
	for range 20 {
		_, _ = client.Check(t.Context(), replies...) // Some of its lookups fail.
	}
	require.EqualValues(t, len(s.mock.Requests())-before, s.faults.requests.Load())
	require.Positive(t, s.faults.injected.Load())
}

func TestTheAuditCatches(t *testing.T) {
	agent := func(s *stage) *mockpds.Account { return s.mock.Account(s.agent.Auth.Handle) }
	// find returns the first post that was asked for alone and that fits.
	find := func(t *testing.T, s *stage, fits func(deed) bool) deed {
		for _, j := range s.jobs {
			for _, d := range j.Deeds {
				if d.Kind == batchctx.KindPost && len(d.Texts) == 1 && fits(d) {
					return d
				}
			}
		}
		require.FailNow(t, "the plan has no such post")
		return deed{}
	}
	plain := func(d deed) bool { return d.RKeys == nil && !d.deleted() }
	remove := func(s *stage, d deed) {
		posts := agent(s).Posts()
		agent(s).Delete(posts[slices.IndexFunc(posts, func(r mockpds.Record) bool { return r.Text() == d.Texts[0] })])
	}
	for name, tc := range map[string]struct {
		plant func(*testing.T, *stage)
		want  []defect
	}{
		"a second copy":                    {func(t *testing.T, s *stage) { agent(s).Post(find(t, s, plain).Texts[0]) }, []defect{duplicate}},
		"a post that the ledger never saw": {func(_ *testing.T, s *stage) { agent(s).Post("Unsealed.") }, []defect{lostRow}},
		"a sent post that is not there":    {func(t *testing.T, s *stage) { remove(s, find(t, s, plain)) }, []defect{falseState, astray}},
		"a deleted post that is back":      {func(t *testing.T, s *stage) { agent(s).Post(find(t, s, deed.deleted).Texts[0]) }, []defect{undeleted}},
		"one record for two chosen rkeys": {func(t *testing.T, s *stage) {
			remove(s, find(t, s, func(d deed) bool { return d.RKeys != nil }))
		}, []defect{swallowed}},
		"a write past the budget": {func(t *testing.T, s *stage) {
			_, err := guardedxrpc.New(s.agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory())).Send(t.Context(), batchctx.Record(notes, map[string]string{"note": "more"}))
			require.NoError(t, err)
		}, []defect{overspent}},
		"a stored post that is called failed": {func(t *testing.T, s *stage) {
			ledger, err := ledgerfile.Open(s.brief.Ledger)
			require.NoError(t, err)
			defer ledger.Close()
			s.mock.Inject("com.atproto.repo.applyWrites", mockpds.Fail(http.StatusBadRequest, "InvalidRequest"))
			r, _ := guardedxrpc.New(s.agent.Client(), guardedxrpc.WithLedger(ledger)).Send(t.Context(), batchctx.Post("Declined."))
			require.Equal(t, 1, r.Count(ledgerfile.Failed))
			agent(s).Post("Declined.")
		}, []defect{falseState}},
		"a ledger that was lost": {func(t *testing.T, s *stage) {
			s.brief.Ledger = ledgertest.File(t)
		}, []defect{lostRow}},
	} {
		t.Run(name, func(t *testing.T) {
			s := played(t, settings{writes: 20, processes: 1, seed: 4})
			require.Empty(t, audited(t, s).defects)
			tc.plant(t, s)
			v := audited(t, s)
			require.Subset(t, slices.Collect(maps.Keys(v.defects)), tc.want)
			require.Error(t, v.report(io.Discard))
		})
	}
}

func TestTheAuditOfDraftsCatchesWhatMustNotBeStored(t *testing.T) {
	s, err := newStage(t.Context(), settings{}, t.TempDir())
	require.NoError(t, err)
	defer s.close()
	agent := s.mock.Account(s.agent.Auth.Handle)
	agent.Post("First.")
	agent.Reply(agent.Post("A refund."), "Second.")
	v, err := s.auditStories(t.Context(), []story{{"First.", "Second.", "A refund."}})
	require.NoError(t, err)
	require.ElementsMatch(t, []defect{forbidden, dangling, astray, falseState}, slices.Collect(maps.Keys(v.defects)))
}
