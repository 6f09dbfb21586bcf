package modeltest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const (
	threadgates = "app.bsky.feed.threadgate"
	profiles    = "app.bsky.actor.profile"
)

const dependentsPolicy = `
approval = "all"
waiting = "accept"
expiry = "720h"

[[rule]]
name = "chat"
words = ["hello"]
then = "send"

[[rule]]
name = "news"
words = ["news"]
then = "delay"
after = "10m"

[[rule]]
name = "money"
words = ["refund"]
then = "refuse"
`

// TestDependents plays a bot that builds on the addresses it was given, through
// either of two gateways, while the owner decides and the PDS fails.
func TestDependents(t *testing.T) {
	useFixedSeed(t)
	policy := filepath.Join(t.TempDir(), "policy.toml")
	require.NoError(t, os.WriteFile(policy, []byte(dependentsPolicy), 0o600))
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			b := newBuilder(policy)
			defer b.pds.Close()
			defer b.ledger.Close()
			t.Repeat(map[string]func(*rapid.T){
				"":         b.check,
				"post":     b.post,
				"reply":    b.reply,
				"quote":    b.quote,
				"like":     b.like,
				"gate":     b.gate,
				"pin":      b.pin,
				"withdraw": b.withdraw,
				"approve":  b.approve,
				"reject":   b.reject,
				"edit":     b.edit,
				"send":     b.send,
				"fault":    b.fault,
				"restart":  b.restart,
			})
			b.finish(t)
		})
	})
}

type strongRef struct {
	URI string `json:"uri"`
	CID string `json:"cid"`
}

type builder struct {
	pds      *mockpds.Server
	agent    *mockpds.Account
	ledger   *ledgerfile.Ledger
	policy   string
	gateways [2]*guardedxrpc.Client

	texts  int
	given  []strongRef          // the posts that the bot was told of
	roots  map[string]strongRef // of each of those
	gated  map[string]bool      // the drafts that have been given a gate
	banned []string             // the addresses that the owner rejected, or the bot withdrew
}

func newBuilder(policy string) *builder {
	b := &builder{
		pds: mockpds.NewServer(), ledger: ledgerfile.Memory(), policy: policy,
		roots: map[string]strongRef{}, gated: map[string]bool{},
	}
	b.agent = b.pds.Account("agent.test")
	b.gateways = [2]*guardedxrpc.Client{b.newGateway(), b.newGateway()}
	return b
}

func (b *builder) newGateway() *guardedxrpc.Client {
	return guardedxrpc.New(b.agent.Client(), guardedxrpc.WithLedger(b.ledger), guardedxrpc.WithPolicyFile(b.policy),
		guardedxrpc.AutoSeal(), guardedxrpc.RemoteAgent())
}

// restart replaces both gateways after a while, with fresh tokens.
func (b *builder) restart(t *rapid.T) {
	time.Sleep(rapid.SampledFrom([]time.Duration{0, 2 * time.Minute, time.Hour, 72 * time.Hour}).Draw(t, "time"))
	b.gateways = [2]*guardedxrpc.Client{b.newGateway(), b.newGateway()}
}

func (b *builder) gateway(t *rapid.T) *guardedxrpc.Client {
	return b.gateways[rapid.IntRange(0, 1).Draw(t, "gateway")]
}

// write makes one plain request, and reports whether the bot was told that it worked.
func (b *builder) write(t *rapid.T, method, collection, rkey string, record map[string]any) (out strongRef, ok bool) {
	input := map[string]any{"repo": b.agent.DID, "collection": collection, "rkey": rkey}
	if record != nil {
		input["record"] = record
	}
	if record != nil && collection != profiles {
		record["createdAt"] = syntax.DatetimeNow()
	}
	err := b.gateway(t).Do(context.Background(), "POST", "application/json", "com.atproto.repo."+method, nil, input, &out)
	t.Logf("%s %s %v: %v, %v", method, collection, record, out, err)
	return out, err == nil
}

func (b *builder) say(t *rapid.T, record map[string]any, root strongRef) {
	b.texts++
	record["text"] = fmt.Sprint(rapid.SampledFrom([]string{"words", "hello", "news", "refund"}).Draw(t, "word"), " ", b.texts)
	if ref, ok := b.write(t, "createRecord", posts, "", record); ok {
		b.given = append(b.given, ref)
		if b.roots[ref.URI] = root; root.URI == "" {
			b.roots[ref.URI] = ref
		}
	}
}

func (b *builder) earlierPost(t *rapid.T) strongRef {
	if len(b.given) == 0 {
		t.Skip("there is no post yet")
	}
	return rapid.SampledFrom(b.given[max(0, len(b.given)-4):]).Draw(t, "post")
}

func (b *builder) post(t *rapid.T) { b.say(t, map[string]any{}, strongRef{}) }

func (b *builder) reply(t *rapid.T) {
	parent := b.earlierPost(t)
	b.say(t, map[string]any{"reply": map[string]strongRef{"parent": parent, "root": b.roots[parent.URI]}}, b.roots[parent.URI])
}

func (b *builder) quote(t *rapid.T) {
	b.say(t, map[string]any{"embed": map[string]any{"$type": "app.bsky.embed.record", "record": b.earlierPost(t)}}, strongRef{})
}

func (b *builder) like(t *rapid.T) {
	b.write(t, "createRecord", likes, "", map[string]any{"subject": b.earlierPost(t)})
}

func (b *builder) pin(t *rapid.T) {
	b.write(t, "putRecord", profiles, "self", map[string]any{"pinnedPost": b.earlierPost(t)})
}

func (b *builder) gate(t *rapid.T) {
	post := b.earlierPost(t)
	isDraft := b.isDraft(t, post.URI)
	if _, ok := b.write(t, "createRecord", threadgates, path.Base(post.URI), map[string]any{"post": post.URI, "allow": []string{}}); ok && isDraft {
		b.gated[post.URI] = true
	}
}

// isDraft reports whether the post at uri waits, and has never been tried.
func (b *builder) isDraft(t *rapid.T, uri string) bool {
	r, i, found, err := b.ledger.Draft(context.Background(), syntax.ATURI(uri))
	require.NoError(t, err)
	return found && r.Items[i].FutureURI != "" && r.Items[i].State != ledgerfile.Failed
}

func (b *builder) withdraw(t *rapid.T) {
	post := b.earlierPost(t)
	if !b.isDraft(t, post.URI) {
		t.Skip("it is no draft")
	}
	_, ok := b.write(t, "deleteRecord", posts, path.Base(post.URI), nil)
	require.True(t, ok)
	b.banned = append(b.banned, post.URI)
}

// waitingItem picks an item that awaits the owner, and is not a gate.
func (b *builder) waitingItem(t *rapid.T) (ledgerfile.Receipt, ledgerfile.ReceiptItem) {
	pending, err := b.ledger.Pending(context.Background())
	require.NoError(t, err)
	if len(pending) == 0 {
		t.Skip("nothing waits")
	}
	r := pending[rapid.IntRange(0, len(pending)-1).Draw(t, "batch")]
	items := slices.DeleteFunc(slices.Clone(r.Items), func(it ledgerfile.ReceiptItem) bool {
		return it.State != ledgerfile.AwaitingApproval || it.Draft.Gate
	})
	require.NotEmpty(t, items, "a gate waits without its post")
	return r, items[rapid.IntRange(0, len(items)-1).Draw(t, "item")]
}

func (b *builder) approve(t *rapid.T) {
	r, it := b.waitingItem(t)
	var items []int
	if rapid.Bool().Draw(t, "only that item") {
		items = []int{it.Index}
	}
	require.NoError(t, b.ledger.Approve(context.Background(), r.Batch, "owner", items...))
}

func (b *builder) reject(t *rapid.T) {
	r, it := b.waitingItem(t)
	require.NoError(t, b.ledger.Reject(context.Background(), r.Batch, "owner", "no", it.Index))
	if it.Draft.Collection == posts {
		b.banned = append(b.banned, it.FutureURI.String())
	}
}

func (b *builder) edit(t *rapid.T) {
	r, it := b.waitingItem(t)
	if it.Draft.Collection != posts {
		t.Skip("it has no text")
	}
	b.texts++
	edited, err := guardedxrpc.Edit(context.Background(), b.gateway(t), r.Batch, it.Index, "owner", fmt.Sprint("edited ", b.texts))
	t.Logf("edit of %s item %d: %s, %v", r.Batch, it.Index, edited.Batch, err)
}

func (b *builder) fault(t *rapid.T) {
	fault := rapid.SampledFrom([]mockpds.Fault{mockpds.Drop(), mockpds.LoseResponse(), mockpds.Fail(503, "Down")}).Draw(t, "fault")
	b.pds.Inject("com.atproto.repo."+rapid.SampledFrom([]string{"createRecord", "applyWrites"}).Draw(t, "method"), fault, fault, fault)
}

func (b *builder) send(t *rapid.T) {
	_, err := b.gateway(t).ResumeAll(context.Background())
	t.Logf("send: %v", err)
}

var storedRefs = regexp.MustCompile(`\{"cid":"(\w+)","uri":"([^"]+)"\}`)

func (b *builder) check(t *rapid.T) {
	time.Sleep(time.Second)
	stored, texts, gates := map[string]string{}, map[string]bool{}, map[string]bool{}
	for _, gate := range b.agent.Records(threadgates) {
		gates[path.Base(gate.URI)] = true
	}
	for _, p := range b.agent.Posts() {
		require.NotContains(t, p.Text(), "refund")
		require.NotContains(t, b.banned, p.URI)
		require.False(t, texts[p.Text()], "%q is stored twice", p.Text())
		require.True(t, gates[path.Base(p.URI)] || !b.gated[p.URI], "%s went without its gate", p.URI)
		stored[p.URI], texts[p.Text()] = p.CID, true
		delete(gates, path.Base(p.URI))
	}
	require.Empty(t, gates, "a gate went without its post")
	for _, collection := range []string{posts, likes, profiles} {
		for _, r := range b.agent.Records(collection) {
			var value map[string]any
			require.NoError(t, json.Unmarshal(r.Value, &value))
			sorted, err := json.Marshal(value)
			require.NoError(t, err)
			for _, ref := range storedRefs.FindAllStringSubmatch(string(sorted), -1) {
				require.Equal(t, stored[ref[2]], ref[1], "%s names %s", r.URI, ref[2])
			}
		}
	}
}

// finish approves all that waits. Each post that the bot was told of is then stored,
// unless it or one that it names was rejected or withdrawn.
func (b *builder) finish(t *rapid.T) {
	ctx := context.Background()
	for range 30 { // Enough to use up the faults.
		pending, err := b.ledger.Pending(ctx)
		require.NoError(t, err)
		for _, r := range pending {
			require.NoError(t, b.ledger.Approve(ctx, r.Batch, "owner"))
		}
		due, err := b.newGateway().ResumeAll(ctx)
		b.check(t)
		scheduled, _ := b.ledger.Scheduled(ctx)
		if err == nil && len(pending)+len(due)+len(scheduled) == 0 {
			break
		}
		time.Sleep(11 * time.Minute)
	}
	for _, ref := range b.given {
		if slices.ContainsFunc(b.agent.Posts(), func(p mockpds.Record) bool { return p.URI == ref.URI }) {
			continue
		}
		r, i, found, err := b.ledger.Draft(ctx, syntax.ATURI(ref.URI))
		require.NoError(t, err)
		require.True(t, found, "the bot was told of %s, which is nowhere", ref.URI)
		require.NotEmpty(t, b.banned, "%s is %s: %s", ref.URI, r.Items[i].State, r.Items[i].Reason)
		require.Contains(t, []ledgerfile.State{ledgerfile.Rejected, ledgerfile.Refused}, r.Items[i].State, "%s: %s", ref.URI, r.Items[i].Reason)
	}
}
