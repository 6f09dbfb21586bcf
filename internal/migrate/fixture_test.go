package migrate_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

var record = flag.Bool("record", false, "have the old releases write testdata again")

// fixtureDir stands in testdata for the directory that the ledger is in.
const fixtureDir = "/ledgers"

// A fixture is a copy of what an old release left of tellStory, and the receipts
// that it printed.
type fixture struct {
	path string

	At       time.Time
	Receipts []json.RawMessage
	Archived []json.RawMessage `json:",omitempty"`
}

func TestRecordFixtures(t *testing.T) {
	if !*record {
		t.Skip("writes testdata: run with -record")
	}
	for _, release := range releases {
		s, to := newShop(t, release), filepath.Join("testdata", release)
		s.tellStory()
		f := fixture{At: time.Now().UTC(), Receipts: s.receipts()}
		if release == "0.2" {
			f.Archived = s.receipts("--ledger", "archive.jsonl")
		}
		receipts, err := json.MarshalIndent(f, "", "\t")
		require.NoError(t, err)
		require.NoError(t, os.RemoveAll(to))
		write(t, filepath.Join(to, "receipts.json"), string(receipts)+"\n")
		for _, name := range filesIn(t, s.dir) {
			if strings.Contains(name, ".jsonl") {
				write(t, filepath.Join(to, name), strings.ReplaceAll(read(t, filepath.Join(s.dir, name)), s.dir, fixtureDir))
			}
		}
	}
}

func newFixture(t testing.TB, release string) *fixture {
	dir, from := t.TempDir(), filepath.Join("testdata", release)
	f := &fixture{path: filepath.Join(dir, "ledger.jsonl")}
	require.NoError(t, json.Unmarshal([]byte(read(t, filepath.Join(from, "receipts.json"))), f))
	for _, name := range filesIn(t, from) {
		if name != "receipts.json" {
			write(t, filepath.Join(dir, name), strings.ReplaceAll(read(t, filepath.Join(from, name)), fixtureDir, filepath.ToSlash(dir)))
		}
	}
	return f
}

// open opens the ledger at the time that it was recorded.
func (f *fixture) open(t testing.TB) *ledgerfile.Ledger {
	l := ledgertest.Open(t, f.path)
	l.SetClock(func() time.Time { return f.At })
	return l
}

func (f *fixture) beside(name string) string { return filepath.Join(filepath.Dir(f.path), name) }

// edit changes the ledger's text.
func (f *fixture) edit(t testing.TB, change func(string) string) {
	before := read(t, f.path)
	after := change(before)
	require.NotEqual(t, before, after)
	write(t, f.path, after)
}

// multiply makes the ledger n times as long, with batches that differ in their IDs.
func (f *fixture) multiply(t testing.TB, n int) {
	id := regexp.MustCompile(`"(batch|claim|replaces|replacedBy)": ?"([2-7a-z]{13})"`)
	rows, receipts := read(t, f.path), f.Receipts
	var all strings.Builder
	f.Receipts = nil
	for i := range n {
		renamed := fmt.Sprintf(`"$1":"${2}-%d"`, i)
		all.WriteString(id.ReplaceAllString(rows, renamed))
		for _, r := range receipts {
			f.Receipts = append(f.Receipts, id.ReplaceAll(r, []byte(renamed)))
		}
	}
	write(t, f.path, all.String())
}

// filesIn returns the relative paths of the files under dir.
func filesIn(t testing.TB, dir string) (names []string) {
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

// requireReceipts checks that l has the batches that an old release printed and no
// others, and says of each all that the release said.
func requireReceipts(t testing.TB, l *ledgerfile.Ledger, printed []json.RawMessage) {
	t.Helper()
	type receipt struct {
		Batch, Account, Sealed string
		Undo                   bool
		Items                  []map[string]any
	}
	got := map[string]receipt{}
	require.NoError(t, l.History(t.Context(), time.Time{}, func(r ledgerfile.Receipt) error {
		data, err := json.Marshal(r)
		require.NoError(t, err)
		var decoded receipt
		require.NoError(t, json.Unmarshal(data, &decoded))
		got[r.Batch] = decoded
		return nil
	}))
	require.Len(t, got, len(printed))
	for _, data := range printed {
		var want receipt
		require.NoError(t, json.Unmarshal(data, &want))
		r := got[want.Batch]
		require.Len(t, r.Items, len(want.Items), want.Batch)
		for i, it := range want.Items {
			if it["kind"] == "reply" && it["text"] == nil { // An erased text's hash is gone.
				require.Equal(t, "erased", r.Items[i]["cid"])
				delete(it, "cid")
			}
			require.Subset(t, r.Items[i], it)
		}
		want.Items, r.Items = nil, nil
		require.Equal(t, want, r)
	}
}
