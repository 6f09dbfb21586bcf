package compat_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// The exit codes of 0.1.
const (
	done     = 0
	failed   = 1
	refused  = 3
	awaiting = 4
	unknown  = 6
)

// A scene is an agent whose ledger both releases use. Nothing of this release
// touches the ledger before the first call of open.
type scene struct {
	*testing.T
	pds           *mockpds.Server
	agent, reader *mockpds.Account
	convo         string
	location      string
	sessions      string
}

// each runs test with a new ledger in a file and in PostgreSQL.
func each(t *testing.T, test func(*scene)) {
	testbed.OldRelease(t)
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		pds := mockpds.New(t)
		agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
		test(&scene{t, pds, agent, reader, reader.Message(agent, "Are you there?").ConvoID, location, t.TempDir()})
	})
}

// old runs the command of 0.1, checks its exit code, and returns what it printed.
func (s *scene) old(code int, stdin string, args ...string) (stdout, stderr string) {
	s.Helper()
	var out, errs strings.Builder
	cmd := exec.CommandContext(s.Context(), testbed.OldRelease(s), args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errs
	cmd.Env = append(os.Environ(), "BSKYGUARD_HOST="+s.pds.URL(), "BSKYGUARD_IDENTIFIER="+s.agent.Handle,
		"BSKYGUARD_PASSWORD="+s.agent.Password, "BSKYGUARD_LEDGER="+s.location, "BSKYGUARD_SESSIONS="+s.sessions)
	err := cmd.Run()
	require.Equal(s, code, cmd.ProcessState.ExitCode(), "%v: %v\n%s%s", args, err, &out, &errs)
	return out.String(), errs.String()
}

// oldSend has 0.1 send a plan, and returns the batch.
func (s *scene) oldSend(code int, plan string, flags ...string) string {
	s.Helper()
	out, _ := s.old(code, plan, append([]string{"send", "-", "--json"}, flags...)...)
	var receipt struct{ Batch string }
	require.NoError(s, json.Unmarshal([]byte(out), &receipt))
	return receipt.Batch
}

func post(text string) string { return fmt.Sprintf(`{"kind":"post","text":%q}`, text) }

func reply(parent mockpds.Record, text string) string {
	return fmt.Sprintf(`{"kind":"reply","parent":%q,"text":%q}`, parent.URI, text)
}

func (s *scene) message(text string) string {
	return fmt.Sprintf(`{"kind":"message","convo":%q,"text":%q}`, s.convo, text)
}

func (s *scene) open() *ledgerfile.Ledger { return ledgertest.Open(s, s.location) }

func (s *scene) client(l *ledgerfile.Ledger, opts ...guardedxrpc.Option) *guardedxrpc.Client {
	return guardedxrpc.New(s.agent.Client(), append(opts, guardedxrpc.WithLedger(l), guardedxrpc.WithRetries(0, 0))...)
}

// inDoubt runs send so that its write meets fault, and nothing after it is
// answered. The sender therefore cannot learn whether the write was stored.
func (s *scene) inDoubt(fault mockpds.Fault, send func()) {
	var written atomic.Bool
	s.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		switch {
		case strings.HasSuffix(r.Method, "applyWrites"), strings.HasSuffix(r.Method, "createRecord"), strings.HasSuffix(r.Method, "sendMessage"):
			written.Store(true)
			return fault
		case written.Load():
			return mockpds.Fail(http.StatusForbidden, "Forbidden")
		}
		return mockpds.Pass()
	})
	defer s.pds.InjectFunc(nil)
	send()
}

// stored returns the text of all that the agent has posted and sent.
func (s *scene) stored() (texts []string) {
	for _, p := range s.agent.Posts() {
		texts = append(texts, p.Text())
	}
	for _, m := range s.pds.Messages(s.convo) {
		if m.Sender == s.agent.DID {
			texts = append(texts, m.Text)
		}
	}
	return texts
}

// agree checks that 0.1 and l give each batch the same receipt.
func (s *scene) agree(l *ledgerfile.Ledger) (batches int) {
	s.Helper()
	require.NoError(s, l.History(s.Context(), time.Time{}, func(r ledgerfile.Receipt) error {
		indexed, err := l.Receipt(s.Context(), r.Batch)
		require.NoError(s, err)
		ours, err := json.Marshal(indexed)
		require.NoError(s, err)
		theirs, _ := s.old(done, "", "status", r.Batch, "--json")
		require.JSONEq(s, theirs, string(ours))
		batches++
		return nil
	}))
	return batches
}
