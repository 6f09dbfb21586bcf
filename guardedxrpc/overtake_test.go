package guardedxrpc_test

import (
	"encoding/json"
	"net/http"
	"path"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	statuses     = "com.example.status"
	delayingSlow = `waiting = "accept"
rule = [{ name = "slow", words = ["slow"], then = "delay", after = "10m" }]`
)

// setStatus puts the account's one status record, or deletes it for "".
func (b bot) setStatus(text string) {
	b.Helper()
	method, input := putRecord, map[string]any{"collection": statuses, "rkey": "self", "record": map[string]any{"text": text}}
	if text == "" {
		method = deleteRecord
		delete(input, "record")
	}
	_, err := b.try(method, input)
	require.NoError(b, err)
}

func (w *world) status() string {
	var status struct{ Text string }
	for _, r := range w.agent.Records(statuses) {
		require.NoError(w, json.Unmarshal(r.Value, &status))
	}
	return status.Text
}

// sendEverything approves what waits, newest first, and lets every delay pass.
func (w *world) sendEverything() {
	w.Helper()
	pending, err := w.ledger.Pending(w.ctx)
	require.NoError(w, err)
	for i := range pending {
		require.NoError(w, w.ledger.Approve(w.ctx, pending[len(pending)-1-i].Batch, "owner"))
		w.sendWhatIsDue()
	}
	w.pass(11 * time.Minute)
	w.sendWhatIsDue()
}

// Every history of three steps is tried. In each, the record must end as a PDS would leave it.
func TestTheLastWriteToARecordStands(t *testing.T) {
	const drain = "send what waits"
	steps := []string{"open", "slow", "", drain}
	for name, policy := range map[string]string{"delay": delayingSlow, "approval": accepting} {
		t.Run(name, func(t *testing.T) {
			b := botRuledBy(t, policy)
			for n := range 4 * 4 * 4 {
				history, want := []string{steps[n%4], steps[n/4%4], steps[n/16]}, b.status()
				for _, step := range history {
					if step == drain {
						b.sendEverything()
						continue
					}
					b.setStatus(step)
					want = step
				}
				b.sendEverything()
				require.Equal(t, want, b.status(), "%q", history)
			}
		})
	}
}

func TestAnUndoneRecordDoesNotComeBack(t *testing.T) {
	b := botRuledBy(t, delayingSlow)
	start := b.ledger.Now()
	correction, err := b.putOver(b.post("Original words."), postDated("A slow correction.", b.ledger.Now()), "")
	require.NoError(t, err)
	_, err = guardedxrpc.Undo(b.ctx, b.world.client(), ledgerfile.UndoScope{Since: start}, "owner", nil)
	require.NoError(t, err)
	b.sendEverything()
	assert.Empty(t, b.texts())
	assert.Contains(t, b.receipt(correction.Guard.Batch).Items[0].Reason, "by owner: a later write")
}

func TestAWriteIsNewWhileItsDeleteWaits(t *testing.T) {
	b := newBot(t)
	block := func() accepted {
		return b.create(operation.Blocks, "", map[string]any{"subject": b.reader.DID})
	}
	first := block()
	b.sendEverything()
	_, err := b.try(deleteRecord, map[string]any{"collection": operation.Blocks, "rkey": path.Base(first.Uri)})
	require.NoError(t, err)
	assert.NotEqual(t, first.Uri, block().Uri)
	b.sendEverything()
	assert.Len(t, b.agent.Records(operation.Blocks), 1)
}

func TestDeletingADraftsGateWithdrawsEveryPutOfIt(t *testing.T) {
	b := newBot(t)
	post := b.post("Closed, and then open.")
	address := map[string]any{"collection": threadgates, "rkey": path.Base(post.Uri)}
	for _, allow := range [][]map[string]string{{}, {{"$type": threadgates + "#mentionRule"}}} {
		gate := map[string]any{"post": post.Uri, "allow": allow, "createdAt": b.ledger.Now().Format(syntax.AtprotoDatetimeLayout)}
		_, err := b.try(putRecord, map[string]any{"collection": threadgates, "rkey": address["rkey"], "record": gate})
		require.NoError(t, err)
	}
	_, err := b.try(deleteRecord, address)
	require.NoError(t, err)
	b.sendEverything()
	assert.Len(t, b.texts(), 1)
	assert.Empty(t, b.agent.Records(threadgates))
}

func TestPutsThatHaveTheirOwnTimesAllGo(t *testing.T) {
	w := newWorld(t)
	c := w.client()
	name := func(s string) batchctx.Item {
		return batchctx.Put(profiles, "self", &bsky.ActorProfile{DisplayName: &s})
	}
	for n, later := range []string{"Closed", "Open again"} {
		_, err := c.Send(w.ctx, name(later).SendAt(w.ledger.Now().Add(time.Duration(n+1)*time.Hour)))
		require.ErrorIs(t, err, guardedxrpc.ErrScheduled)
	}
	_, err := c.Send(w.ctx, name("Open"))
	require.NoError(t, err)
	for _, want := range []string{"Open", "Closed", "Open again"} {
		w.sendWhatIsDue()
		assert.Contains(t, w.profile(), `"`+want+`"`)
		w.pass(61 * time.Minute)
	}
}

func TestASealedPutOvertakesOneThatWaits(t *testing.T) {
	w := newWorld(t)
	c := w.client(guardedxrpc.RequireApproval())
	for _, text := range []string{"open", "closed", "open"} {
		_, err := c.Send(w.ctx, batchctx.Put(statuses, "self", json.RawMessage(`{"text":"`+text+`"}`)))
		require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	}
	w.approveTheDraft(guardedxrpc.ErrAwaitingApproval)
	assert.Equal(t, "open", w.status())
}

// upsert does as upsertProfile does through the gateway: it reads, changes and swaps.
func (b bot) upsert(field string, value any) {
	b.Helper()
	stored := b.agent.Records(profiles)[0]
	record, cid := []byte(stored.Value), stored.CID
	r, i, isDraft, err := b.ledger.Draft(b.ctx, syntax.ATURI(stored.URI))
	require.NoError(b, err)
	if isDraft {
		record = r.Items[i].Draft.Record
		cid, err = operation.Op{Action: operation.Put, Record: record}.CID()
		require.NoError(b, err)
	}
	var profile map[string]any
	require.NoError(b, json.Unmarshal(record, &profile))
	profile[field] = value
	_, err = b.try(putRecord, map[string]any{"collection": profiles, "rkey": "self", "swapRecord": cid, "record": profile})
	require.NoError(b, err)
}

// nameByHand writes the profile as the owner does in the app.
func (w *world) nameByHand(name string) {
	bot{w, w.client(guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(ledgerfile.Memory()))}.putProfile(map[string]any{"displayName": name})
}

func (w *world) profile() string { return string(w.agent.Records(profiles)[0].Value) }

func TestChangesToAProfileAddUpWhileTheyWait(t *testing.T) {
	b := newBot(t)
	b.nameByHand("Shop")
	b.upsert("pinnedPost", b.post("Pin me.").ref())
	b.upsert("description", "Tea and cake.")
	b.upsert("displayName", "Tea shop")
	b.sendEverything()

	assert.Contains(t, b.profile(), "Tea and cake.")
	assert.Contains(t, b.profile(), "Tea shop")
	assert.Equal(t, 1, b.requireWholeLinks())
	assert.Equal(t, 2, b.count(putRecord), "the owner's and the last")
}

func TestADraftCanBeReplacedAfterThePolicyIsLoosened(t *testing.T) {
	b := newBot(t)
	draft, withdrawn := b.post("With a typo."), b.post("On second thoughts.")
	free := bot{b.world, b.behindGateway(b.ruledBy(`waiting = "accept"`))}
	_, err := free.putOver(draft, postDated("With none.", b.ledger.Now()), "")
	require.NoError(t, err)
	free.deletePost(withdrawn)
	free.deletePost(withdrawn)
	b.sendWhatIsDue()
	require.Empty(t, b.texts(), "it waits as long as the draft would have")
	b.sendEverything()
	assert.Equal(t, []string{"With none."}, b.texts())
	assert.Zero(t, b.count(deleteRecord))
}

func TestNoChangeIsBuiltOnAPutThatFailed(t *testing.T) {
	b := botRuledBy(t, delayingSlow)
	b.nameByHand("Shop")
	b.upsert("description", "We are slow.")
	b.nameByHand("Renamed")
	b.pass(11 * time.Minute)
	_, err := b.world.client().ResumeAll(b.ctx)
	require.ErrorContains(t, err, "InvalidSwap")
	b.upsert("description", "Tea and cake.")
	assert.Contains(t, b.profile(), "Renamed")
	assert.Contains(t, b.profile(), "Tea and cake.")
}

func TestAPutThatHoldsWhatTheOwnerWasAskedAboutWaitsToo(t *testing.T) {
	b := botRuledBy(t, delayingSlow)
	b.nameByHand("Shop")
	_, err := b.world.client().Send(b.ctx, batchctx.Put(profiles, "self", &bsky.ActorProfile{DisplayName: new("Doubtful")}).Ask("is this wise?"))
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	b.upsert("description", "Tea and cake.")
	require.NotContains(t, b.profile(), "Doubtful")
	b.approveTheDraft(guardedxrpc.ErrAwaitingApproval)
	assert.Contains(t, b.profile(), "Doubtful")
	assert.Contains(t, b.profile(), "Tea and cake.")
}

func TestAPinThatGoesAtOnceOvertakesOneThatWaits(t *testing.T) {
	w := newWorld(t)
	w.nameByHand("Shop")
	first, second := w.agent.Post("First."), w.agent.Post("Second.")
	held := bot{w, w.behindGateway(w.ruledBy(accepting))}
	held.putProfile(map[string]any{"displayName": "Shop", "pinnedPost": strong(first)})
	bot{w, w.client(guardedxrpc.AutoSeal())}.putProfile(map[string]any{"displayName": "Shop", "pinnedPost": strong(second)})
	w.sendEverything()
	assert.Contains(t, w.profile(), second.URI)
}

func TestAPutThatIsHeldOnlyAsItLeavesOvertakesToo(t *testing.T) {
	b := newBot(t)
	b.setStatus("old")
	_, batch := b.seal(b.world.client(), batchctx.Put(statuses, "self", json.RawMessage(`{"text":"new"}`)))
	_, err := b.world.client(guardedxrpc.RequireApproval()).Resume(b.ctx, batch)
	b.approveTheDraft(err)
	assert.Equal(t, "new", b.status())
}

func TestAnAgentCannotOvertakeAnUndo(t *testing.T) {
	b := newBot(t)
	r, err := b.world.client().Send(b.ctx, batchctx.Post("A mistake."), batchctx.Post("Another slip."))
	require.NoError(t, err)
	putBoth := sync.OnceFunc(func() {
		for _, it := range r.Items {
			_, err := b.try(putRecord, map[string]any{"collection": posts, "rkey": it.URI.RecordKey(), "record": postDated("Kept: "+it.Text, b.ledger.Now())})
			assert.NoError(t, err)
		}
	})
	owner := b.agent.Client()
	owner.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		if path.Base(r.URL.Path) == deleteRecord {
			putBoth()
		}
		return b.pds.RoundTrip(r)
	})}
	_, err = guardedxrpc.Undo(b.ctx, guardedxrpc.Wrap(owner, guardedxrpc.WithLedger(b.ledger)), ledgerfile.UndoScope{Batch: r.Batch}, "owner", nil)
	require.NoError(t, err)
	assert.Empty(t, b.texts())
}

func TestARepeatedRequestIsOneDraftAfterAPartOfItWasOvertaken(t *testing.T) {
	b := newBot(t)
	write := func(action, collection string) map[string]any {
		return map[string]any{"$type": applyWrites + "#" + action, "collection": collection, "rkey": "self", "value": map[string]any{"text": "open"}}
	}
	request := map[string]any{"writes": []any{write("create", "com.example.note"), write("update", statuses)}}
	first, err := b.try(applyWrites, request)
	require.NoError(t, err)
	b.setStatus("closed")
	again, err := b.try(applyWrites, request)
	require.NoError(t, err)
	assert.Equal(t, first.Guard.Batch, again.Guard.Batch)
}
