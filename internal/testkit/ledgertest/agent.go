package ledgertest

import (
	"fmt"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// Guard returns c guarded by l, with retries that take no time.
func Guard(c *xrpc.Client, l *ledgerfile.Ledger, opts ...guardedxrpc.Option) *guardedxrpc.Client {
	return guardedxrpc.New(c, append(opts, guardedxrpc.WithLedger(l), guardedxrpc.WithRetries(3, time.Millisecond))...)
}

// States returns the state of each item of a batch.
func States(t testing.TB, l *ledgerfile.Ledger, batchID string) (states []ledgerfile.State) {
	t.Helper()
	r, err := l.Receipt(t.Context(), batchID)
	require.NoError(t, err)
	for _, it := range r.Items {
		states = append(states, it.State)
	}
	return states
}

// A Story is an agent with a reader to answer, on a mock PDS.
type Story struct {
	PDS      *mockpds.Server
	Agent    *mockpds.Account
	Reader   *mockpds.Account
	Question string // the URI of the reader's post
	Convo    string
}

// NewStory starts a mock PDS for the length of the test.
func NewStory(t testing.TB) Story {
	pds := mockpds.New(t)
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	return Story{pds, agent, reader, reader.Post("Why Go?").URI, agent.Convo(reader)}
}

// Client returns a new client for the agent, guarded by l.
func (s Story) Client(l *ledgerfile.Ledger, opts ...guardedxrpc.Option) *guardedxrpc.Client {
	return Guard(s.Agent.Client(), l, opts...)
}

// Messages returns n different messages to the reader. A message has no key,
// so only the ledger keeps it from being stored twice.
func (s Story) Messages(n int) (items []batchctx.Item) {
	for _, text := range MessageTexts(n) {
		items = append(items, batchctx.Message(s.Convo, text))
	}
	return items
}

// MessageTexts returns the texts of [Story.Messages].
func MessageTexts(n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprintf("%c%d", 'a'+i, i))
	}
	return texts
}

// Received returns the texts of the messages that the PDS stored.
func (s Story) Received() (texts []string) {
	for _, m := range s.PDS.Messages(s.Convo) {
		texts = append(texts, m.Text)
	}
	return texts
}

// Post makes a post by plain XRPC, as a program that knows nothing of the guard does.
func (s Story) Post(t testing.TB, l *ledgerfile.Ledger, text string) error {
	post := &bsky.FeedPost{Text: text, CreatedAt: syntax.DatetimeNow().String()}
	_, err := atproto.RepoCreateRecord(t.Context(), s.Client(l, guardedxrpc.AutoSeal()), &atproto.RepoCreateRecord_Input{
		Repo: s.Agent.DID.String(), Collection: "app.bsky.feed.post", Record: &lexutil.LexiconTypeDecoder{Val: post},
	})
	return err
}
