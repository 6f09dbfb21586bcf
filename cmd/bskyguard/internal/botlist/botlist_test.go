package botlist_test

import (
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/botlist"
)

func TestLines(t *testing.T) {
	for line, want := range map[string][2]string{
		"did:plc:abc":                      {"did:plc:abc", ""},
		"DID:PLC:ABC":                      {"did:plc:abc", ""},
		"did:example:AbC":                  {"did:example:AbC", ""},
		"at://did:plc:abc":                 {"did:plc:abc", ""},
		"  @Echo.Test\tanswers  at once ":  {"echo.test", "answers  at once"},
		"\u202a@echo.test\u202c":           {"echo.test", ""},
		"echo.test\u00a0see other.test":    {"echo.test", "see other.test"},
		"echo.test,quick, and never wrong": {"echo.test", "quick, and never wrong"},
		`echo.test "two.test runs it"`:     {"echo.test", "two.test runs it"},
		"echo.test;;":                      {"echo.test", ""},
		`"echo.test","says ""hi"", twice"`: {"echo.test", `says "hi", twice`},
		`echo.test "hi" and "bye"`:         {"echo.test", `"hi" and "bye"`},

		"https://bsky.app/profile/Echo.test/?ref=x spam":  {"echo.test", "spam"},
		"bsky.app/profile/did:plc:abc":                    {"did:plc:abc", ""},
		"https://bsky.app/profile/did%3Aplc%3Aabc#header": {"did:plc:abc", ""},
	} {
		t.Run(line, func(t *testing.T) {
			got, err := botlist.Read(strings.NewReader("# bots\n\n" + line))
			require.NoError(t, err)
			assert.Equal(t, []botlist.Entry{{Line: 3, Account: syntax.AtIdentifier(want[0]), Reason: want[1]}}, got)
		})
	}
}

func TestBadLines(t *testing.T) {
	for line, want := range map[string]string{
		"account,reason":       `"account" is not a DID, a handle or a profile URL`,
		"did:plc:":             "is not a DID",
		"echo.test, @two.test": "more than one account",
		"a.test, b.test asked": "more than one account",
		"a.test b.test: asked": "put quotes round",
		`"a.test","b.test"`:    "more than one account",
		"echo.test caf\xe9":    "not UTF-8",

		"https://bsky.app/profile/echo.test/post/3k": "is not a DID",
	} {
		t.Run(line, func(t *testing.T) {
			got, err := botlist.Read(strings.NewReader("good.test\n" + line + "\nfine.test\n"))
			require.ErrorContains(t, err, want)
			assert.Regexp(t, `^line 2\b`, err.Error())
			assert.Empty(t, got)
		})
	}
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	const clean = "one.test 自動返信\ntwo.test\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, text := range []string{clean, "\ufeff" + clean, utf16, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), clean + ",,\n \n"} {
		got, err := botlist.Read(strings.NewReader(text))
		require.NoError(t, err, "%q", text)
		assert.Equal(t, []botlist.Entry{{Line: 1, Account: "one.test", Reason: "自動返信"}, {Line: 2, Account: "two.test"}}, got, "%q", text)
	}
}

func TestAnOversizedLineOrTooManyAreRefused(t *testing.T) {
	_, err := botlist.Read(strings.NewReader("account,reason\n" + strings.Repeat(",", 1_000_000)))
	require.ErrorContains(t, err, "line 2 is over the limit of 20000 bytes")
	_, err = botlist.Read(strings.NewReader("one.test" + strings.Repeat("\n", 2_000_001)))
	require.ErrorContains(t, err, "over the limit of 2000000 lines")
}

func TestLimits(t *testing.T) {
	_, err := botlist.Read(strings.NewReader(strings.Repeat("a.test\n", botlist.MaxAccounts+1)))
	require.EqualError(t, err, "line 100001: a list holds at most 100000 accounts; split it")

	_, err = botlist.Read(strings.NewReader("# none\n"))
	require.ErrorContains(t, err, "no accounts")
}
