package modeltest_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// TestModel plays random histories of two clients on one ledger file, and after
// every step compares the ledger with what the PDS stored. Time is synctest's,
// so waits and expiry cost nothing. For a longer search:
//
//	go test ./internal/testkit/modeltest -rapid.seed=2 -rapid.checks=1000 -timeout=30m
//
// The flag -invariant checks one invariant alone.
func TestModel(t *testing.T) {
	useFixedSeed(t)
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := newModel(t, dir)
			defer m.close()
			step := func(act func(client int)) func(*rapid.T) {
				return func(*rapid.T) { act(rapid.IntRange(0, 1).Draw(t, "client")) }
			}
			actions := map[string]func(*rapid.T){
				"":          func(*rapid.T) { m.check() },
				"ask":       step(m.ask),
				"askAgain":  step(m.askAgain),
				"repeat":    step(m.repeat),
				"resume":    step(m.resume),
				"other":     step(m.other),
				"chooseKey": step(m.chooseKey),
				"together": step(func(client int) {
					if rapid.Bool().Draw(t, "for the budget") {
						m.race(client)
					} else {
						m.equalCalls(client)
					}
				}),
			}
			for _, c := range m.courses() {
				actions[c.name] = step(func(client int) { m.play(c, client) })
			}
			t.Repeat(actions)
			m.finish()
		})
	})
}

// useFixedSeed makes the search short and repeatable, unless the command line says otherwise.
// It is shorter still in a run that has no reference network.
func useFixedSeed(t *testing.T) {
	histories := "6"
	if _, isFullRun := testbed.Reference(); isFullRun {
		histories = "25"
	}
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": histories, "rapid.nofailfile": "true"} {
		if !given[name] && os.Getenv(strings.ToUpper(strings.ReplaceAll(name, ".", "_"))) == "" {
			require.NoError(t, flag.Set(name, value))
		}
	}
}

type process struct {
	ledger     *ledgerfile.Ledger
	repo, chat lexutil.LexClient
}

type model struct {
	t             *rapid.T
	path          string
	pds           *mockpds.Server
	agent, reader *mockpds.Account
	convo         string
	owner         *ledgerfile.Ledger
	opened        []*ledgerfile.Ledger
	view          view
	clients       [2]process
	skew          [2]time.Duration // how far each client's clock is ahead
	lastLeap      time.Time        // when a clock was last a year ahead, which ends what is promised for a day
	budget        budget

	jobs      []job
	lastKeyed keyedCall
	serial    int
	calls     []*call // the second runs while a write of the first is in flight
	late      chan struct{}
	pending   bool // a late commit has yet to land
	calm      bool
	slow      bool           // writes take a while, and meet no fault
	forced    *mockpds.Fault // what the next write meets, after which its lookups fail

	contents map[string]*content // by name
	seen     []*artifact
	byHand   map[string]bool      // the IDs of messages that the owner sent with no ledger
	sealed   map[string]time.Time // by batch, on the true clock
	final    map[string]string    // by item, where it was sent
}

func newModel(t *rapid.T, dir string) *model {
	dir, err := os.MkdirTemp(dir, "")
	require.NoError(t, err)
	m := &model{
		t: t, path: filepath.Join(dir, "ledger.jsonl"), pds: mockpds.NewServer(), late: make(chan struct{}),
		contents: map[string]*content{}, byHand: map[string]bool{}, sealed: map[string]time.Time{}, final: map[string]string{},
	}
	m.agent, m.reader = m.pds.Account("agent.test"), m.pds.Account("reader.test")
	m.budget.account = m.pds.Account("racer.test")
	m.convo = m.agent.Convo(m.reader)
	m.owner = m.open()
	for client := range m.clients {
		m.setClock(client)
		m.restart(client)
	}
	m.pds.InjectFunc(m.fault)
	return m
}

func (m *model) open() *ledgerfile.Ledger {
	ledger, err := ledgerfile.Open(m.path)
	require.NoError(m.t, err)
	m.opened = append(m.opened, ledger)
	return ledger
}

func (m *model) close() {
	m.pds.Close()
	for _, ledger := range m.opened {
		_ = ledger.Close() // A crash may have closed it.
	}
	require.NoError(m.t, os.RemoveAll(filepath.Dir(m.path)))
}

func (m *model) now(client int) time.Time { return time.Now().Add(m.skew[client]) }

// restart keeps nothing of a client but the ledger's file. Client 0 is an
// xrpc.Client, and client 1 an atclient, which refreshes its own tokens.
func (m *model) restart(client int) {
	ledger := m.open()
	ledger.SetClock(func() time.Time { return m.now(client) })
	const service = "did:web:api.bsky.chat#bsky_chat"
	opts := []guardedxrpc.Option{guardedxrpc.WithLedger(ledger), guardedxrpc.AutoSeal(), guardedxrpc.WithRetries(2, 0)}
	c := m.agent.Client()
	if client == 0 {
		dms := *guardedxrpc.Wrap(c, opts...)
		dms.Headers = map[string]string{"Atproto-Proxy": service}
		m.clients[client] = process{ledger, c, &dms}
		return
	}
	api := atclient.ResumePasswordSession(atclient.PasswordSessionData{
		AccessToken: c.Auth.AccessJwt, RefreshToken: c.Auth.RefreshJwt, AccountDID: m.agent.DID, Host: c.Host,
	}, nil)
	api.Client = c.Client
	guardedxrpc.WrapAPI(api, opts...)
	m.clients[client] = process{ledger, api, api.WithService(service)}
}
