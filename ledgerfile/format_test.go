package ledgerfile_test

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// The library wrote testdata/format1.jsonl, and it is never to be changed: it
// stands for the ledgers that users have.
func formatOneLedger(t *testing.T) *ledgerfile.Ledger {
	return ledgertest.Open(t, writeLedgerFile(t, readLedgerFile(t, "testdata/format1.jsonl")))
}

// formatEntryTypes reads the constants, so that a new one cannot be overlooked.
func formatEntryTypes(t *testing.T) (types []string) {
	for _, m := range regexp.MustCompile(`\bType = "(\w+)"`).FindAllStringSubmatch(readLedgerFile(t, "../internal/journal/entry.go"), -1) {
		types = append(types, m[1])
	}
	require.NotEmpty(t, types)
	return types
}

func TestFormatOneGivesTheSameReceipts(t *testing.T) {
	var want struct {
		At       time.Time
		Receipts []json.RawMessage
	}
	require.NoError(t, json.Unmarshal([]byte(readLedgerFile(t, "testdata/format1.receipts.json")), &want))

	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		mustCopy(t, open(), formatOneLedger(t))
		l, seen := open(), map[ledgerfile.State]bool{}
		l.SetClock(func() time.Time { return want.At })
		for _, receipt := range want.Receipts {
			var r ledgerfile.Receipt
			require.NoError(t, json.Unmarshal(receipt, &r))
			r, err := l.Receipt(t.Context(), r.Batch)
			require.NoError(t, err)
			got, err := json.Marshal(r)
			require.NoError(t, err)
			assert.JSONEq(t, string(receipt), string(got))
			for _, it := range r.Items {
				seen[it.State] = true
			}
		}
		assert.Len(t, seen, len(ledgerfile.States()))

		bots, err := l.Bots(t.Context())
		require.NoError(t, err)
		require.Len(t, bots, 1)
		assert.Equal(t, 2, bots[0].Count)
	})
}

// A field that was renamed or dropped would be missing from a row written again.
func TestFormatOneHoldsEveryTypeAndLosesNoField(t *testing.T) {
	found := map[string]bool{}
	for _, row := range ledgertest.Rows(t, formatOneLedger(t)) {
		e, err := journal.Decode([]byte(row))
		require.NoError(t, err)
		again, err := e.Encode()
		require.NoError(t, err)
		assert.JSONEq(t, row, string(again))
		found[string(e.Type)] = true
	}
	for _, name := range formatEntryTypes(t) {
		assert.True(t, found[name], "no %s entry", name)
	}
}

// A request is matched with the keys that an earlier release stored.
func TestFormatOneKeysAreStillMadeTheSameWay(t *testing.T) {
	drafts := 0
	require.NoError(t, (*journal.Journal)(formatOneLedger(t)).Entries(t.Context(), func(e *journal.Entry) error {
		for _, d := range e.Drafts {
			assert.Equal(t, d.Key, d.Op.Key(e.Account), "%s", d.Record)
			drafts++
		}
		return nil
	}))
	assert.NotZero(t, drafts)
}

func TestFormatIsDocumented(t *testing.T) {
	page := readLedgerFile(t, "../docs/ledger.md")
	for _, name := range formatEntryTypes(t) {
		assert.True(t, strings.Contains(page, "\n| `"+name+"` |"), "type %s", name)
	}
	var walk func(reflect.Type)
	walk = func(typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Slice, reflect.Pointer:
			walk(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
					assert.True(t, strings.Contains(page, "`"+name+"`"), "field %s of %s", name, typ)
				}
				if field.IsExported() {
					walk(field.Type)
				}
			}
		}
	}
	walk(reflect.TypeFor[journal.Entry]())
}

func TestFormatFromALaterReleaseIsRefused(t *testing.T) {
	first := verdictLines(t, 1, "kept")[0]
	for name, content := range map[string]string{
		"the same fields":    first + strings.Replace(first, `"v":1`, `"v":2`, 1),
		"other field types":  first + `{"at":7,"type":{},"v":2}` + "\n",
		"without a newline":  first + `{"v":2}`,
		"from its first row": `{"v":2}` + "\n",
	} {
		t.Run(name, func(t *testing.T) {
			path := writeLedgerFile(t, content)
			_, opening := ledgerfile.Open(path)
			_, repairing := ledgerfile.Repair(t.Context(), path)
			for _, err := range []error{opening, repairing} {
				assert.ErrorIs(t, err, ledgerfile.ErrNewerFormat)
				assert.ErrorContains(t, err, "upgrade bskyguard (the row has format 2, and this release reads 1)")
			}
			assert.Equal(t, content, readLedgerFile(t, path))
		})
	}
}
