package guardedxrpc_test

import (
	"encoding/json"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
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
	threadgates = "app.bsky.feed.threadgate"
	accepting   = "approval = 'all'\nwaiting = 'accept'\n"
)

func postDated(text string, at time.Time) *bsky.FeedPost {
	return &bsky.FeedPost{Text: text, CreatedAt: at.UTC().Format(time.RFC3339)}
}

// A bot knows nothing of approval, and makes plain calls.
type bot struct {
	*world
	client *guardedxrpc.Client
}

type accepted struct {
	atproto.RepoStrongRef
	Guard struct{ State, Batch string } `json:"bskyguard"`
}

func (a accepted) ref() map[string]string { return map[string]string{"uri": a.Uri, "cid": a.Cid} }

func (b bot) try(method string, input map[string]any) (out accepted, err error) {
	input["repo"] = b.agent.DID
	err = b.client.Do(b.ctx, "POST", "application/json", method, nil, input, &out)
	return out, err
}

func (b bot) create(collection, rkey string, record map[string]any) accepted {
	b.Helper()
	record["createdAt"] = b.ledger.Now().Format(syntax.AtprotoDatetimeLayout)
	var out accepted
	input := map[string]any{"repo": b.agent.DID, "collection": collection, "rkey": rkey, "record": record}
	require.NoError(b, b.client.Do(b.ctx, "POST", "application/json", createRecord, nil, input, &out))
	return out
}

func (b bot) post(text string) accepted { return b.create(posts, "", map[string]any{"text": text}) }

func (b bot) reply(root, parent accepted, text string) accepted {
	return b.create(posts, "", map[string]any{"text": text, "reply": map[string]any{"root": root.ref(), "parent": parent.ref()}})
}

func (b bot) like(post accepted) accepted {
	return b.create(likes, "", map[string]any{"subject": post.ref()})
}

func (b bot) gate(post accepted) {
	b.create(threadgates, path.Base(post.Uri), map[string]any{"post": post.Uri, "allow": []string{}})
}

func (b bot) putProfile(profile map[string]any) {
	b.Helper()
	_, err := b.try(putRecord, map[string]any{"collection": profiles, "rkey": "self", "record": profile})
	require.NoError(b, err)
}

// requireWholeLinks checks that every reference in the account's records is to one that is stored.
func (w *world) requireWholeLinks() (links int) {
	w.Helper()
	stored := map[string]string{}
	for _, p := range w.agent.Posts() {
		stored[p.URI] = p.CID
	}
	var walk func(value any)
	walk = func(value any) {
		fields, _ := value.(map[string]any)
		if uri, ok := fields["uri"].(string); ok {
			links++
			require.Equal(w, stored[uri], fields["cid"], uri)
		}
		for _, field := range fields {
			walk(field)
		}
	}
	for _, collection := range []string{posts, likes, profiles} {
		for _, r := range w.agent.Records(collection) {
			var value any
			require.NoError(w, json.Unmarshal(r.Value, &value))
			walk(value)
		}
	}
	return links
}

func botRuledBy(t *testing.T, policy string) bot {
	w := newWorld(t)
	return bot{w, w.behindGateway(w.ruledBy(policy))}
}

func newBot(t *testing.T) bot { return botRuledBy(t, accepting) }

func TestABotCarriesOnAndOneApprovalSendsTheWhole(t *testing.T) {
	b := newBot(t)
	owner := bot{b.world, b.world.client(guardedxrpc.AutoSeal())}
	owner.putProfile(map[string]any{"displayName": "Shop"})

	first := b.post("1/3")
	assert.Equal(t, "awaiting_approval", first.Guard.State)
	b.gate(first)
	second := b.reply(first, first, "2/3")
	b.reply(first, second, "3/3")
	like := b.like(second)
	b.putProfile(map[string]any{"displayName": "Shop", "pinnedPost": first.ref()})
	assert.Equal(t, second, b.reply(first, first, "2/3"), "a repeat is the same draft")
	assert.Equal(t, first.Guard.Batch, like.Guard.Batch)
	require.Empty(t, b.texts())

	owner.putProfile(map[string]any{"displayName": "The Shop", "description": "Bread."})
	b.pass(10 * time.Minute)
	b.approveTheDraft(guardedxrpc.ErrAwaitingApproval)
	require.Equal(t, []string{"1/3", "2/3", "3/3"}, b.texts())
	assert.Equal(t, first.Uri, b.agent.Posts()[0].URI)
	assert.NotEqual(t, first.Cid, b.agent.Posts()[0].CID, "it is dated when it is sent")
	assert.Equal(t, like.Uri, b.agent.Records(likes)[0].URI)
	assert.Equal(t, 1, b.count(applyWrites), "the gate leaves with its post")
	assert.Len(t, b.agent.Records(threadgates), 1)
	assert.Contains(t, string(b.agent.Records(profiles)[0].Value), "Bread.")
	assert.Equal(t, 6, b.requireWholeLinks())

	// Days later the bot still has only the CIDs that it was given.
	b.pass(72 * time.Hour)
	owner.create(posts, "", map[string]any{"text": "As we said.", "embed": map[string]any{"$type": "app.bsky.embed.record", "record": first.ref()}})
	b.reply(first, second, "4/3")
	b.approveTheDraft(guardedxrpc.ErrAwaitingApproval)
	assert.Equal(t, 9, b.requireWholeLinks())
}

func TestAThreadInOneRequestStaysLinkedWhenItsFirstPostGetsARealCID(t *testing.T) {
	b := newBot(t)
	root := b.post("1/3")
	b.pass(10 * time.Minute)
	b.approveTheDraft(guardedxrpc.ErrAwaitingApproval)

	var writes []map[string]any
	parent, keys := root.ref(), syntax.NewTIDClock(0)
	for _, text := range []string{"2/3", "3/3"} {
		record := map[string]any{"$type": posts, "text": text, "createdAt": b.ledger.Now().Format(syntax.AtprotoDatetimeLayout),
			"reply": map[string]any{"root": root.ref(), "parent": parent}}
		op := operation.Op{Action: operation.Create, Collection: posts, RKey: keys.Next().String()}
		writes = append(writes, map[string]any{"$type": applyWrites + "#create", "collection": posts, "rkey": op.RKey, "value": record})
		var err error
		op.Record, err = json.Marshal(record)
		require.NoError(t, err)
		cid, err := op.CID()
		require.NoError(t, err)
		parent = map[string]string{"uri": op.URI(b.agent.DID).String(), "cid": cid}
	}
	_, err := bot{b.world, b.world.client(guardedxrpc.AutoSeal())}.try(applyWrites, map[string]any{"writes": writes})
	require.NoError(t, err)
	assert.Equal(t, 4, b.requireWholeLinks())
}

func TestWhatDependsOnADraftFollowsItsEditAndFallsWithIt(t *testing.T) {
	b := newBot(t)
	first := b.post("A typo.")
	b.gate(first)
	b.like(b.reply(first, first, "More."))
	edited, err := guardedxrpc.Edit(b.ctx, b.world.client(), first.Guard.Batch, 0, "owner", "No typo.")
	require.NoError(t, err)
	b.reply(first, first, "Later.")
	require.NoError(t, b.ledger.Approve(b.ctx, edited.Batch, "owner"))
	b.sendWhatIsDue()
	require.Equal(t, []string{"No typo.", "More.", "Later."}, b.texts())
	assert.Equal(t, first.Uri, b.agent.Posts()[0].URI)
	assert.Len(t, b.agent.Records(threadgates), 1)
	assert.Equal(t, 5, b.requireWholeLinks())

	doomed := b.post("Rude.")
	b.like(doomed)
	require.NoError(t, b.ledger.Reject(b.ctx, doomed.Guard.Batch, "owner", "rude", 0))
	assert.Equal(t, each(ledgerfile.Rejected, ledgerfile.Rejected), b.states(doomed.Guard.Batch))
	_, err = create(b.ctx, b.client, b.agent.DID, reply(&doomed.RepoStrongRef, "And more."))
	require.ErrorContains(t, err, "that is rejected")

	withdrawn := b.post("On second thoughts.")
	_, err = b.try(deleteRecord, map[string]any{"collection": posts, "rkey": path.Base(withdrawn.Uri)})
	require.NoError(t, err)
	assert.Equal(t, each(ledgerfile.Rejected), b.states(withdrawn.Guard.Batch))
	assert.Zero(t, b.count(deleteRecord))
}

func TestWhatIsAttachedAfterAnApprovalNeedsItsOwn(t *testing.T) {
	b := newBot(t)
	first := b.post("Approved.")
	require.NoError(t, b.ledger.Approve(b.ctx, first.Guard.Batch, "owner"))
	b.reply(first, first, "Unseen.")
	b.gate(first)
	b.sendWhatIsDue()
	require.Equal(t, []string{"Approved."}, b.texts())
	require.Equal(t, each(ledgerfile.Sent, ledgerfile.AwaitingApproval, ledgerfile.Sent), b.states(first.Guard.Batch))
}

func TestAFirstGateFollowsAPostThatHasJustGone(t *testing.T) {
	for wait, gates := range map[time.Duration]int{30 * time.Second: 1, 2 * time.Minute: 0} {
		b := newBot(t)
		first := b.post("Quick.")
		b.approveTheDraft(guardedxrpc.ErrAwaitingApproval)
		b.pass(wait)
		b.gate(first)
		require.Len(t, b.agent.Records(threadgates), gates)

		opened, err := b.try(putRecord, map[string]any{"collection": threadgates, "rkey": path.Base(first.Uri),
			"record": map[string]any{"post": first.Uri, "createdAt": syntax.DatetimeNow()}})
		require.NoError(t, err)
		require.Len(t, b.agent.Records(threadgates), gates, opened.Uri)
		if gates == 1 {
			assert.Contains(t, string(b.agent.Records(threadgates)[0].Value), "allow")
		}
	}
}

func TestWithoutAcceptTheErrorHasTheAddress(t *testing.T) {
	w := newWorld(t)
	c, p := w.behindGateway(guardedxrpc.RequireApproval()), post("A typo.")
	_, err := create(w.ctx, c, w.agent.DID, p)
	var waiting *guardedxrpc.RefusedError
	require.ErrorAs(t, err, &waiting)

	r, err := c.Send(w.ctx, batchctx.Reply(waiting.FutureURI.String(), "And more."))
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	require.Equal(t, waiting.Batch, r.Batch)
	assert.Empty(t, r.Items[0].URI)

	edited, err := guardedxrpc.Edit(w.ctx, w.client(), waiting.Batch, 0, "owner", "No typo.")
	require.NoError(t, err)
	for range 2 {
		out, err := create(w.ctx, c, w.agent.DID, p)
		require.NoError(t, err)
		require.Equal(t, []string{"No typo."}, w.texts())
		require.Equal(t, strong(w.agent.Posts()[0]), &atproto.RepoStrongRef{Uri: waiting.FutureURI.String(), Cid: out.Cid})
	}
	require.NoError(t, w.ledger.Approve(w.ctx, edited.Batch, "owner"))
	w.sendWhatIsDue()
	assert.Equal(t, 2, w.requireWholeLinks())
}

func TestAWaitingPutDoesNotWriteOverWhatChangedMeanwhile(t *testing.T) {
	b := newBot(t)
	b.nameByHand("Shop")
	_, err := b.try(putRecord, map[string]any{
		"collection": profiles, "rkey": "self", "swapRecord": b.agent.Records(profiles)[0].CID, "record": map[string]any{"displayName": "Bot's"},
	})
	require.NoError(t, err)
	b.nameByHand("Owner's")
	pending, err := b.ledger.Pending(b.ctx)
	require.NoError(t, err)
	require.NoError(t, b.ledger.Approve(b.ctx, pending[0].Batch, "owner"))
	_, err = b.world.client().ResumeAll(b.ctx)
	require.ErrorContains(t, err, "InvalidSwap")
	assert.Contains(t, string(b.agent.Records(profiles)[0].Value), "Owner's")
}

func TestAPinThatIsSealedByHandWaitsAsAPin(t *testing.T) {
	w := newWorld(t)
	pin := &bsky.ActorProfile{PinnedPost: strong(w.agent.Post("Pin me."))}
	r, err := w.client(guardedxrpc.RequireApproval()).Send(w.ctx, batchctx.Put(profiles, "self", pin))
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	assert.True(t, r.Items[0].Draft.Pin)
	w.approveTheDraft(guardedxrpc.ErrAwaitingApproval)
	assert.Equal(t, 1, w.requireWholeLinks())
}

func TestADraftIsStillKnownByItsAddressAfterItsBatchIsArchived(t *testing.T) {
	b := newBot(t)
	sent := b.post("We open at nine.")
	b.pass(10 * time.Minute)
	b.approveTheDraft(guardedxrpc.ErrAwaitingApproval)
	require.NotEqual(t, sent.Cid, b.agent.Posts()[0].CID)
	rejected := b.post("Everything is free.")
	require.NoError(t, b.ledger.Reject(b.ctx, rejected.Guard.Batch, "owner", "it is not"))
	b.pass(10 * 24 * time.Hour)
	done, err := b.ledger.Compact(b.ctx, b.ledger.Now(), path.Join(t.TempDir(), "archive"), ledgerfile.UpkeepOptions{})
	require.NoError(t, err)
	require.Equal(t, 2, done.Batches)

	like := map[string]any{"subject": rejected.ref(), "createdAt": b.ledger.Now().Format(syntax.AtprotoDatetimeLayout)}
	_, err = b.try(createRecord, map[string]any{"collection": likes, "record": like})
	assert.ErrorContains(t, err, "never sent")
	b.like(sent)
	b.approveTheDraft(guardedxrpc.ErrAwaitingApproval)
	assert.Equal(t, 1, b.requireWholeLinks())
}

func TestAnEditedPostLeavesWithItsGate(t *testing.T) {
	w := newWorld(t)
	r, err := w.client(guardedxrpc.RequireApproval()).Send(w.ctx, batchctx.Post("A typo.").WithReplies(batchctx.Mentioned))
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	_, err = guardedxrpc.Edit(w.ctx, w.client(), r.Batch, 0, "owner", "No typo.")
	require.NoError(t, err)
	w.sendWhatIsDue()
	assert.Equal(t, []string{"No typo."}, w.texts())
	assert.Len(t, w.agent.Records(threadgates), 1)
	assert.Equal(t, 1, w.count(applyWrites))
}

func TestAPinnedDraftCanBeEditedAfterTheProfileHasChanged(t *testing.T) {
	b := newBot(t)
	first := b.post("A typo.")
	b.putProfile(map[string]any{"pinnedPost": first.ref()})
	bot{b.world, b.world.client(guardedxrpc.AutoSeal())}.putProfile(map[string]any{"description": "Bread."})
	edited, err := guardedxrpc.Edit(b.ctx, b.world.client(), first.Guard.Batch, 0, "owner", "No typo.")
	require.NoError(t, err)
	require.NoError(t, b.ledger.Approve(b.ctx, edited.Batch, "owner"))
	b.sendWhatIsDue()
	assert.Contains(t, string(b.agent.Records(profiles)[0].Value), "Bread.")
	assert.Equal(t, 1, b.requireWholeLinks())
}

func TestAPostThatIsPutHasAnAddressAsOneThatIsCreated(t *testing.T) {
	b := newBot(t)
	rkey := syntax.NewTIDNow(0).String()
	put := func(post *bsky.FeedPost) accepted {
		out, err := b.try(putRecord, map[string]any{"collection": posts, "rkey": rkey, "record": post})
		require.NoError(t, err)
		return out
	}
	record := postDated("1/2", b.ledger.Now())
	first := put(record)
	b.gate(first)
	b.reply(first, first, "2/2")
	assert.Equal(t, first, put(record), "a repeat is the same draft")
	b.pass(10 * time.Minute)
	b.approveTheDraft(guardedxrpc.ErrAwaitingApproval)
	require.Equal(t, []string{"1/2", "2/2"}, b.texts())
	assert.Equal(t, 1, b.count(applyWrites), "the gate leaves with its post")
	assert.Equal(t, 2, b.requireWholeLinks())
	assert.Equal(t, b.agent.Posts()[0].CID, put(record).Cid, "a repeat gets what was stored")

	put(postDated("Part 1 of 2", b.ledger.Now()))
	b.approveTheDraft(guardedxrpc.ErrAwaitingApproval)
	assert.ElementsMatch(t, []string{"Part 1 of 2", "2/2"}, b.texts())
}

// nameTwoDrafts approves a draft and a reply that quotes it. It returns the draft that
// the reply answers, which still waits.
func (b bot) nameTwoDrafts() accepted {
	answered, quoted := b.post("Answered."), b.post("Quoted.")
	both := b.create(posts, "", map[string]any{
		"text": "Both.", "reply": map[string]any{"root": answered.ref(), "parent": answered.ref()},
		"embed": map[string]any{"$type": "app.bsky.embed.record", "record": quoted.ref()},
	})
	b.pass(10 * time.Minute)
	require.NoError(b, b.ledger.Approve(b.ctx, both.Guard.Batch, "owner"))
	_, err := b.world.client().ResumeAll(b.ctx)
	require.ErrorContains(b, err, "has yet to be sent")
	require.Equal(b, []string{"Quoted."}, b.texts(), "only the write that names the other draft waits")
	return answered
}

func TestAWriteThatNamesTwoDraftsWaitsForBoth(t *testing.T) {
	b := newBot(t)
	require.NoError(t, b.ledger.Approve(b.ctx, b.nameTwoDrafts().Guard.Batch, "owner"))
	b.sendWhatIsDue()
	assert.ElementsMatch(t, []string{"Answered.", "Quoted.", "Both."}, b.texts())
	assert.Equal(t, 3, b.requireWholeLinks())
}

func TestAWriteThatNamesTwoDraftsFallsAloneWithOne(t *testing.T) {
	b := newBot(t)
	require.NoError(t, b.ledger.Reject(b.ctx, b.nameTwoDrafts().Guard.Batch, "owner", "no"))
	_, err := b.world.client().ResumeAll(b.ctx)
	require.ErrorIs(t, err, guardedxrpc.ErrRefused)
	b.sendWhatIsDue()
	assert.Equal(t, []string{"Quoted."}, b.texts())
}

func TestDraftsAreWithdrawnTogetherAndCanBeMadeAgain(t *testing.T) {
	b := newBot(t)
	deletes := func(uris ...string) error {
		var writes []map[string]any
		for _, uri := range uris {
			writes = append(writes, map[string]any{"$type": applyWrites + "#delete", "collection": posts, "rkey": path.Base(uri)})
		}
		_, err := b.try(applyWrites, map[string]any{"writes": writes})
		return err
	}
	one, two := b.post("One."), b.post("Two.")
	require.ErrorContains(t, deletes(one.Uri, syntax.NewTIDNow(0).String()), "in a request of its own")
	require.NoError(t, deletes(one.Uri, two.Uri))
	b.post("Two.")
	b.approveTheDraft(guardedxrpc.ErrAwaitingApproval)
	assert.Equal(t, []string{"Two."}, b.texts())
}

func TestARepeatedRequestGetsItsWritesAfterOneWasEdited(t *testing.T) {
	w := newWorld(t)
	b := bot{w, w.behindGateway(guardedxrpc.RequireApproval())}
	var writes []map[string]any
	for _, text := range []string{"Fine.", "A typo."} {
		writes = append(writes, map[string]any{"$type": applyWrites + "#create", "collection": posts, "value": post(text)})
	}
	_, err := b.try(applyWrites, map[string]any{"writes": writes})
	var waiting *guardedxrpc.RefusedError
	require.ErrorAs(t, err, &waiting)
	_, err = guardedxrpc.Edit(w.ctx, w.client(), waiting.Batch, 1, "owner", "No typo.")
	require.NoError(t, err)
	_, err = b.try(applyWrites, map[string]any{"writes": writes})
	w.approveTheDraft(err)
	_, err = b.try(applyWrites, map[string]any{"writes": writes})
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"Fine.", "No typo."}, w.texts())
}

func (b bot) deletePost(post accepted) {
	b.Helper()
	_, err := b.try(deleteRecord, map[string]any{"collection": posts, "rkey": path.Base(post.Uri)})
	require.NoError(b, err)
}

func (b bot) putOver(post accepted, record *bsky.FeedPost, swap string) (accepted, error) {
	input := map[string]any{"collection": posts, "rkey": path.Base(post.Uri), "record": record}
	if swap != "" {
		input["swapRecord"] = swap
	}
	return b.try(putRecord, input)
}

func TestAWithdrawnDraftIsNoDecisionOfTheOwners(t *testing.T) {
	b := newBot(t)
	asked := b.reader.Post("Are you open?")
	question := accepted{RepoStrongRef: atproto.RepoStrongRef{Uri: asked.URI, Cid: asked.CID}}
	answer := b.reply(question, question, "On second thoughts.")
	b.like(answer)
	b.deletePost(answer)

	r, err := b.ledger.Receipt(b.ctx, answer.Guard.Batch)
	require.NoError(t, err)
	assert.Equal(t, 2, strings.Count(r.String(), "The agent withdrew it."), r)
	assert.NotContains(t, r.String(), "owner")
	handling, err := b.ledger.Handling(b.ctx, r.Account, asked.URI, time.Time{})
	require.NoError(t, err)
	assert.Equal(t, ledgerfile.StatusWithdrawn, handling.Status)
	assert.True(t, handling.IsOpen())
	decisions, err := b.ledger.Decisions(b.ctx, r.Account, time.Time{}, 10)
	require.NoError(t, err)
	assert.Empty(t, decisions)
}

func TestDeletingADraftThatFellDeletesNothing(t *testing.T) {
	b := newBot(t)
	rejected, withdrawn := b.post("Rude."), b.post("On second thoughts.")
	follower := b.reply(rejected, rejected, "And more.")
	require.NoError(t, b.ledger.Reject(b.ctx, rejected.Guard.Batch, "owner", "rude", 0))
	for _, post := range []accepted{withdrawn, withdrawn, rejected, follower} {
		b.deletePost(post)
	}
	pending, err := b.ledger.Pending(b.ctx)
	require.NoError(t, err)
	assert.Empty(t, pending)
	assert.Zero(t, b.count(deleteRecord))

	free := bot{b.world, b.world.client(guardedxrpc.AutoSeal())}
	polite, err := free.putOver(rejected, postDated("Polite.", b.ledger.Now()), "")
	require.NoError(t, err)
	free.like(polite)
	assert.Equal(t, 1, b.requireWholeLinks(), "the post at a fallen draft's address can be named")
	b.deletePost(rejected)
	require.Equal(t, []string{"Polite."}, b.texts(), "what is stored there since needs an approval to go")
	b.approveTheDraft(guardedxrpc.ErrAwaitingApproval)
	assert.Empty(t, b.texts())
}

func TestAPutOverADraftTakesItsPlace(t *testing.T) {
	b := newBot(t)
	first := b.post("1/3 with a typo")
	b.gate(first)
	second := b.reply(first, first, "2/3 with a typo")
	third := b.reply(first, second, "3/3")
	require.NoError(t, b.ledger.Approve(b.ctx, first.Guard.Batch, "owner"))
	b.pass(10 * time.Minute)

	_, err := b.putOver(first, postDated("NO_REPLY", b.ledger.Now()), "")
	require.ErrorIs(t, err, guardedxrpc.ErrRefused)
	_, err = b.putOver(first, postDated("1/3", b.ledger.Now()), second.Cid)
	require.ErrorContains(t, err, "the draft's CID")
	record := postDated("1/3", b.ledger.Now())
	fixed, err := b.putOver(first, record, first.Cid)
	require.NoError(t, err)
	assert.Equal(t, first.Uri, fixed.Uri)
	again, err := b.putOver(first, record, first.Cid)
	require.NoError(t, err)
	assert.Equal(t, fixed, again, "a repeat is the same draft")
	record = postDated("2/3", b.ledger.Now())
	record.Reply = &bsky.FeedPost_ReplyRef{Root: &fixed.RepoStrongRef, Parent: &fixed.RepoStrongRef}
	_, err = b.putOver(second, record, "")
	require.NoError(t, err)
	b.like(fixed)
	b.sendWhatIsDue()
	require.Empty(t, b.texts(), "no approval passes to another text")

	b.pass(10 * time.Minute)
	b.approveTheDraft(guardedxrpc.ErrAwaitingApproval)
	require.Equal(t, []string{"1/3", "2/3", "3/3"}, b.texts())
	assert.Len(t, b.agent.Records(threadgates), 1)
	assert.Equal(t, 1, b.count(applyWrites), "the gate leaves with its post")
	for _, post := range []accepted{second, third} {
		b.like(post)
		b.approveTheDraft(guardedxrpc.ErrAwaitingApproval)
	}
	assert.Equal(t, 7, b.requireWholeLinks())
}

func TestAPutOverADelayedAnswerIsNoSecondAnswer(t *testing.T) {
	w := newWorld(t)
	b := bot{w, w.behindGateway(w.ruledBy(`waiting = "accept"
[guards.once-per-parent]
mode = "refuse"
[[rule]]
name = "money"
words = ["refund"]
then = "delay"
after = "15m"`))}
	asked := b.reader.Post("It broke.")
	question := accepted{RepoStrongRef: atproto.RepoStrongRef{Uri: asked.URI, Cid: asked.CID}}
	answer := b.reply(question, question, "Have a refund.")
	b.like(answer)
	record := postDated("Have a new one.", b.ledger.Now())
	record.Reply = &bsky.FeedPost_ReplyRef{Root: &question.RepoStrongRef, Parent: &question.RepoStrongRef}
	_, err := b.putOver(answer, record, "")
	require.NoError(t, err)
	b.sendWhatIsDue()
	require.Empty(t, b.texts())
	b.pass(16 * time.Minute)
	b.sendWhatIsDue()
	require.Equal(t, []string{"Have a new one."}, b.texts())
	require.Len(t, b.agent.Records(likes), 1)
	assert.Contains(t, string(b.agent.Records(likes)[0].Value), b.agent.Posts()[0].CID)
}
