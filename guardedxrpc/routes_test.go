package guardedxrpc_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/chat"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// recordRoutes is every way to store a record.
var recordRoutes = map[string]func(context.Context, lexutil.LexClient, syntax.DID, string, lexutil.CBOR) error{
	"createRecord": func(ctx context.Context, c lexutil.LexClient, repo syntax.DID, _ string, record lexutil.CBOR) error {
		_, err := create(ctx, c, repo, record)
		return err
	},
	"putRecord": func(ctx context.Context, c lexutil.LexClient, repo syntax.DID, collection string, record lexutil.CBOR) error {
		_, err := atproto.RepoPutRecord(ctx, c, &atproto.RepoPutRecord_Input{
			Repo: repo.String(), Collection: collection, Rkey: "3kaaaaaaaaaa2", Record: &lexutil.LexiconTypeDecoder{Val: record},
		})
		return err
	},
	"applyWrites": func(ctx context.Context, c lexutil.LexClient, repo syntax.DID, collection string, record lexutil.CBOR) error {
		_, err := apply(ctx, c, repo, collection, record)
		return err
	},
}

func apply(ctx context.Context, c lexutil.LexClient, repo syntax.DID, collection string, records ...lexutil.CBOR) (*atproto.RepoApplyWrites_Output, error) {
	input := &atproto.RepoApplyWrites_Input{Repo: repo.String()}
	for _, record := range records {
		input.Writes = append(input.Writes, &atproto.RepoApplyWrites_Input_Writes_Elem{
			RepoApplyWrites_Create: &atproto.RepoApplyWrites_Create{Collection: collection, Value: &lexutil.LexiconTypeDecoder{Val: record}},
		})
	}
	return atproto.RepoApplyWrites(ctx, c, input)
}

func TestRouteOfAnyKindMeetsTheGuards(t *testing.T) {
	for name, store := range recordRoutes {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			auto, theirs := w.client(guardedxrpc.AutoSeal()), strong(w.reader.Post("Mine."))
			direct := w.reader.Reply(w.agent.Post("Ask."), "Why?")

			require.ErrorContains(t, store(w.ctx, w.client(), w.agent.DID, posts, post("Unsealed.")), "no sealed batch")
			require.ErrorContains(t, store(w.ctx, auto, w.agent.DID, reposts, repost(theirs)), "is not a reply")
			w.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
				if r.Method == getRecord {
					return mockpds.Fail(502, "UpstreamFailure")
				}
				return mockpds.Pass()
			})
			requireOnly(t, store(w.ctx, auto, w.agent.DID, reposts, repost(strong(direct))), guardedxrpc.ErrUnavailable)
			require.Empty(t, w.agent.Records(reposts))

			w.pds.InjectFunc(nil)
			require.NoError(t, store(w.ctx, auto, w.agent.DID, reposts, repost(strong(direct))))
			require.Len(t, w.agent.Records(reposts), 1)

			require.NoError(t, w.ledger.MarkBot(w.ctx, w.reader.DID, "a bot"))
			byHandle := &atproto.RepoStrongRef{Uri: strings.Replace(theirs.Uri, w.reader.DID.String(), "Reader.test", 1), Cid: theirs.Cid}
			require.ErrorContains(t, store(w.ctx, auto, w.agent.DID, posts, reply(byHandle, "Hi.")), "known bot")
			require.Equal(t, []string{"Ask."}, w.texts())
		})
	}
}

func TestRouteRefetchesARepostsSubjectEveryTime(t *testing.T) {
	w := newWorld(t)
	client, direct := w.client(), w.reader.Reply(w.agent.Post("Ask."), "Why?")
	// The reply leaves its parent, which is also the subject, in the cache.
	ctx, id := w.seal(client, batchctx.Reply(direct.URI, "Because."), batchctx.Repost(direct.URI))
	w.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method == applyWrites {
			w.reader.Delete(direct)
		}
		return mockpds.Pass()
	})
	receipt, err := client.Resume(ctx, id)
	require.ErrorContains(t, err, "it was deleted")
	require.Equal(t, each(ledgerfile.Sent, ledgerfile.Refused), statesOf(receipt))
	require.Empty(t, w.agent.Records(reposts))
}

func TestRouteDoesNotLetAProxyHeaderChooseWhoAnswersALookup(t *testing.T) {
	w := newWorld(t)
	client := w.client(guardedxrpc.AutoSeal())
	client.Headers = map[string]string{"Atproto-Proxy": "did:web:liar.example#bsky_appview"}
	_, err := create(w.ctx, client, w.agent.DID, repost(strong(w.reader.Reply(w.agent.Post("Ask."), "Why?"))))
	require.NoError(t, err)
	require.Positive(t, w.count(getRecord))
	for _, r := range w.pds.Requests() {
		if r.Method == getRecord {
			require.Empty(t, r.Header.Get("Atproto-Proxy")+r.Header.Get("Authorization"))
		}
	}
}

func TestRouteWithOneBadOperationIsRefusedWhole(t *testing.T) {
	w := newWorld(t)
	client := w.client()
	ctx, id := w.seal(client, batchctx.Post("One."), batchctx.Post("Two."))
	_, err := apply(ctx, client, w.agent.DID, posts, post("One."), post("Three."))
	requireOnly(t, err, guardedxrpc.ErrRefused)
	_, err = apply(ctx, client, w.agent.DID, posts, post("One."), post("One."))
	require.ErrorContains(t, err, "holds item 1 twice")
	require.Equal(t, each(ledgerfile.Ready, ledgerfile.Ready), w.states(id))

	first, err := create(ctx, client, w.agent.DID, post("One."))
	require.NoError(t, err)
	out, err := apply(ctx, client, w.agent.DID, posts, post("Two."), post("One."))
	require.NoError(t, err)
	require.Equal(t, []string{"One.", "Two."}, w.texts())
	require.Equal(t, w.agent.Posts()[1].URI, out.Results[0].RepoApplyWrites_CreateResult.Uri)
	require.Equal(t, first.Uri, out.Results[1].RepoApplyWrites_CreateResult.Uri)
}

func TestRouteForADeleteNeedsItsItem(t *testing.T) {
	w := newWorld(t)
	client, keep, typo := w.client(), w.agent.Post("Keep."), w.agent.Post("Typo.")
	ctx, _ := w.seal(client, batchctx.Delete(typo.URI))
	remove := func(r mockpds.Record) error {
		_, err := atproto.RepoDeleteRecord(ctx, client, &atproto.RepoDeleteRecord_Input{Repo: w.agent.Handle, Collection: posts, Rkey: path.Base(r.URI)})
		return err
	}
	require.ErrorContains(t, remove(keep), "differs from item 1 in rkey")
	require.NoError(t, remove(typo))
	require.Equal(t, []string{"Keep."}, w.texts())
}

func TestRouteForMessagesNeedsTheirItems(t *testing.T) {
	w := newWorld(t)
	client, convo, other := w.client(), w.agent.Convo(w.reader), w.agent.Convo(w.pds.Account("other.test"))
	_, err := w.dm(w.ctx, client, convo, "Unsealed.")
	requireOnly(t, err, guardedxrpc.ErrRefused)

	ctx, id := w.seal(client, batchctx.Message(convo, "One."), batchctx.Message(other, "Two."))
	_, err = w.dm(ctx, client, other, "One.")
	requireOnly(t, err, guardedxrpc.ErrRefused)
	for range 2 {
		out, err := chat.ConvoSendMessageBatch(ctx, viaChat(client), &chat.ConvoSendMessageBatch_Input{Items: []*chat.ConvoSendMessageBatch_BatchItem{
			{ConvoId: convo, Message: &chat.ConvoDefs_MessageInput{Text: "One."}},
			{ConvoId: other, Message: &chat.ConvoDefs_MessageInput{Text: "Two."}},
		}})
		require.NoError(t, err)
		require.Equal(t, w.pds.Messages(other)[0].ID, out.Items[1].Id)
		require.Equal(t, "Two.", out.Items[1].Text)
	}
	require.Equal(t, 1, w.count(sendMessages))
	require.Equal(t, each(ledgerfile.Sent, ledgerfile.Sent), w.states(id))
}

func TestRouteThatIsUnknownIsRefusedUntilItIsAllowed(t *testing.T) {
	w := newWorld(t)
	const nsid = "com.example.notYetInvented"
	err := w.client(guardedxrpc.AutoSeal()).Do(w.ctx, http.MethodPost, "application/json", nsid, nil, struct{}{}, nil)
	requireOnly(t, err, guardedxrpc.ErrRefused)
	require.ErrorContains(t, err, `guardedxrpc.AllowProcedure("`+nsid+`")`)
	require.Empty(t, w.pds.Requests())

	err = w.client(guardedxrpc.AllowProcedure(nsid)).Do(w.ctx, http.MethodPost, "application/json", nsid, nil, struct{}{}, nil)
	require.ErrorContains(t, err, "501")
	require.Equal(t, 1, w.count(nsid))
}

// A new procedure in indigo is refused, and fails this test until someone has
// read its lexicon and added it to testdata/procedures.txt.
func TestRouteOfEveryProcedureInIndigoIsClassified(t *testing.T) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/bluesky-social/indigo").Output()
	require.NoError(t, err)
	guard := guardedxrpc.NewTransport(transportFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	}), guardedxrpc.WithLedger(ledgerfile.Memory()))

	var got []string
	require.NoError(t, filepath.WalkDir(filepath.Join(strings.TrimSpace(string(dir)), "lexicons"), func(name string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(name) != ".json" {
			return err
		}
		var lexicon struct {
			ID   string
			Defs struct{ Main struct{ Type string } }
		}
		data, err := os.ReadFile(name)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &lexicon))
		if lexicon.Defs.Main.Type != "procedure" {
			return nil
		}
		class := "guarded"
		if resp, err := (&http.Client{Transport: guard}).Post("http://pds.invalid/xrpc/"+lexicon.ID, "application/json", nil); err == nil {
			class = "passes"
			require.NoError(t, resp.Body.Close())
		} else if strings.Contains(err.Error(), "AllowProcedure") {
			class = "refused"
		}
		got = append(got, fmt.Sprintf("%-7s %s", class, lexicon.ID))
		return nil
	}))
	slices.Sort(got)
	want, err := os.ReadFile("testdata/procedures.txt")
	require.NoError(t, err)
	require.Equal(t, strings.Split(strings.TrimSpace(string(want)), "\n"), got)
}
