package migrate_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/mockpds"
)

var releases = []string{"0.1", "0.2"}

// The exit codes of both releases.
const (
	done     = 0
	refused  = 3
	awaiting = 4
	unknown  = 6
)

// A shop is an agent that an old release's own command runs.
type shop struct {
	*testing.T
	release       string
	dir           string // has its plans, its archive and, unless that is a database, its ledger
	location      string
	pds           *mockpds.Server
	agent, reader *mockpds.Account
	convo         string
}

// eachShop runs test for each old release, on a file and on PostgreSQL.
func eachShop(t *testing.T, test func(*shop)) {
	for _, release := range releases {
		t.Run(release+"/file", func(t *testing.T) { test(newShop(t, release)) })
		t.Run(release+"/postgres", func(t *testing.T) {
			s := newShop(t, release)
			s.location = ledgertest.Postgres(t)
			test(s)
		})
	}
}

func newShop(t *testing.T, release string) *shop {
	testbed.Release(t, release)
	s := &shop{T: t, release: release, dir: t.TempDir(), pds: mockpds.New(t)}
	s.agent, s.reader = s.pds.Account("agent.test"), s.pds.Account("reader.test")
	s.location, s.convo = filepath.Join(s.dir, "ledger.jsonl"), s.reader.Message(s.agent, "Are you there?").ConvoID
	return s
}

func (s *shop) command(stdin string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), testbed.Release(s, s.release), args...)
	cmd.Dir, cmd.Stdin = s.dir, strings.NewReader(stdin)
	cmd.Env = append(os.Environ(), "BSKYGUARD_HOST="+s.pds.URL(), "BSKYGUARD_IDENTIFIER="+s.agent.Handle,
		"BSKYGUARD_PASSWORD="+s.agent.Password, "BSKYGUARD_LEDGER="+s.location, "BSKYGUARD_SESSIONS="+filepath.Join(s.dir, "sessions"))
	return cmd
}

// run runs the old command, checks its exit code, and returns its standard output.
func (s *shop) run(code int, stdin string, args ...string) string {
	s.Helper()
	var out, errs strings.Builder
	cmd := s.command(stdin, args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	err := cmd.Run()
	require.Equal(s, code, cmd.ProcessState.ExitCode(), "%v: %v\n%s%s", args, err, &out, &errs)
	return out.String()
}

// send sends a plan, and returns its batch.
func (s *shop) send(code int, plan string, flags ...string) string {
	s.Helper()
	var receipt struct{ Batch string }
	require.NoError(s, json.Unmarshal([]byte(s.run(code, plan, append([]string{"send", "-", "--json"}, flags...)...)), &receipt))
	return receipt.Batch
}

func (s *shop) draft(plan string) string {
	return s.send(awaiting, plan, "--require-approval", "--expiry", "24h")
}

func (s *shop) decide(args ...string) { s.run(done, "", append(args, "--by", "owner")...) }

// sendUnheard sends a plan whose write meets fault, and after which nothing is
// answered. The sender therefore cannot learn whether it was stored.
func (s *shop) sendUnheard(fault mockpds.Fault, plan string) {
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
	s.send(unknown, plan)
}

func post(text string) string { return fmt.Sprintf(`{"kind":"post","text":%q}`, text) }

func reply(parent mockpds.Record, text string) string {
	return fmt.Sprintf(`{"kind":"reply","parent":%q,"text":%q}`, parent.URI, text)
}

// receipts returns what the old command says of every batch, oldest first.
func (s *shop) receipts(args ...string) (all []json.RawMessage) {
	require.NoError(s, json.Unmarshal([]byte(s.run(done, "", append(args, "log", "--json", "--limit", "100000")...)), &all))
	require.NotEmpty(s, all)
	return all
}

// stored returns the text of all that the agent has posted and sent.
func (s *shop) stored() (texts []string) {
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

// The texts of the story that tests look for.
const (
	archivedText = "An answer from last month."
	erasedText   = "An answer that was erased."
	pictureText  = "With a picture."
)

// tellStory has the old release record all that it can. It returns a post that was
// answered last month, and the texts that are yet to be stored.
func (s *shop) tellStory() (answered mockpds.Record, unsent []string) {
	answered = s.reader.Post("Why Go?")
	s.lastMonth(func() {
		s.send(done, reply(answered, archivedText))
		s.decide("approve", s.draft(post("Approved, and never sent.")))
	})

	s.send(done, post("Sent: 日本語, \"quotes\" and $TEA."))
	s.draft(reply(s.reader.Post("May I?"), "It waited, @reader.test. See https://example.com #go $TEA"))
	s.decide("approve", s.draft(`{"kind":"thread","texts":["Approved first.","Approved second."],"model":"small"}`))
	s.decide("reject", s.draft(post("Rejected.")), "--reason", "too short")
	echo := s.pds.Account("echo.test")
	s.run(done, "", "bots", "mark", echo.DID.String(), "--reason", "it echoes")
	s.send(refused, reply(echo.Post("Beep."), "To a bot."))
	s.run(done, "", "skip", answered.URI, "--reason", "nothing to add")
	unsent = []string{"It waited, @reader.test. See https://example.com #go $TEA", "Approved first.", "Approved second.", "Never arrived."}
	if s.release != "0.1" {
		unsent = append(unsent, s.useRelease02()...)
	}

	s.sendUnheard(mockpds.LoseResponse(), post("Stored unheard."))
	s.sendUnheard(mockpds.Drop(), post("Never arrived."))
	s.sendUnheard(mockpds.LoseResponse(), fmt.Sprintf(`{"kind":"message","convo":%q,"text":"Delivered unheard."}`, s.convo))
	return answered, unsent
}

// useRelease02 records what only 0.2 can, and returns the texts that are yet to be stored.
func (s *shop) useRelease02() (unsent []string) {
	var picture bytes.Buffer
	require.NoError(s, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 2, 2))))
	require.NoError(s, os.WriteFile(filepath.Join(s.dir, "grey.png"), picture.Bytes(), 0o600))
	s.run(done, "", "init", "recommended.toml")
	s.send(awaiting, `{"kind":"post","text":"`+pictureText+`","images":[{"path":"grey.png","alt":"Grey"}]}`, "--policy", "recommended.toml")
	require.NoError(s, os.WriteFile(filepath.Join(s.dir, "tuned.toml"), []byte(tunedPolicy), 0o600))
	s.send(awaiting, post("Under a tuned policy."), "--policy", "tuned.toml")
	s.decide("edit", s.draft(post("Edtied.")), "1", "--text", "Edited.")
	s.decide("undo", s.send(done, post("Undone.")), "--yes")

	leaver := s.pds.Account("leaver.test")
	s.send(done, reply(leaver.Post("Forget me."), erasedText))
	s.run(done, "", "optout", "add", leaver.DID.String(), "--reason", "asked by message")
	s.run(done, "", "erase", leaver.DID.String(), "--yes")
	s.decide("pause", "--reason", "lunch")
	s.decide("unpause")
	s.run(done, "", "compact", "--before", "7d", "--yes", "--archive", "archive.jsonl")
	return []string{pictureText, "Under a tuned policy.", "Edited."}
}

// tunedPolicy has each key that the recommended one of 0.2 leaves as it is.
const tunedPolicy = `approval = "all"
expiry = "2d"
services = ["did:web:appview.example.com#bsky_appview"]
max-waiting = 50
[guards.length-spread]
floor = 200
ratio = 1.5
[guards.closing]
mode = "off"
reason = "a signature"
[guards.opening]
mode = "observe"
reason = "on trial"
until = 2999-01-01
[guards.known-bot]
kinds = ["reply", "message"]
[guards.repost]
allow = "any"
[guards.loop]
max = 10
[guards.repeat]
mode = "observe"
window = "7d"
[guards.rate]
mode = "refuse"
posts = 500
likes = 1
follows = 2
reposts = 3
messages = 4
mentions = 5
deletes = 6
[guards.stock-opening]
phrases = ["well"]
[guards.secret]
keys = true
`

// lastMonth starts the ledger with what act records, dated a month back. The old
// commands have no clock to set.
func (s *shop) lastMonth(act func()) {
	location, scratch := s.location, filepath.Join(s.TempDir(), "ledger.jsonl")
	s.location = scratch
	act()
	s.location = location
	write(s, scratch, regexp.MustCompile(`(?m)^\{"v":1,"at":"[^"]+"`).ReplaceAllStringFunc(read(s, scratch), func(start string) string {
		const before = `{"v":1,"at":"`
		at, err := time.Parse(time.RFC3339, start[len(before):len(start)-1])
		require.NoError(s, err)
		return before + at.AddDate(0, 0, -30).Format(time.RFC3339Nano) + `"`
	}))
	s.run(done, "", "copy", scratch, location)
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func write(t testing.TB, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}
