package bench_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func tempPath(tb testing.TB) string { return filepath.Join(tb.TempDir(), "ledger.db") }

func open(tb testing.TB, path string) *ledgerfile.Ledger {
	l, err := ledgerfile.Open(path)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, l.Close()) })
	return l
}

// guard leaves every default guard and lint on. Only the write limits are
// raised, since a benchmark does a day's work in seconds.
func guard(c *xrpc.Client, l *ledgerfile.Ledger) *xrpc.Client {
	return guardedxrpc.Wrap(c, guardedxrpc.WithLedger(l), guardedxrpc.AutoSeal(), guardedxrpc.WithWriteLimits(math.MaxInt, math.MaxInt))
}

// create is how an agent written for bare indigo posts, or answers parent.
func create(ctx context.Context, c *xrpc.Client, text string, parent *atproto.RepoStrongRef) error {
	post := &bsky.FeedPost{Text: text, CreatedAt: syntax.DatetimeNow().String()}
	if parent != nil {
		post.Reply = &bsky.FeedPost_ReplyRef{Root: parent, Parent: parent}
	}
	_, err := atproto.RepoCreateRecord(ctx, c, &atproto.RepoCreateRecord_Input{
		Repo: c.Auth.Did, Collection: "app.bsky.feed.post", Record: &lexutil.LexiconTypeDecoder{Val: post},
	})
	return err
}

func send(tb testing.TB, c *xrpc.Client, items ...batchctx.Item) {
	r, err := guardedxrpc.Send(tb.Context(), c, items...)
	require.NoError(tb, err)
	require.Equal(tb, len(items), r.Count(ledgerfile.Sent))
}

// An author writes texts of about 60 to 280 graphemes that the guards pass:
// no two are the same, and two in three are short.
type author struct{ written int }

const vocabulary = "the a build cache server reader thread version config log test value was is looks runs " +
	"stale slower newer missing after before because when with without that your every first"

func (a *author) text() string {
	a.written++
	random, words := rand.New(rand.NewPCG(1, uint64(a.written))), strings.Fields(vocabulary)
	text := fmt.Sprintf("No%d", a.written)
	for length := 50 + 130*(a.written%3/2) + random.IntN(70); len(text) < length; {
		text += " " + words[random.IntN(len(words))]
	}
	return text + fmt.Sprintf(", see step %d.", a.written)
}

func (a *author) replies(parents []*atproto.RepoStrongRef) []batchctx.Item {
	items := make([]batchctx.Item, len(parents))
	for i, parent := range parents {
		items[i] = batchctx.Reply(parent.Uri, a.text())
	}
	return items
}
