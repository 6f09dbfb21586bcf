package botlist_test

import (
	"encoding/csv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/botlist"
)

func FuzzAListIsTheSameAsATable(f *testing.F) {
	f.Add("# bots\n@Bot.test says \"hi\", often\n\nhttps://bsky.app/profile/did:plc:abc;loops\n")
	f.Add("sep=;\nOur bots\nName;Handle;DID;Notes\nA;a.test;;\"two\nlines\"\n#2;;did:web:b.test;\n")
	f.Add("handle\treason\nat://a.test\tx\n")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.Contains(text, "\r") || strings.HasPrefix(text, "\ufeff") {
			return
		}
		entries, fault := botlist.Read(strings.NewReader(text))
		saved, err := botlist.Read(strings.NewReader("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")))
		require.Equal(t, entries, saved)
		if fault != nil {
			require.EqualError(t, err, fault.Error())
			require.Regexp(t, `^(line \d+|it has no accounts)`, fault.Error())
			return
		}

		// A bot that is added at the end is read, unless the list is refused.
		if longer, err := botlist.Read(strings.NewReader(text + "\nadded.test")); err == nil && !strings.Contains(text, `"`) {
			require.Len(t, longer, len(entries)+1)
		}

		rows := [][]string{{"account", "reason"}}
		for i, e := range entries {
			rows, entries[i].Line = append(rows, []string{e.Account.String(), e.Reason}), i+2
		}
		var table strings.Builder
		require.NoError(t, csv.NewWriter(&table).WriteAll(rows))
		again, err := botlist.Read(strings.NewReader(table.String()))
		require.NoError(t, err, table.String())
		require.Equal(t, entries, again)
	})
}
