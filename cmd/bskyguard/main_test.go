package main_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/command"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"bskyguard": func() { os.Exit(command.Main()) }})
}

func TestScripts(t *testing.T) { runScripts(t, "testdata", nil) }

func TestScriptsWithPostgres(t *testing.T) {
	database := ledgertest.Postgres(t)
	runScripts(t, "testdata/postgres", []string{"DATABASE=" + database})
}

// A stage is a script's own mock PDS. The agent has posted $MINE, and
// reader.test has answered it with $Q1, $Q2 and $Q3, and written in $CONVO.
// echo.test has answered with $ECHO. The script is logged in as the agent.
type stage struct {
	pds   *mockpds.Server
	agent *mockpds.Account
	convo string
}

func runScripts(t *testing.T, dir string, vars []string) {
	clearVariables(t)
	dir, err := filepath.Abs(dir) // run changes the working directory.
	require.NoError(t, err)
	testscript.Run(t, testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		RequireUniqueNames:  true,
		Setup: func(env *testscript.Env) error {
			// As on Bluesky, the login host is not the account's PDS.
			pds, err := mockpds.Listen("", mockpds.WithEntryway())
			if err != nil {
				return err
			}
			env.Defer(pds.Close)
			agent, reader, echo := pds.Account("agent.test"), pds.Account("reader.test"), pds.Account("echo.test")
			mine, convo := agent.Post("Ask me anything."), reader.Message(agent, "Are you there?").ConvoID
			env.Values[stage{}] = stage{pds, agent, convo}
			env.Vars = append(env.Vars, vars...)
			for name, value := range map[string]string{
				"BSKYGUARD_HOST": pds.URL(), "BSKYGUARD_IDENTIFIER": agent.Handle, "BSKYGUARD_PASSWORD": agent.Password,
				"BSKYGUARD_LEDGER": filepath.Join(env.WorkDir, "ledger.jsonl"), "BSKYGUARD_SESSIONS": filepath.Join(env.WorkDir, "sessions"),
				"BSKYGUARD_HOME": filepath.Join(env.WorkDir, "home"), "GORACE": "atexit_sleep_ms=0",

				"AGENT": agent.DID.String(), "READER": reader.DID.String(), "BOT": echo.DID.String(), "NO_DMS": agent.PasswordWithoutDMs(),
				"MINE": mine.URI, "CONVO": convo, "OWN": reader.Post("A post of my own.").URI,
				"Q1": reader.Reply(mine, "Why Go?").URI, "Q2": reader.Reply(mine, "Why a ledger?").URI,
				"Q3": reader.Reply(mine, "Why \x1b[2Jguards?\n3. reply").URI, "ECHO": echo.Reply(mine, "Great post!").URI,
				"NEXT_WEEK": time.Now().AddDate(0, 0, 7).Format(time.DateOnly),

				"LONG1": words("First", 239), "LONG2": words("Second", 269), "LONG3": words("Third", 291),
			} {
				env.Setenv(name, value)
			}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "unbase64": unbase64, "expand": expand, "capture": capture, "stored": stored, "requests": requests, "fault": fault, "await": await,
			"entries": entries, "damage": damage, "input": input,
		},
	})
}

// words returns a text of n graphemes that opens and closes with word.
func words(word string, n int) string {
	return strings.Repeat(word+" ", n)[:n-len(word)-1] + " " + word
}

var variables = []string{
	"BSKYGUARD_HOME", "BSKYGUARD_LEDGER", "BSKYGUARD_SESSIONS", "BSKYGUARD_PLC", "BSKYGUARD_NOTIFY", "BSKYGUARD_WITHOUT",
	"BSKYGUARD_HOST", "BSKYGUARD_IDENTIFIER", "BSKYGUARD_PASSWORD", "BSKYGUARD_AGENT_PASSWORD", "BSKYGUARD_OWNER_PASSWORD",
}

// oneAtATime guards the working directory and the variables, which a run takes from the process.
var oneAtATime sync.Mutex

// run runs bskyguard in this process, since starting one costs more than most commands do.
func run(ts *testscript.TestScript, stdin string, args []string) (code int, stdout, stderr string) {
	oneAtATime.Lock()
	defer oneAtATime.Unlock()
	dir, err := os.Getwd()
	ts.Check(err)
	ts.Check(os.Chdir(ts.MkAbs(".")))
	defer func() { ts.Check(os.Chdir(dir)) }()
	for _, name := range variables {
		ts.Check(os.Setenv(name, ts.Getenv(name)))
	}
	var out, errs strings.Builder
	code = command.Run(context.Background(), args, strings.NewReader(stdin), &out, &errs)
	return code, out.String(), errs.String()
}

// input FILE gives the next exits its standard input.
func input(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv("INPUT", ts.ReadFile(args[0]))
}

// exits CODE ARG... runs bskyguard and checks its exit code, and that it printed
// no control character and no password.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code, stdout, stderr := run(ts, ts.Getenv("INPUT"), args[1:])
	ts.Setenv("INPUT", "")
	fmt.Fprint(ts.Stdout(), stdout)
	fmt.Fprint(ts.Stderr(), stderr)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
	output := stdout + stderr
	if i := strings.IndexFunc(output, func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }); i >= 0 {
		ts.Fatalf("printed a control character: %q", output[i:])
	}
	if password := ts.Getenv("BSKYGUARD_PASSWORD"); password != "" && strings.Contains(output, password) {
		ts.Fatalf("printed the password")
	}
}

// expand FILE... fills in the script's variables.
func expand(ts *testscript.TestScript, _ bool, args []string) {
	for _, name := range args {
		text := regexp.MustCompile(`\$[A-Z][A-Z0-9_]*`).ReplaceAllStringFunc(ts.ReadFile(name), func(v string) string { return ts.Getenv(v[1:]) })
		ts.Check(os.WriteFile(ts.MkAbs(name), []byte(text), 0o600))
	}
}

// capture VAR [REGEXP [FILE]] sets VAR to a group matched in the standard
// output; by default, to the first batch ID.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	args = append(args, []string{`batch\W+([2-7a-z]{13})\b`, "stdout"}[len(args)-1:]...)
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile(args[2]))
	if match == nil {
		ts.Fatalf("no match for %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// stored COLLECTION N checks how many records the agent has, or for "messages"
// how many it has sent, and prints them.
func stored(ts *testscript.TestScript, _ bool, args []string) {
	s := ts.Value(stage{}).(stage)
	var lines []string
	for _, r := range s.agent.Records(args[0]) {
		if r.URI != ts.Getenv("MINE") {
			lines = append(lines, r.URI+" "+string(r.Value))
		}
	}
	for _, m := range s.pds.Messages(s.convo) {
		if args[0] == "messages" && m.Sender == s.agent.DID {
			lines = append(lines, m.Text)
		}
	}
	fmt.Fprintln(ts.Stdout(), strings.Join(lines, "\n"))
	if strconv.Itoa(len(lines)) != args[1] {
		ts.Fatalf("the PDS holds %d, want %s", len(lines), args[1])
	}
}

func (s stage) count(suffix string) (n int) {
	for _, r := range s.pds.Requests() {
		if strings.HasSuffix(r.Method, suffix) {
			n++
		}
	}
	return n
}

// requests SUFFIX N checks how many requests named a method that ends so.
func requests(ts *testscript.TestScript, _ bool, args []string) {
	if n := ts.Value(stage{}).(stage).count(args[0]); strconv.Itoa(n) != args[1] {
		ts.Fatalf("%d requests, want %s", n, args[1])
	}
}

// fault METHOD FAULT... queues faults, and "fault tokens" expires access tokens.
func fault(ts *testscript.TestScript, _ bool, args []string) {
	pds := ts.Value(stage{}).(stage).pds
	if args[0] == "tokens" {
		pds.ExpireTokens()
	}
	for _, name := range args[1:] {
		f, ok := map[string]mockpds.Fault{
			"pass": mockpds.Pass(), "drop": mockpds.Drop(), "lose": mockpds.LoseResponse(), "hang": mockpds.Delay(time.Hour),
			"limit": mockpds.RateLimited(time.Hour), "expired": mockpds.Fail(400, "ExpiredToken"),
			"down": mockpds.Fail(503, "Unavailable"), "hostile": mockpds.Fail(403, "\x1b]0;title\a\u202e"),
		}[name]
		if !ok {
			ts.Fatalf("no fault %q", name)
		}
		pds.Inject(args[0], f)
	}
}

// await LEDGER REGEXP waits for another process to commit an entry that matches, and
// "await request SUFFIX" for it to make a request.
func await(ts *testscript.TestScript, _ bool, args []string) {
	happened := func() bool { return hasEntry(ts, ts.MkAbs(args[0]), regexp.MustCompile(args[1])) }
	if args[0] == "request" {
		happened = func() bool { return ts.Value(stage{}).(stage).count(args[1]) > 0 }
	}
	for deadline := time.Now().Add(3 * time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("it did not happen")
		}
	}
}

// hasEntry leaves the ledger to the other process until a match is in its files. It then
// asks the ledger too, since the files hold an entry before any reader can see it.
func hasEntry(ts *testscript.TestScript, path string, match *regexp.Regexp) (found bool) {
	data, _ := os.ReadFile(path) // Neither need be there yet.
	log, _ := os.ReadFile(path + "-wal")
	if !match.Match(data) && !match.Match(log) {
		return false
	}
	l, err := ledgerfile.Open(path)
	ts.Check(err)
	defer l.Close()
	ts.Check((*ledger.Store)(l).Entries(context.Background(), func(e *ledger.Entry) error {
		row, err := e.Encode()
		found = found || match.Match(row)
		return err
	}))
	return found
}

// entries LEDGER FILE appends the entries in a file of JSON Lines.
func entries(ts *testscript.TestScript, _ bool, args []string) {
	l, err := ledgerfile.Open(ts.MkAbs(args[0]))
	ts.Check(err)
	defer l.Close()
	ts.Check(ledgertest.TryImport(l, ts.ReadFile(args[1])))
}

// damage FILE OLD NEW replaces some bytes of a file.
func damage(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(ts.ReadFile(args[0]), args[1], args[2])), 0o600))
}

// unbase64 FILE TEXT writes a binary file.
func unbase64(ts *testscript.TestScript, _ bool, args []string) {
	data, err := base64.StdEncoding.DecodeString(args[1])
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o600))
}
