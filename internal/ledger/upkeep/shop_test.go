package upkeep_test

import (
	"html"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/upkeep"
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
func (s *shop) command() *ledger.Store { return (*ledger.Store)(s.open(s.location)) }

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

// compact calls each of meanwhile once, while it first reads the ledger's last entry.
func (s *shop) compact(meanwhile ...func()) upkeep.Compaction {
	s.t.Helper()
	c, err := upkeep.Compact(s.t.Context(), s.command(), s.now(), filepath.Join(s.t.TempDir(), "archive.db"), s.atEndOfPass(1, meanwhile))
	require.NoError(s.t, err)
	return c
}

// eraseAlice calls each of meanwhile once, just before it takes the lock.
func (s *shop) eraseAlice(meanwhile ...func()) upkeep.Erasure {
	s.t.Helper()
	e, err := upkeep.Erase(s.t.Context(), s.command(), s.alice.DID, nil, s.atEndOfPass(2, meanwhile))
	require.NoError(s.t, err)
	return e
}

func (s *shop) atEndOfPass(pass int, work []func()) upkeep.Options {
	left := pass * len(ledgertest.Rows(s.t, s.ledger))
	return upkeep.Options{Progress: func() {
		if left--; left == 0 {
			for _, w := range work {
				w()
			}
		}
	}}
}

// everything returns all that the ledger's storage holds.
func (s *shop) everything() string {
	if !strings.Contains(s.location, "://") {
		return ledgertest.Bytes(s.t, s.location)
	}
	conn, err := pgx.Connect(s.t.Context(), s.location)
	require.NoError(s.t, err)
	defer conn.Close(s.t.Context())
	var all string
	require.NoError(s.t, conn.QueryRow(s.t.Context(), `SELECT schema_to_xml(current_schema(), true, false, '')::text`).Scan(&all))
	return html.UnescapeString(all)
}

func receipts(t *testing.T, l *ledgerfile.Ledger) map[string]ledgerfile.Receipt {
	all := map[string]ledgerfile.Receipt{}
	require.NoError(t, l.History(t.Context(), time.Time{}, func(r ledgerfile.Receipt) error { all[r.Batch] = r; return nil }))
	return all
}
