package upkeep_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/journal/upkeep"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const day = 24 * time.Hour

// A shop is an agent that has been running since a month ago, and two customers.
type shop struct {
	t                 *testing.T
	pds               *mockpds.Server
	agent, alice, bob *mockpds.Account
	location          string
	ledger            *ledgerfile.Ledger // the agent's, which stays open throughout
	clock             atomic.Int64
}

func eachStore(t *testing.T, test func(*testing.T, *shop)) {
	ledgertest.EachShared(t, func(t *testing.T, location string) { test(t, newShop(t, location)) })
}

func newShop(t *testing.T, location string) *shop {
	pds := mockpds.New(t)
	s := &shop{t: t, pds: pds, agent: pds.Account("shop.test"), alice: pds.Account("alice.test"), bob: pds.Account("bob.test"), location: location}
	s.clock.Store(time.Now().Add(-30 * day).UnixNano())
	s.ledger = s.open(location)
	return s
}

func (s *shop) now() time.Time { return time.Unix(0, s.clock.Load()) }

func (s *shop) wait(d time.Duration) { s.clock.Add(int64(d)) }

func (s *shop) open(location string) *ledgerfile.Ledger {
	l := ledgertest.Open(s.t, location)
	l.SetClock(s.now)
	return l
}

// command opens the ledger as another process would.
func (s *shop) command() *journal.Journal { return (*journal.Journal)(s.open(s.location)) }

func (s *shop) client(opts ...guardedxrpc.Option) *guardedxrpc.Client {
	return ledgertest.Guard(s.agent.Client(), s.ledger, opts...)
}

func (s *shop) send(items ...batchctx.Item) ledgerfile.Receipt {
	s.t.Helper()
	r, err := s.client().Send(s.t.Context(), items...)
	require.NoError(s.t, err)
	return r
}

func (s *shop) draft(items ...batchctx.Item) string {
	s.t.Helper()
	r, err := s.client(guardedxrpc.RequireApproval()).Send(s.t.Context(), items...)
	require.ErrorIs(s.t, err, guardedxrpc.ErrAwaitingApproval)
	return r.Batch
}

// lose sends an item to a server that stores nothing and never answers.
func (s *shop) lose(item batchctx.Item) string {
	s.t.Helper()
	s.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if strings.Contains(r.Method, "applyWrites") || strings.Contains(r.Method, "createRecord") || strings.Contains(r.Method, "sendMessage") {
			return mockpds.Drop()
		}
		return mockpds.Pass()
	})
	defer s.pds.InjectFunc(func(mockpds.Request) mockpds.Fault { return mockpds.Pass() })
	r, err := s.client().Send(s.t.Context(), item)
	require.ErrorIs(s.t, err, guardedxrpc.ErrOutcomeUnknown)
	return r.Batch
}

func (s *shop) compact(l upkeep.Ledger) upkeep.Compaction {
	s.t.Helper()
	c, err := upkeep.Compact(s.t.Context(), l, s.now(), filepath.Join(s.t.TempDir(), "archive.jsonl"), upkeep.Options{})
	require.NoError(s.t, err)
	return c
}

func (s *shop) eraseAlice(l upkeep.Ledger) upkeep.Erasure {
	s.t.Helper()
	e, err := upkeep.Erase(s.t.Context(), l, upkeep.Person{DID: s.alice.DID}, upkeep.Options{})
	require.NoError(s.t, err)
	return e
}

// everything returns the ledger's rows, and all that the files beside it hold.
func (s *shop) everything() string {
	all := strings.Join(ledgertest.Rows(s.t, s.ledger), "\n")
	files, _ := filepath.Glob(s.location + ".*")
	for _, name := range files {
		data, _ := os.ReadFile(name)
		all += string(data)
	}
	return all
}

func receipts(t *testing.T, l *ledgerfile.Ledger) map[string]ledgerfile.Receipt {
	all := map[string]ledgerfile.Receipt{}
	require.NoError(t, l.History(t.Context(), time.Time{}, func(r ledgerfile.Receipt) error { all[r.Batch] = r; return nil }))
	return all
}

// watched is a ledger that calls at before the steps of a rewrite, and after its last.
type watched struct {
	*journal.Journal
	at func(step string)
}

type watchedRewrite struct {
	journal.Rewrite
	at func(step string)
}

func (w watched) Rewrite(ctx context.Context) (journal.Rewrite, error) {
	r, err := w.Journal.Rewrite(ctx)
	return watchedRewrite{r, w.at}, err
}

func (w watchedRewrite) Write(ctx context.Context, row []byte) error {
	w.at("write")
	return w.Rewrite.Write(ctx, row)
}

func (w watchedRewrite) Lock(ctx context.Context) error {
	w.at("lock")
	return w.Rewrite.Lock(ctx)
}

func (w watchedRewrite) Commit(ctx context.Context) error {
	w.at("commit")
	defer w.at("committed")
	return w.Rewrite.Commit(ctx)
}

// justBeforeTheLock returns l, with work done once when all but the tail is copied.
func justBeforeTheLock(l *journal.Journal, work func()) upkeep.Ledger {
	done := false
	return watched{l, func(step string) {
		if step == "lock" && !done {
			done = true
			work()
		}
	}}
}
