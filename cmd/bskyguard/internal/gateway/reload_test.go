package gateway_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	approveNone = `approval = "none"`
	reloaded    = "policy reloaded"
	notReloaded = "policy not reloaded"
)

// logsAfter runs change, and waits for the gateway to log message once more.
func (a *agent) logsAfter(message string, change func() error) {
	a.t.Helper()
	before := strings.Count(a.Log(), message)
	require.NoError(a.t, change())
	eventually(a.t, message, func() bool { return strings.Count(a.Log(), message) > before })
}

func write(path, contents string) func() error {
	return func() error { return os.WriteFile(path, []byte(contents), 0o600) }
}

// servePolicy starts a gateway, and returns the path of its policy too.
func (s *shop) servePolicy(contents string, args ...string) (*agent, string) {
	flag := policy(s.t, contents)
	return s.serve(append(args, flag)...), strings.TrimPrefix(flag, "--policy=")
}

func TestThePolicyIsReloadedHoweverItIsSaved(t *testing.T) {
	s := newShop(t)
	a, path := s.servePolicy(approveNone)
	is(t, "200", a.say("First oolong."))

	a.logsAfter(reloaded, write(path, approveAll))
	waiting := waits(t, a.say("Second oolong."))

	elsewhere := filepath.Join(t.TempDir(), "real.toml")
	require.NoError(t, write(elsewhere, approveNone)())
	require.NoError(t, os.Symlink(elsewhere, path+".new"))
	a.logsAfter(reloaded, func() error { return os.Rename(path+".new", path) })
	is(t, "200", a.say("Third oolong."))
	assert.Equal(t, 1, a.tools().works("status", row{"batch": waiting}).Batches[0].Count(ledgerfile.AwaitingApproval), "a reload releases no draft")

	a.logsAfter(reloaded, write(elsewhere, approveAll))
	waits(t, a.say("Fourth oolong."))

	a.logsAfter(reloaded, func() error { return a.Process.Signal(syscall.SIGHUP) })
	assert.ElementsMatch(t, []string{"First oolong.", "Third oolong."}, s.texts())
}

func TestABadPolicyFileKeepsThePreviousPolicy(t *testing.T) {
	s := newShop(t)
	heard := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		heard <- string(body)
	}))
	t.Cleanup(hook.Close)
	a, path := s.servePolicy(approveAll, "--notify", "generic+"+hook.URL)

	a.logsAfter(notReloaded, write(path, "\napprovals = 'none'"))
	assert.Contains(t, a.Log(), "line 2: approvals")
	assert.Contains(t, receive(t, heard), "The policy file has a mistake")
	waits(t, a.say("First oolong."))
	a.logsAfter(notReloaded, write(path, ""))
	waits(t, a.say("Second oolong."))
	a.logsAfter(notReloaded, func() error { return os.Remove(path) })
	waits(t, a.say("Third oolong."))

	a.logsAfter(reloaded, write(path, approveNone))
	is(t, "200", a.say("Fourth oolong."))
}

func TestAStricterPolicyHoldsForTheGatewaysWaitingDrafts(t *testing.T) {
	s := newShop(t)
	owner := s.owner()
	a, path := s.servePolicy(approveAll)
	question := s.reader.Post("What is there?")
	own := waits(t, a.reply(question, "Would you like oolong?"))
	others, err := guardedxrpc.New(s.account.Client(), guardedxrpc.WithLedger(owner), guardedxrpc.RequireApproval()).
		Seal(inTime(t), batchctx.Reply(s.reader.Post("And here?").URI, "Is oolong right?"))
	require.NoError(t, err)

	a.logsAfter(reloaded, write(path, approveAll+"\n[guards.closing-question]\nmode = 'refuse'"))
	require.NoError(t, owner.Approve(inTime(t), own, "owner"))
	require.NoError(t, owner.Approve(inTime(t), others.ID(), "owner"))
	getsSent(t, owner, others.ID())
	eventually(t, "the gateway's draft is refused", func() bool {
		r, err := owner.Receipt(inTime(t), own)
		return err == nil && r.Count(ledgerfile.Refused) == 1
	})
	assert.Equal(t, []string{"Is oolong right?"}, s.texts())
}
