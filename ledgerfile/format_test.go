package ledgerfile_test

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// Release 0.1 wrote testdata/format1.jsonl, and 0.2 format2.jsonl. Neither is ever
// to be changed: they stand for the ledgers that users have.
var frozenFormats = []string{"format1", "format2"}

func frozenLedger(t *testing.T, format string) *ledgerfile.Ledger {
	l := ledgerfile.Memory()
	ledgertest.Import(t, l, readLedgerFile(t, "testdata/"+format+".jsonl"))
	return l
}

// formatEntryTypes reads the constants, so that a new one cannot be overlooked.
func formatEntryTypes(t *testing.T) (types []string) {
	sources, err := filepath.Glob("../internal/ledger/*.go")
	require.NoError(t, err)
	for _, source := range sources {
		for _, m := range regexp.MustCompile(`\bType = "(\w+)"`).FindAllStringSubmatch(readLedgerFile(t, source), -1) {
			types = append(types, m[1])
		}
	}
	require.NotEmpty(t, types)
	return types
}

// formatFields returns the name of each field that typ has in JSON, at any depth.
func formatFields(typ reflect.Type) (names []string) {
	switch typ.Kind() {
	case reflect.Slice, reflect.Pointer:
		return formatFields(typ.Elem())
	case reflect.Struct:
		for field := range typ.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				names = append(names, name)
			}
			if field.IsExported() {
				names = append(names, formatFields(field.Type)...)
			}
		}
	}
	return names
}

// eachFrozenLedger checks the receipts of a frozen ledger in each kind of store, and
// then hands the ledger and the states that it holds to test.
func eachFrozenLedger(t *testing.T, format string, test func(*testing.T, *ledgerfile.Ledger, map[ledgerfile.State]bool)) {
	var want struct {
		At       time.Time
		Receipts []json.RawMessage
	}
	require.NoError(t, json.Unmarshal([]byte(readLedgerFile(t, "testdata/"+format+".receipts.json")), &want))

	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		// After Copy, the unsent items would await approval.
		upgraded := ledgertest.Open(t, writeLedgerFile(t, readLedgerFile(t, "testdata/"+format+".jsonl")))
		ledgertest.Import(t, open(), strings.Join(ledgertest.Rows(t, upgraded), "\n"))
		l, seen := open(), map[ledgerfile.State]bool{}
		l.SetClock(func() time.Time { return want.At })
		for _, receipt := range want.Receipts {
			var r ledgerfile.Receipt
			require.NoError(t, json.Unmarshal(receipt, &r))
			r, err := l.Receipt(t.Context(), r.Batch)
			require.NoError(t, err)
			got, err := json.Marshal(r)
			require.NoError(t, err)
			if r.Items[0].CID == ledger.ErasedCID { // It could confirm a guess at the text.
				receipt = regexp.MustCompile(`"cid": ?"\w+"`).ReplaceAll(receipt, []byte(`"cid":"erased"`))
			}
			got = regexp.MustCompile(`,"futureUri":"[^"]*"`).ReplaceAll(got, nil) // Those releases gave a draft no address.
			assert.JSONEq(t, string(receipt), string(got))
			for _, it := range r.Items {
				seen[it.State] = true
			}
		}
		test(t, l, seen)
	})
}

func TestFormatOneGivesTheSameReceipts(t *testing.T) {
	eachFrozenLedger(t, "format1", func(t *testing.T, l *ledgerfile.Ledger, seen map[ledgerfile.State]bool) {
		assert.Len(t, seen, 8, "every state that release 0.1 has")
		bots, err := l.Bots(t.Context())
		require.NoError(t, err)
		require.Len(t, bots, 1)
		assert.Equal(t, 2, bots[0].Count)
	})
}

func TestFormatTwoGivesTheSameReceipts(t *testing.T) {
	eachFrozenLedger(t, "format2", func(t *testing.T, l *ledgerfile.Ledger, seen map[ledgerfile.State]bool) {
		assert.True(t, seen[ledgerfile.Sent] && seen[ledgerfile.AwaitingApproval] && seen[ledgerfile.Unknown], seen)
		optOuts, err := l.OptOuts(t.Context())
		require.NoError(t, err)
		require.Len(t, optOuts, 1)
		assert.Equal(t, "asked in a reply", optOuts[0].Reason)
	})
}

// A field that was renamed or dropped would be missing from a row written again.
func TestFrozenLedgersLoseNoField(t *testing.T) {
	for _, format := range frozenFormats {
		rows := ledgertest.Rows(t, frozenLedger(t, format))
		for i, row := range slices.Collect(strings.Lines(readLedgerFile(t, "testdata/"+format+".jsonl"))) {
			assert.JSONEq(t, regexp.MustCompile(`^{"v":\d,`).ReplaceAllString(row, "{"), rows[i])
		}
	}
}

// A request is matched with the keys that an earlier release stored.
func TestFrozenKeysAreStillMadeTheSameWay(t *testing.T) {
	for _, format := range frozenFormats {
		drafts := 0
		require.NoError(t, (*ledger.Store)(frozenLedger(t, format)).Entries(t.Context(), func(e *ledger.Entry) error {
			for _, d := range e.Drafts {
				if !d.Erased { // Its key is that of the text that it had.
					assert.Equal(t, d.Key, d.Op.Key(e.Account), "%s", d.Record)
					drafts++
				}
			}
			return nil
		}))
		assert.NotZero(t, drafts)
	}
}

func TestFormatIsDocumented(t *testing.T) {
	page := readLedgerFile(t, "../docs/ledger.md")
	for _, name := range formatEntryTypes(t) {
		assert.True(t, strings.Contains(page, "\n| `"+name+"` |"), "type %s", name)
	}
	for _, name := range formatFields(reflect.TypeFor[ledger.Entry]()) {
		assert.True(t, strings.Contains(page, "`"+name+"`"), "field %s", name)
	}
}
