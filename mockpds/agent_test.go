package mockpds_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/bskyguard/bskyguard/mockpds"
)

const (
	createRecord = "com.atproto.repo.createRecord"
	when         = "2026-01-02T03:04:05Z"
)

// A logger that indigo imports starts a goroutine in its init.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

func write(ctx context.Context, c *xrpc.Client, collection string, record lexutil.CBOR) (mockpds.Record, error) {
	out, err := atproto.RepoCreateRecord(ctx, c, &atproto.RepoCreateRecord_Input{
		Repo: c.Auth.Did, Collection: collection, Record: &lexutil.LexiconTypeDecoder{Val: record},
	})
	if err != nil {
		return mockpds.Record{}, err
	}
	return mockpds.Record{URI: out.Uri, CID: out.Cid}, nil
}

func mustWrite(t *testing.T, a *mockpds.Account, collection string, record lexutil.CBOR) mockpds.Record {
	t.Helper()
	r, err := write(t.Context(), a.Client(), collection, record)
	require.NoError(t, err)
	return r
}

func post(ctx context.Context, c *xrpc.Client, text string) error {
	_, err := write(ctx, c, posts, &bsky.FeedPost{Text: text, CreatedAt: when})
	return err
}

func strong(r mockpds.Record) *atproto.RepoStrongRef {
	return &atproto.RepoStrongRef{Uri: r.URI, Cid: r.CID}
}

func texts(a *mockpds.Account) (all []string) {
	for _, r := range a.Posts() {
		all = append(all, r.Text())
	}
	return all
}

const lost = "no answer"

// outcome gives an error the form of answer.Outcome.
func outcome(err error) string {
	if err == nil {
		return ok
	}
	status, answered := errors.AsType[*xrpc.Error](err)
	body, named := errors.AsType[*xrpc.XRPCError](err)
	if !answered || !named {
		return lost
	}
	return strconv.Itoa(status.StatusCode) + " " + body.ErrStr
}

func outcomeOf[T any](_ T, err error) string { return outcome(err) }

// clock moves only when it is told to.
type clock struct{ elapsed atomic.Int64 }

func (c *clock) now() time.Time {
	return time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC).Add(time.Duration(c.elapsed.Load()))
}

func (c *clock) advance(d time.Duration) { c.elapsed.Add(int64(d)) }
