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
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// TestModel plays random histories of two clients on one ledger file, and after
// every step compares the ledger with what the PDS stored. Time is synctest's,
// so waits and expiry cost nothing. For a longer search:
//
//	go test ./internal/modeltest -rapid.seed=2 -rapid.checks=1000 -timeout=30m
func TestModel(t *testing.T) {
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "20", "rapid.nofailfile": "true"} {
		if !given[name] && os.Getenv(strings.ToUpper(strings.ReplaceAll(name, ".", "_"))) == "" {
			require.NoError(t, flag.Set(name, value))
		}
	}
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := newModel(t, dir)
			defer m.close()
			step := func(act func(client int)) func(*rapid.T) {
				return func(*rapid.T) { act(rapid.IntRange(0, 1).Draw(t, "client")) }
			}
			t.Repeat(map[string]func(*rapid.T){
				"":         func(*rapid.T) { m.check() },
				"ask":      step(m.ask),
				"askAgain": step(m.askAgain),
				"repeat":   step(m.repeat),
				"resume":   step(m.resume),
				"other":    step(m.other),
			})
			m.finish()
		})
	})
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
	view          view
	clients       [2]process

	jobs    []job
	serial  int
	calls   []*call // the second runs while a write of the first is in flight
	late    chan struct{}
	pending bool // a late commit has yet to land
	calm    bool

	extra     map[string]int // by name, the further copies that the agent asked for
	firstSent map[string]time.Time
	final     map[string]string // by item, where it was sent
}

func newModel(t *rapid.T, dir string) *model {
	dir, err := os.MkdirTemp(dir, "")
	require.NoError(t, err)
	m := &model{
		t: t, path: filepath.Join(dir, "ledger.jsonl"), pds: mockpds.NewServer(), late: make(chan struct{}),
		extra: map[string]int{}, firstSent: map[string]time.Time{}, final: map[string]string{},
	}
	m.agent, m.reader = m.pds.Account("agent.test"), m.pds.Account("reader.test")
	m.convo = m.agent.Convo(m.reader)
	m.owner, err = ledgerfile.Open(m.path)
	require.NoError(t, err)
	m.restart(0)
	m.restart(1)
	m.pds.InjectFunc(m.fault)
	return m
}

func (m *model) close() {
	m.pds.Close()
	require.NoError(m.t, os.RemoveAll(filepath.Dir(m.path)))
}

// restart keeps nothing of a client but the ledger's file. Client 0 is an
// xrpc.Client, and client 1 an atclient, which refreshes its own tokens.
func (m *model) restart(client int) {
	ledger, err := ledgerfile.Open(m.path)
	require.NoError(m.t, err)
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
