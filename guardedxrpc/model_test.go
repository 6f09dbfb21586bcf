package guardedxrpc_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/api/chat"
	"github.com/bluesky-social/indigo/atproto/atclient"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// TestModel plays random histories of two clients on one ledger file, and after
// every step compares the ledger with what the PDS stored. Time is synctest's,
// so waits and expiry cost nothing. For a longer search:
//
//	go test ./guardedxrpc -run 'TestModel$' -rapid.seed=2 -rapid.checks=5000
func TestModel(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			require.NoError(t, f.Value.Set(value))
			t.Cleanup(func() { require.NoError(t, f.Value.Set(f.DefValue)) })
		}
	}
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := newModel(t, dir)
			defer m.close()
			step := func(act func(client int)) func(*rapid.T) {
				return func(*rapid.T) { act(rapid.IntRange(0, 1).Draw(t, "client")) }
			}
			t.Repeat(map[string]func(*rapid.T){
				"":         func(*rapid.T) { m.check() },
				"ask":      step(m.ask),
				"askAgain": step(m.askAgain),
				"repeat":   step(m.repeat),
				"resume":   step(m.resume),
				"other":    step(m.other),
			})
			m.finish()
		})
	})
}

// A modelDeed is one thing that the agent wants done.
type modelDeed struct {
	kind   batchctx.Kind          // post, reply, like or message
	names  []string               // its text, a thread's texts, or the URI that it likes
	target *atproto.RepoStrongRef // of a reply or a like
}

// A modelJob is deeds that were asked for together.
type modelJob struct {
	deeds []modelDeed
	batch *batchctx.Batch // if it was sealed by hand
}

// A modelCopy is a record or a message on the PDS.
type modelCopy struct{ name, parent, id, cid string }

// A modelItem is an item of the ledger, in the terms of a modelCopy.
type modelItem struct {
	ledgerfile.ReceiptItem
	batch, name, id string
}

type modelClient struct {
	ledger     *ledgerfile.Ledger
	repo, chat lexutil.LexClient
}

// A modelCall is a call to the library that has yet to return.
type modelCall struct {
	client  int
	batch   string // "" if it makes its own
	names   []string
	cancel  func()
	granted map[string]bool

	writes     int
	lookups    mockpds.Fault
	ledgerLost bool
	overlapped bool
}

type model struct {
	t             *rapid.T
	path          string
	pds           *mockpds.Server
	agent, reader *mockpds.Account
	convo         string
	owner         *ledgerfile.Ledger
	clients       [2]modelClient

	jobs    []modelJob
	texts   int
	calls   []*modelCall // the second runs while a write of the first is in flight
	late    chan struct{}
	pending bool   // a late commit has yet to land
	strays  string // the bodies of the writes that could commit late
	calm    bool

	extra     map[string]int // by name, the further copies that the agent asked for
	firstSent map[string]time.Time
	final     map[string]string // by item, where it was sent
}

func newModel(t *rapid.T, dir string) *model {
	dir, err := os.MkdirTemp(dir, "")
	require.NoError(t, err)
	m := &model{
		t: t, path: filepath.Join(dir, "ledger.jsonl"), pds: mockpds.NewServer(), late: make(chan struct{}),
		extra: map[string]int{}, firstSent: map[string]time.Time{}, final: map[string]string{},
	}
	m.agent, m.reader = m.pds.Account("agent.test"), m.pds.Account("reader.test")
	m.convo = m.agent.Convo(m.reader)
	m.owner, err = ledgerfile.Open(m.path)
	require.NoError(t, err)
	m.restart(0)
	m.restart(1)
	m.pds.InjectFunc(m.fault)
	return m
}

func (m *model) close() {
	m.pds.Close()
	require.NoError(m.t, os.RemoveAll(filepath.Dir(m.path)))
}

// restart keeps nothing of a client but the ledger's file. Client 0 is an
// xrpc.Client, and client 1 an atclient, which refreshes its own tokens.
func (m *model) restart(client int) {
	ledger, err := ledgerfile.Open(m.path)
	require.NoError(m.t, err)
	const service = "did:web:api.bsky.chat#bsky_chat"
	opts := []guardedxrpc.Option{guardedxrpc.WithLedger(ledger), guardedxrpc.AutoSeal(), guardedxrpc.WithRetries(2, 0)}
	c := m.agent.Client()
	if client == 0 {
		dms := *guardedxrpc.Wrap(c, opts...)
		dms.Headers = map[string]string{"Atproto-Proxy": service}
		m.clients[client] = modelClient{ledger, c, &dms}
		return
	}
	api := atclient.ResumePasswordSession(atclient.PasswordSessionData{
		AccessToken: c.Auth.AccessJwt, RefreshToken: c.Auth.RefreshJwt, AccountDID: m.agent.DID, Host: c.Host,
	}, nil)
	api.Client = c.Client
	guardedxrpc.WrapAPI(api, opts...)
	m.clients[client] = modelClient{ledger, api, api.WithService(service)}
}

// What the agent does.

func (m *model) newText() string {
	m.texts++
	return fmt.Sprintf("a%d z%[1]d", m.texts)
}

func (m *model) newDeed() modelDeed {
	kinds := []batchctx.Kind{batchctx.KindPost, batchctx.KindReply, batchctx.KindMessage, batchctx.KindLike}
	d := modelDeed{kind: rapid.SampledFrom(kinds).Draw(m.t, "kind")}
	length := 1
	if d.kind == batchctx.KindPost || d.kind == batchctx.KindReply {
		length = rapid.SampledFrom([]int{1, 1, 2, 3}).Draw(m.t, "thread")
	}
	for range length {
		d.names = append(d.names, m.newText())
	}
	if d.kind == batchctx.KindReply || d.kind == batchctx.KindLike {
		r := m.reader.Post("about " + d.names[0])
		d.target = &atproto.RepoStrongRef{Uri: r.URI, Cid: r.CID}
	}
	if d.kind == batchctx.KindLike {
		d.names = []string{d.target.Uri}
	}
	return d
}

func (d modelDeed) like() *bsky.FeedLike {
	return &bsky.FeedLike{Subject: d.target, CreatedAt: "2000-01-01T00:00:00.000Z"}
}

func (m *model) items(deeds []modelDeed) (items []batchctx.Item, names []string) {
	for _, d := range deeds {
		switch names = append(names, d.names...); d.kind {
		case batchctx.KindPost:
			items = append(items, batchctx.Thread("", d.names...)...)
		case batchctx.KindReply:
			items = append(items, batchctx.Thread(d.target.Uri, d.names...)...)
		case batchctx.KindLike:
			items = append(items, batchctx.Record(likes, d.like()))
		default:
			items = append(items, batchctx.Message(m.convo, d.names[0]))
		}
	}
	return items, names
}

func (m *model) ask(client int) {
	var deeds []modelDeed
	for range rapid.IntRange(1, 3).Draw(m.t, "deeds") {
		deeds = append(deeds, m.newDeed())
	}
	m.start(client, deeds)
}

// askAgain asks from scratch for earlier deeds, or for some of them and more.
func (m *model) askAgain(client int) {
	if len(m.jobs) == 0 {
		m.ask(client)
		return
	}
	deeds := slices.Clone(modelRecent(m.t, m.jobs).deeds)
	switch rapid.IntRange(0, 4).Draw(m.t, "change") {
	case 2:
		slices.Reverse(deeds)
	case 3:
		deeds = deeds[:1]
	case 4:
		deeds = append(deeds, m.newDeed())
	}
	m.start(client, deeds)
}

func (m *model) start(client int, deeds []modelDeed) {
	items, names := m.items(deeds)
	job := len(m.jobs)
	m.jobs = append(m.jobs, modelJob{deeds: deeds})
	switch rapid.SampledFrom([]string{"Send", "AutoSeal", "Seal"}).Draw(m.t, "way") {
	case "Send":
		m.deliver(client, "", names, func(ctx context.Context, c lexutil.LexClient) (ledgerfile.Receipt, error) {
			return guardedxrpc.Send(ctx, c, items...)
		})
	case "AutoSeal":
		m.byIndigo(client, m.jobs[job])
	case "Seal":
		var err error
		m.call(client, "", nil, func(ctx context.Context) {
			m.jobs[job].batch, err = guardedxrpc.Seal(ctx, m.clients[client].repo, items...)
		})
		if m.t.Logf("Seal %q: %v", names, err); m.jobs[job].batch != nil { // Even if it was refused.
			m.byIndigo(client, m.jobs[job])
		}
	}
}

// repeat makes an earlier job's indigo calls again, under its batch if it has one.
func (m *model) repeat(client int) {
	if len(m.jobs) > 0 {
		m.byIndigo(client, modelRecent(m.t, m.jobs))
	}
}

func (m *model) resume(client int) {
	if items := m.ledger(); len(items) > 0 {
		m.resumeBatch(client, modelRecent(m.t, items).batch)
	}
}

func (m *model) resumeBatch(client int, batch string) {
	var names []string
	for _, it := range m.ledger() {
		if it.batch == batch {
			names = append(names, it.name)
		}
	}
	m.deliver(client, batch, names, func(ctx context.Context, c lexutil.LexClient) (ledgerfile.Receipt, error) {
		return guardedxrpc.Resume(ctx, c, batch)
	})
}

// modelRecent draws an element, most often one of the last.
func modelRecent[E any](t *rapid.T, all []E) E {
	return all[len(all)-1-rapid.IntRange(0, len(all)-1).Draw(t, "back")]
}

// deliver makes a call of Send or Resume, whose error must agree with its receipt.
func (m *model) deliver(client int, batch string, names []string, send func(context.Context, lexutil.LexClient) (ledgerfile.Receipt, error)) {
	var r ledgerfile.Receipt
	var err error
	c := m.call(client, batch, names, func(ctx context.Context) { r, err = send(ctx, m.clients[client].repo) })
	m.t.Logf("%q: %v\nerror: %v", names, r, err)

	sent := r.Count(ledgerfile.Sent)
	require.Equal(m.t, sent > 0 && sent+r.Count(ledgerfile.Rejected) == len(r.Items), err == nil, "the error disagrees with the receipt")
	if unknown := r.Count(ledgerfile.Unknown) > 0; unknown || !c.overlapped && !c.ledgerLost {
		require.Equal(m.t, unknown, errors.Is(err, guardedxrpc.ErrOutcomeUnknown), "ErrOutcomeUnknown disagrees with the receipt")
	}
	if r.Batch == "" {
		require.Zero(m.t, c.writes, "a write left with no batch")
		return
	}
	recorded, err := m.owner.Receipt(context.Background(), r.Batch)
	require.NoError(m.t, err)
	for i, it := range r.Items {
		if it.State == ledgerfile.Sent {
			m.requireStored(m.item(r.Batch, it))
		}
		if !c.ledgerLost {
			require.Equal(m.t, recorded.Items[i].State, it.State, "the receipt disagrees with the ledger")
		}
	}
}

// byIndigo does a job with one indigo call for each write.
func (m *model) byIndigo(client int, job modelJob) {
	for _, d := range job.deeds {
		root, parent := d.target, d.target
		for _, name := range d.names {
			p := post(name)
			if parent != nil {
				p.Reply = &bsky.FeedPost_ReplyRef{Root: root, Parent: parent}
			}
			if parent = m.write(client, job.batch, d, name, p); parent == nil {
				break
			} else if root == nil {
				root = parent
			}
		}
	}
}

// write makes one indigo call, whose result must agree with the ledger.
func (m *model) write(client int, batch *batchctx.Batch, d modelDeed, name string, record lexutil.CBOR) *atproto.RepoStrongRef {
	got := modelItem{name: name}
	var err error
	c := m.call(client, batch.ID(), []string{name}, func(ctx context.Context) {
		if batch != nil {
			ctx = batchctx.NewContext(ctx, batch)
		}
		if d.kind == batchctx.KindMessage {
			var out *chat.ConvoDefs_MessageView
			in := &chat.ConvoSendMessage_Input{ConvoId: m.convo, Message: &chat.ConvoDefs_MessageInput{Text: name}}
			if out, err = chat.ConvoSendMessage(ctx, m.clients[client].chat, in); err == nil {
				got.id = out.Id
			}
			return
		}
		if d.kind == batchctx.KindLike {
			record = d.like()
		}
		var out *atproto.RepoCreateRecord_Output
		if out, err = create(ctx, m.clients[client].repo, m.agent.DID, record); err == nil {
			got.id, got.CID = out.Uri, out.Cid
		}
	})
	m.t.Logf("%q under batch %q: %s, error: %v", name, batch.ID(), got.id, err)

	has := func(state ledgerfile.State) bool {
		return slices.ContainsFunc(m.ledger(), func(it modelItem) bool {
			return it.name == name && it.State == state && it.id == got.id && (batch == nil || it.batch == batch.ID())
		})
	}
	switch notSent := errors.Is(err, guardedxrpc.ErrRefused) || errors.Is(err, guardedxrpc.ErrUnavailable); {
	case err == nil:
		m.requireStored(got)
		require.True(m.t, c.ledgerLost || has(ledgerfile.Sent), "the call succeeded, and the ledger does not say sent")
		return &atproto.RepoStrongRef{Uri: got.id, Cid: got.CID}
	case errors.Is(err, guardedxrpc.ErrOutcomeUnknown):
		require.False(m.t, notSent, "the error says both unknown and not sent")
		require.True(m.t, c.overlapped || has(ledgerfile.Unknown), "the error says unknown, and the ledger does not")
	case notSent:
		// A follower of a thread that took another course matches no item.
		mismatch := strings.Contains(err.Error(), "matches no item")
		require.True(m.t, c.ledgerLost || mismatch || batch == nil || !has(ledgerfile.Unknown), "the error says not sent, and the ledger says unknown")
	default:
		require.Equal(m.t, 4, modelStatus(err)/100, "the error is neither the guard's nor a 4xx")
	}
	return nil
}

func modelStatus(err error) int {
	if e, ok := errors.AsType[*xrpc.Error](err); ok {
		return e.StatusCode
	}
	if e, ok := errors.AsType[*atclient.APIError](err); ok {
		return e.StatusCode
	}
	return 0
}

// other is everything that is not a send.
func (m *model) other(client int) {
	ctx := context.Background()
	switch rapid.SampledFrom([]string{"settle", "land", "restart", "jump", "unsealed", "expire tokens", "bot", "reject", "resolve", "lag"}).Draw(m.t, "event") {
	case "settle":
		m.settle(client)
	case "land":
		m.land()
	case "restart":
		m.restart(client)
	case "jump":
		time.Sleep(rapid.SampledFrom([]time.Duration{10 * time.Minute, 61 * time.Minute, 25 * time.Hour}).Draw(m.t, "by"))
		m.restart(0) // It cannot refresh its token.
	case "unsealed":
		batch, _ := guardedxrpc.Seal(ctx, m.clients[client].repo, batchctx.Post(m.newText()))
		_, err := create(batchctx.NewContext(ctx, batch), m.clients[client].repo, m.agent.DID, post("never sealed"))
		require.ErrorIs(m.t, err, guardedxrpc.ErrRefused)
	case "expire tokens":
		m.pds.ExpireTokens()
		m.ask(client)
		m.restart(0)
	case "bot":
		require.NoError(m.t, m.owner.MarkBot(ctx, m.reader.DID, "for one step"))
		m.meanwhile(client)
		require.NoError(m.t, m.owner.ClearBot(ctx, m.reader.DID, "the step is over"))
	case "lag":
		if theirs := m.reader.Posts(); len(theirs) > 0 {
			defer m.pds.Lag(theirs[len(theirs)-1].URI)()
			m.meanwhile(client)
		}
	case "reject":
		if it, ok := m.pick(ledgerfile.Ready, ledgerfile.Failed); ok {
			require.NoError(m.t, m.owner.Reject(ctx, it.batch, "owner", "no", it.Index))
		}
	case "resolve":
		// The owner tells the truth: nothing is there, and nothing is on its way.
		it, ok := m.pick(ledgerfile.Unknown)
		if ok && !m.pending && !slices.ContainsFunc(m.stored(), func(c modelCopy) bool { return c.name == it.name }) {
			require.NoError(m.t, m.owner.Resolve(ctx, it.batch, "owner", "not there", ledgerfile.Failed, it.Index))
		}
	}
}

func (m *model) pick(states ...ledgerfile.State) (modelItem, bool) {
	items := slices.DeleteFunc(m.ledger(), func(it modelItem) bool { return !slices.Contains(states, it.State) })
	if len(items) == 0 {
		return modelItem{}, false
	}
	return modelRecent(m.t, items), true
}

// meanwhile has a client take up earlier work.
func (m *model) meanwhile(client int) {
	acts := []func(int){m.resume, m.repeat, m.askAgain, m.settle}
	acts[rapid.IntRange(0, len(acts)-1).Draw(m.t, "resume, repeat, askAgain or settle")](client)
}

func (m *model) settle(client int) {
	var err error
	c := m.call(client, "", nil, func(ctx context.Context) { _, err = guardedxrpc.Settle(ctx, m.clients[client].repo) })
	require.Zero(m.t, c.writes, "Settle sent something")
	require.True(m.t, err == nil || !m.calm && errors.Is(err, guardedxrpc.ErrUnavailable), "Settle: %v", err)
}

// What goes wrong.

func (m *model) call(client int, batch string, names []string, do func(context.Context)) *modelCall {
	time.Sleep(time.Millisecond) // No two clients make a TID at the same instant.
	defer time.Sleep(time.Millisecond)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	c := &modelCall{client: client, batch: batch, names: names, cancel: cancel, granted: map[string]bool{}, lookups: m.lookupFault(9)}
	m.grant(c)
	m.calls = append(m.calls, c)
	do(ctx)
	if m.calls = m.calls[:len(m.calls)-1]; c.ledgerLost {
		m.restart(client)
	}
	return c
}

// lookupFault draws what happens to every lookup until the next write. Lookups
// run concurrently, so a draw for each would not replay.
func (m *model) lookupFault(passes int) mockpds.Fault {
	if m.calm {
		return mockpds.Pass()
	}
	faults := append(make([]mockpds.Fault, passes), mockpds.Drop(), mockpds.Fail(500, "InternalServerError"), mockpds.Fail(400, "InvalidRequest"), mockpds.RateLimited(time.Second))
	return faults[rapid.IntRange(0, len(faults)-1).Draw(m.t, fmt.Sprintf("lookups (fail from %d)", passes))]
}

func (m *model) fault(r mockpds.Request) mockpds.Fault {
	if len(m.calls) == 0 || strings.HasSuffix(r.Method, ".refreshSession") {
		return mockpds.Pass()
	}
	c := m.calls[len(m.calls)-1]
	if !slices.Contains([]string{"com.atproto.repo.createRecord", "com.atproto.repo.applyWrites", "chat.bsky.convo.sendMessage"}, r.Method) {
		return c.lookups
	}
	if c.writes++; m.calm {
		return mockpds.Pass()
	}

	switch rapid.SampledFrom([]string{"", "", "", "", "land", "other client", "crash", "cancel", "ledger fails"}).Draw(m.t, "in flight") {
	case "land":
		m.land()
	case "other client":
		if len(m.calls) == 1 {
			c.overlapped = true
			m.meanwhile(1 - c.client)
			m.grant(c)
		}
	case "crash":
		c.cancel()
		fallthrough
	case "ledger fails":
		c.ledgerLost = true
		require.NoError(m.t, m.clients[c.client].ledger.Close())
	case "cancel":
		c.cancel()
	}
	c.lookups = m.lookupFault(4)

	switch rapid.SampledFrom([]string{"pass", "late", "400", "lost", "drop", "503", "502 after commit", "429", "long 429", "slow", "timeout", "pass"}).Draw(m.t, "write") {
	case "late":
		m.stray(r)
		return mockpds.CommitLate(m.late)
	case "400":
		return mockpds.Fail(http.StatusBadRequest, "InvalidRequest")
	case "lost":
		return mockpds.LoseResponse()
	case "drop":
		return mockpds.Drop()
	case "503":
		return mockpds.Fail(http.StatusServiceUnavailable, "NotEnoughResources")
	case "502 after commit":
		return mockpds.FailAfterCommit(http.StatusBadGateway)
	case "429":
		return mockpds.RateLimited(2 * time.Second)
	case "long 429":
		return mockpds.RateLimited(time.Hour)
	case "slow":
		m.stray(r) // if the client leaves
		return mockpds.Delay(5 * time.Second)
	case "timeout":
		m.stray(r)
		return mockpds.Delay(70 * time.Second)
	}
	return mockpds.Pass()
}

func (m *model) stray(r mockpds.Request) { m.pending, m.strays = true, m.strays+string(r.Body) }

func (m *model) land() {
	close(m.late)
	if m.late = make(chan struct{}); len(m.calls) == 0 {
		time.Sleep(71 * time.Second) // for the delayed ones
		m.pending = false
	}
}

// What must hold.

// grant allows a further copy where the agent is asking for one: of a post,
// like or message that is known to be sent, or of a reply after a day.
func (m *model) grant(c *modelCall) {
	items := m.ledger()
	for _, name := range c.names {
		var unknown, own, reply bool
		for _, it := range items {
			if it.name == name {
				unknown = unknown || it.State == ledgerfile.Unknown
				own = own || it.batch == c.batch && it.State == ledgerfile.Sent
				reply = it.Kind == batchctx.KindReply
			}
		}
		first, sent := m.firstSent[name]
		if sent && !own && !c.granted[name] && (reply && time.Since(first) > 23*time.Hour || !reply && !unknown) {
			c.granted[name] = true
			m.extra[name]++
		}
	}
}

func (m *model) item(batch string, it ledgerfile.ReceiptItem) modelItem {
	name := it.Text
	if it.Kind == batchctx.KindLike {
		name = it.Target
	}
	return modelItem{it, batch, name, it.URI.String() + it.MessageID}
}

func (m *model) ledger() (items []modelItem) {
	require.NoError(m.t, m.owner.History(context.Background(), time.Time{}, func(r ledgerfile.Receipt) error {
		for _, it := range r.Items {
			item := m.item(r.Batch, it)
			if _, ok := m.firstSent[item.name]; !ok && it.State == ledgerfile.Sent {
				m.firstSent[item.name] = time.Now()
			}
			items = append(items, item)
		}
		return nil
	}))
	return items
}

func (m *model) stored() (copies []modelCopy) {
	for _, r := range append(m.agent.Posts(), m.agent.Records(likes)...) {
		var v struct {
			Text    string
			Subject struct{ URI string }
			Reply   struct{ Parent struct{ URI, CID string } }
		}
		require.NoError(m.t, json.Unmarshal(r.Value, &v))
		copies = append(copies, modelCopy{v.Text + v.Subject.URI, v.Reply.Parent.URI + v.Reply.Parent.CID, r.URI, r.CID})
	}
	for _, msg := range m.pds.Messages(m.convo) {
		copies = append(copies, modelCopy{name: msg.Text, id: msg.ID})
	}
	return copies
}

func (m *model) requireStored(it modelItem) { m.requireAmong(m.stored(), it) }

func (m *model) requireAmong(copies []modelCopy, it modelItem) {
	replaced := strings.HasPrefix(it.name, "at://") && m.extra[it.name] > 0 // The PDS keeps one like of a subject.
	if replaced && strings.Contains(m.strays, it.name) {
		return // It keeps none if the first arrives late, after an identical second.
	}
	if !slices.ContainsFunc(copies, func(c modelCopy) bool { return c.name == it.name && (replaced || c.id == it.id && c.cid == it.CID) }) {
		m.t.Fatalf("%q is called sent as %s %s, and the PDS has %v", it.name, it.id, it.CID, copies)
	}
}

// check returns the copies that only an unknown item accounts for.
func (m *model) check() (unclaimed []modelCopy) {
	copies, sent, unknown := m.stored(), map[string]bool{}, map[string]int{}
	for _, it := range m.ledger() {
		key := fmt.Sprint(it.batch, "/", it.Index)
		if id, ok := m.final[key]; ok && id != it.id {
			m.t.Fatalf("item %s was sent as %s, and is now %s %s", key, id, it.State, it.id)
		}
		switch it.State {
		case ledgerfile.Sent:
			m.requireAmong(copies, it)
			sent[it.id], m.final[key] = true, it.id
		case ledgerfile.Unknown:
			unknown[it.name]++
		}
	}

	parents := map[string]bool{"": true}
	for _, r := range append(m.agent.Posts(), m.reader.Posts()...) {
		parents[r.URI+r.CID] = true
	}
	count := map[[2]string]int{}
	for _, c := range copies {
		same := [2]string{c.name, c.parent}
		if count[same]++; count[same] > 1+m.extra[c.name] {
			m.t.Fatalf("%q is stored %d times", c.name, count[same])
		}
		if !parents[c.parent] {
			m.t.Fatalf("%q answers %s, which is not stored", c.name, c.parent)
		}
		if !sent[c.id] {
			if unknown[c.name]--; unknown[c.name] < 0 {
				m.t.Fatalf("%q is stored as %s, and the ledger lacks it or calls it NOT SENT", c.name, c.id)
			}
			unclaimed = append(unclaimed, c)
		}
	}
	return unclaimed
}

// finish ends the faults. Settle must then find all that was stored, and
// resuming every batch must break nothing.
func (m *model) finish() {
	m.calm = true
	m.land()
	m.restart(0)
	m.settle(0)
	require.Empty(m.t, m.check(), "Settle left these unknown")
	resumed := map[string]bool{}
	for _, it := range m.ledger() {
		if !resumed[it.batch] && it.State != ledgerfile.Sent && it.State != ledgerfile.Expired {
			resumed[it.batch] = true
			m.resumeBatch(0, it.batch)
		}
	}
	m.check()
}
