package project_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/mockpds"
)

// "Change the manual" in docs/contributing.md describes the marks that this file reads.
var (
	exitsWith = regexp.MustCompile(`# exits with (\d+)`)
	question  = regexp.MustCompile(`\[Y/n\] (\w+)$`)
	printed   = regexp.MustCompile(`BATCH|AGENT_PASSWORD`)
	// placeholder matches a word in capitals, and the addresses that differ in a test.
	placeholder = regexp.MustCompile(`\b[A-Z_]+\b|http://127\.0\.0\.1:259[01]|https://bsky\.social`)
)

const (
	setUp = `$ bskyguard setup shop.example.com --json
"agentPassword":"AGENT_PASSWORD"
`
	twoDrafts = `$ echo '[{"kind": "reply", "parent": "POST", "text": "Yes, we have some."},
    {"kind": "post", "text": "You will get a refund today."}]' | bskyguard send - # exits with 4
`
)

// doneBefore is what the reader of a page is taken to have done already.
var doneBefore = map[string]string{
	"mcp.md":         setUp,
	"plans.md":       setUp,
	"house-rules.md": setUp + twoDrafts,
	"owner.md":       setUp + twoDrafts,
	"production.md":  setUp + twoDrafts,
	"ledger.md":      setUp + twoDrafts,
}

func TestShellExamplesWork(t *testing.T) {
	for _, program := range []string{"bash", "curl", "jq", "openssl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("the examples need " + program)
		}
	}
	bin := t.TempDir()
	_, err := testbed.Build(t.Context(), bin)
	require.NoError(t, err)

	for name, page := range manual(t) {
		if !slices.ContainsFunc(blocks(page), block.runs) {
			continue
		}
		t.Run(filepath.Base(name), func(t *testing.T) {
			t.Parallel()
			term := newTerminal(t, bin)
			term.follow(block{language: "console", text: doneBefore[filepath.Base(name)]})
			for _, b := range blocks(page) {
				term.follow(b)
			}
		})
	}
}

func (b block) runs() bool {
	return (b.language == "sh" || b.language == "console") && !strings.HasPrefix(b.text, "# Needs ")
}

// A step is a command, and the lines that the page says it prints.
type step struct {
	command string
	output  []string
}

func (b block) steps() (steps []step) {
	for line := range strings.Lines(b.text) {
		last := len(steps) - 1
		switch command, hasPrompt := strings.CutPrefix(line, "$ "); {
		case hasPrompt || b.language == "sh":
			steps = append(steps, step{command: command})
		case strings.HasPrefix(line, "    ") && steps[last].output == nil:
			steps[last].command += line
		default:
			steps[last].output = append(steps[last].output, squeeze(line))
		}
	}
	return steps
}

// A terminal is one reader's shell, with a home folder and a mock PDS of its own.
type terminal struct {
	t      *testing.T
	home   string
	env    []string
	values map[string]string // of the placeholders
	shop   *mockpds.Account
}

func newTerminal(t *testing.T, bin string) *terminal {
	pds, home := mockpds.New(t), t.TempDir()
	shop := pds.Account("shop.example.com")
	pds.Account("echo.example.com")
	return &terminal{
		t: t, home: home, shop: shop,
		env: []string{
			"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + home, "BSKYGUARD_HOME=" + filepath.Join(home, ".config", "bskyguard"),
			// A reader's setup finds the host, and asks for the password.
			"BSKYGUARD_HOST=" + pds.URL(), "BSKYGUARD_PASSWORD=" + shop.PasswordWithoutDMs(),
		},
		values: map[string]string{
			"https://bsky.social": pds.URL(),
			"APP_PASSWORD":        shop.PasswordWithoutDMs(),
			"POST":                pds.Account("reader.example.com").Post("@shop.example.com Is there rye today?").URI,
		},
	}
}

// follow saves a block that has a file name, and runs one that has commands.
func (term *terminal) follow(b block) {
	if b.file != "" {
		require.NoError(term.t, os.WriteFile(filepath.Join(term.home, b.file), []byte(term.filled(b.text)), 0o600))
	}
	if !b.runs() {
		return
	}
	for _, s := range b.steps() {
		if strings.HasPrefix(s.command, "bskyguard audit") {
			// The page's reader has a bot that went round the guard.
			term.shop.Post("Everything is half price!")
		}
		if command, _, isServer := strings.Cut(s.command, "# keeps running"); isServer {
			term.serve(command)
		} else {
			term.expect(s, term.run(s))
		}
	}
}

func (term *terminal) filled(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(word string) string {
		if value, ok := term.values[word]; ok {
			return value
		}
		return word
	})
}

// shell returns a process for command, which has the variables that earlier ones exported.
func (term *terminal) shell(command string) *exec.Cmd {
	const keepVariables = `set -o pipefail; [ ! -f ~/.exported ] || . ~/.exported; trap 'export -p >~/.exported' EXIT; `
	cmd := exec.CommandContext(term.t.Context(), "bash", "-c", keepVariables+term.filled(command))
	cmd.Dir, cmd.Env = term.home, term.env
	return cmd
}

// run checks the exit code of a step, and returns all that it printed.
func (term *terminal) run(s step) string {
	cmd := term.shell(s.command)
	for _, line := range s.output {
		if answer := question.FindStringSubmatch(line); answer != nil {
			cmd.Stdin = strings.NewReader(answer[1] + "\n")
		}
	}
	want := "0"
	if code := exitsWith.FindStringSubmatch(s.command); code != nil {
		want = code[1]
	}
	out, err := cmd.CombinedOutput()
	require.Equal(term.t, want, strconv.Itoa(cmd.ProcessState.ExitCode()), "$ %s%s%v", s.command, out, err)
	return string(out)
}

// expect finds the step's lines in out, in their order, and notes the values that they name.
func (term *terminal) expect(s step, out string) {
	rest := squeeze(out)
	for _, line := range s.output {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*?")
		found := regexp.MustCompile(printed.ReplaceAllString(pattern, `(\w+)`)).FindStringSubmatch(rest)
		require.NotNil(term.t, found, "the line %q is not in:\n$ %s%s", line, s.command, out)
		for i, name := range printed.FindAllString(line, -1) {
			term.values[name] = found[i+1]
		}
		_, rest, _ = strings.Cut(rest, found[0])
	}
}

// serve starts the gateway on free ports, which then stand for the manual's.
func (term *terminal) serve(command string) {
	command = strings.Replace(command, "--owner-addr :2591", "", 1)
	cmd := term.shell("exec " + command + " --addr :0 --owner-addr :0")
	var log strings.Builder
	cmd.Stderr = &log
	stdout, err := cmd.StdoutPipe()
	require.NoError(term.t, err)
	require.NoError(term.t, cmd.Start())
	term.t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test has killed it.

	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if url, ok := strings.CutPrefix(lines.Text(), "Agent's PDS"); ok {
			term.values["http://127.0.0.1:2590"] = strings.TrimSpace(url)
		}
		if url, ok := strings.CutPrefix(lines.Text(), "Owner's page"); ok {
			term.values["http://127.0.0.1:2591"] = strings.TrimSpace(url)
			return
		}
	}
	err = cmd.Wait()
	term.t.Fatalf("$ %s\n%s%v", command, &log, err)
}
