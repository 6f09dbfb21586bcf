package bench_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/audit"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const repoSize = 100_000

// BenchmarkFirstAudit audits a repo of posts that are all older than the ledger, and
// then one in which all were written outside it.
func BenchmarkFirstAudit(b *testing.B) {
	before := time.Now()
	pds, account := frozenRepo(b)
	for _, c := range []struct {
		name    string
		began   time.Time
		outside int
	}{{"older", time.Now(), 0}, {"outside", before, repoSize}} {
		b.Run(c.name, func(b *testing.B) {
			_, process := peak(func() {
				for b.Loop() {
					ledger := open(b, tempPath(b))
					ledger.SetClock(func() time.Time { return c.began })
					require.NoError(b, ledger.RecordSkip(b.Context(), ledgerfile.Skip{Target: "convo", Reason: "the ledger's first entry"}))
					ledger.SetClock(nil)
					a := audit.Auditor{Client: atclient.NewAPIClient(pds), Ledger: ledger, Account: account}
					r, err := a.Audit(b.Context(), time.Time{})
					require.NoError(b, err)
					require.Equal(b, c.outside, len(r.Outside))
				}
			})
			b.ReportMetric(process, "peak-process-MB")
		})
	}
}

// frozenRepo serves the mock's answers about a large repo from files, so that the
// mock's own memory is not counted.
func frozenRepo(b *testing.B) (url string, did syntax.DID) {
	pds, texts, dir := mockpds.NewServer(), author{}, b.TempDir()
	account := pds.Account("large.test")
	for range repoSize {
		account.Post(texts.text())
	}
	client := account.Client()
	for _, method := range []string{"com.atproto.sync.getLatestCommit", "com.atproto.sync.getRepo"} {
		resp, err := client.Client.Get(fmt.Sprintf("%s/xrpc/%s?did=%s", client.Host, method, account.DID))
		require.NoError(b, err)
		body, err := io.ReadAll(resp.Body)
		require.NoError(b, err)
		require.NoError(b, resp.Body.Close())
		require.NoError(b, os.WriteFile(filepath.Join(dir, method), body, 0o600))
	}
	server := httptest.NewServer(http.StripPrefix("/xrpc", http.FileServer(http.Dir(dir))))
	b.Cleanup(server.Close)
	return server.URL, account.DID
}

// BenchmarkSearch looks for what is nowhere in the large ledger, and so reads all of it.
func BenchmarkSearch(b *testing.B) {
	path := history(b, *large)
	for name, q := range map[string]ledgerfile.Query{
		"words":  {Words: "seventeen refunds"},
		"script": {Words: "返金"},
		"person": {Words: "@nobody.test", Person: "did:web:nobody.test"},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				ledger := open(b, path)
				found, err := ledger.Search(b.Context(), q)
				require.NoError(b, err)
				require.Empty(b, found)
				require.NoError(b, ledger.Close())
			}
		})
	}
}
