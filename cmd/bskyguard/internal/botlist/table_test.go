package botlist_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/botlist"
)

func TestSpreadsheetsReadAsACleanList(t *testing.T) {
	for name, text := range map[string]string{
		"a header":            "account,reason\none.test,\"quick, and wrong\"\ndid:plc:two,\n",
		"a typed header":      "Handle reason\none.test quick, and wrong\ndid:plc:two\n",
		"one heading":         "Bots\none.test quick, and wrong\ndid:plc:two\n",
		"a title":             "Accounts;\nExported on 1 May;\n;\nBot handle;Why\none.test;quick, and wrong\ndid:plc:two;\n",
		"sep":                 "sep=;\nHANDLE;NOTES\none.test;quick, and wrong\ndid:plc:two\n",
		"sep and no header":   "sep=;\none.test;quick, and wrong\ndid:plc:two;\n",
		"other columns":       "#\tAdded\tReason\tProfile URL\tAccount age\n#1\t2026-05-01\tquick, and wrong\thttps://bsky.app/profile/one.test\t3\n#2\t\t\tdid:plc:two\t\n",
		"a handle and a DID":  "Name,Handle,DID,Reason\nOne,one.test,,\"quick, and wrong\"\nTwo,two.test,did:plc:two,\n",
		"a cell of two lines": "account,reason\none.test,\"quick,\nand wrong\"\n,\n# a comment\ndid:plc:two,,,\n",
		"spaces and quotes":   "\"account\", \"reason\"\n one.test , \"quick, and wrong\"\n\"\",\"\"\n\"did:plc:two\",\"\"\n",
	} {
		t.Run(name, func(t *testing.T) {
			entries, err := botlist.Read(strings.NewReader(text))
			require.NoError(t, err)
			var got []string
			for _, e := range entries {
				got = append(got, e.Account.String()+"="+e.Reason)
				assert.Contains(t, strings.Split(text, "\n")[e.Line-1], e.Account.String())
			}
			assert.Equal(t, []string{"one.test=quick, and wrong", "did:plc:two="}, got)
		})
	}
}

func TestAColumnThatIsNoReasonIsLeftOut(t *testing.T) {
	got, err := botlist.Read(strings.NewReader("handle,followers\none.test,12\n"))
	require.NoError(t, err)
	assert.Equal(t, []botlist.Entry{{Line: 2, Account: "one.test"}}, got)
}

func TestAmbiguousSpreadsheets(t *testing.T) {
	for text, want := range map[string]string{
		"one.test,spam,2026-05-01\n":                    "line 1: it has more than two columns, and no header",
		"Konto;Grund\none.test;spam\n":                  "line 1: .* a table needs a header with a column named account",
		"1,one.test\n":                                  "line 1: .* a table needs a header",
		"one_test\ntwo.test\n":                          `line 1: "one_test" is not a DID`,
		"account,reason\none_test,bot\ntwo.test,bot\n":  `line 2: "one_test" is not a DID`,
		"account,Account\none.test,two.test\n":          "line 1: two columns have the same heading",
		"Bots\naccount,reason\n,spam\n":                 "line 3: column 1, which holds the accounts, is empty",
		"reason,account\nquick, and wrong,one.test\n":   "line 2: it has 3 cells, and the header has 2",
		"account,reason\none.test,\"spam\ntwo.test,x\n": "line 2: a quoted cell runs on",
		"account,reason\n":                              "it has no accounts",
	} {
		t.Run(text, func(t *testing.T) {
			got, err := botlist.Read(strings.NewReader(text))
			require.Error(t, err)
			assert.Regexp(t, "^"+want, err.Error())
			assert.Empty(t, got)
		})
	}
}

func TestAWideHeaderDoesNotWidenEveryRow(t *testing.T) {
	text := "account" + strings.Repeat(",", 16_000) + "reason\n" + strings.Repeat("one.test\n", 1000)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	entries, err := botlist.Read(strings.NewReader(text))
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.Len(t, entries, 1000)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(50<<20))
}
