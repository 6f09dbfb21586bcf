package sqlite_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// A disk watches what ledgers read, and what they do to their write-ahead logs, where
// every commit goes.
type disk struct {
	vfs.VFSFilename
	reads    atomic.Int64 // of the database file
	syncs    atomic.Int64
	unsynced atomic.Bool // something was written since the last sync
	full     atomic.Bool
}

func watchDisk(t *testing.T) *disk {
	d := &disk{VFSFilename: vfs.Find("bskyguard").(vfs.VFSFilename)}
	vfs.Register("bskyguard", d)
	t.Cleanup(func() { vfs.Register("bskyguard", d.VFSFilename) })
	return d
}

func (d *disk) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	file, flags, err := d.VFSFilename.OpenFilename(name, flags)
	if err == nil && flags&vfs.OPEN_WAL != 0 {
		file = watchedLog{file.(vfs.FilePowersafeOverwrite), d}
	}
	if err == nil && flags&vfs.OPEN_MAIN_DB != 0 {
		file = watchedFile{file.(vfs.FileSharedMemory), d}
	}
	return file, flags, err
}

type watchedFile struct {
	vfs.FileSharedMemory
	disk *disk
}

func (f watchedFile) ReadAt(p []byte, off int64) (int, error) {
	f.disk.reads.Add(1)
	return f.FileSharedMemory.ReadAt(p, off)
}

type watchedLog struct {
	vfs.FilePowersafeOverwrite
	disk *disk
}

func (f watchedLog) WriteAt(p []byte, off int64) (int, error) {
	if f.disk.full.Load() {
		return 0, sqlite3.FULL
	}
	f.disk.unsynced.Store(true)
	return f.FilePowersafeOverwrite.WriteAt(p, off)
}

func (f watchedLog) Sync(flags vfs.SyncFlag) error {
	f.disk.syncs.Add(1)
	f.disk.unsynced.Store(false)
	return f.FilePowersafeOverwrite.Sync(flags)
}

func TestAClaimIsOnTheDiskBeforeItsRequestLeaves(t *testing.T) {
	d, s, path := watchDisk(t), ledgertest.NewStory(t), ledgertest.File(t)
	c := s.Client(ledgertest.Open(t, path))
	var checked atomic.Int64
	s.PDS.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if strings.HasSuffix(r.Method, "sendMessage") {
			assert.GreaterOrEqual(t, strings.Count(ledgertest.Bytes(t, path), `"type":"claim"`), int(checked.Add(1)))
			assert.False(t, d.unsynced.Load(), "the claim was written and not synced")
		}
		return mockpds.Pass()
	})
	// Each later claim follows an outcome, which is not synced.
	_, err := c.Send(t.Context(), s.Messages(3)...)
	require.NoError(t, err)
	assert.EqualValues(t, 3, checked.Load())
}

func TestAPostIsOneSync(t *testing.T) {
	d, s := watchDisk(t), ledgertest.NewStory(t)
	l := ledgertest.Open(t, ledgertest.File(t))
	require.NoError(t, s.Post(t, l, "It begins the log."))
	d.syncs.Store(0)
	for _, text := range []string{"One.", "Two.", "Three."} {
		require.NoError(t, s.Post(t, l, text))
	}
	assert.EqualValues(t, 3, d.syncs.Load())

	_, err := s.Client(l).Send(t.Context(), batchctx.Post("Four."))
	require.NoError(t, err)
	assert.EqualValues(t, 4, d.syncs.Load(), "the seal shares its claim's sync")

	_, err = s.Client(l).Send(t.Context(), batchctx.Post("Five.").Ask("Is this right?"))
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	assert.False(t, d.unsynced.Load(), "a draft that waits was written and not synced")
}

func TestADecisionIsInTheFileItself(t *testing.T) {
	s, path := ledgertest.NewStory(t), ledgertest.File(t)
	agents, owners := ledgertest.Open(t, path), ledgertest.Open(t, path)
	r, err := s.Client(agents, guardedxrpc.RequireApproval()).Send(t.Context(), batchctx.Post("Hello."))
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	require.NoError(t, owners.Reject(t.Context(), r.Batch, "owner", "no"))

	withoutLog := ledgertest.File(t)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(withoutLog, data, 0o600))
	assert.Equal(t, []ledgerfile.State{ledgerfile.Rejected}, ledgertest.States(t, ledgertest.Open(t, withoutLog), r.Batch))
}

func TestAFullDiskStopsSendsAndLosesNoPause(t *testing.T) {
	ctx, d, s, path := t.Context(), watchDisk(t), ledgertest.NewStory(t), ledgertest.File(t)
	agents := ledgertest.Open(t, path)
	ledgertest.MarkBots(t, agents, 0, 2, "kept")
	require.NoError(t, agents.Writable(ctx))

	d.full.Store(true)
	_, err := s.Client(agents).Send(ctx, batchctx.Post("Hello."))
	require.ErrorIs(t, err, guardedxrpc.ErrUnavailable)
	assert.ErrorContains(t, agents.Writable(ctx), "nothing can be sent")
	assert.Equal(t, 2, ledgertest.Verdicts(t, agents))
	owners := ledgertest.Open(t, path)
	assert.ErrorContains(t, owners.Pause(ctx, "owner", "stop"), "the pause holds, and will be recorded")
	require.NoError(t, owners.Close())

	d.full.Store(false)
	require.NoError(t, agents.Writable(ctx))
	_, err = s.Client(agents).Send(ctx, batchctx.Post("Hello."))
	require.ErrorIs(t, err, guardedxrpc.ErrPaused)
	assert.Empty(t, s.Agent.Posts())

	require.NoError(t, agents.Unpause(ctx, "owner"))
	_, err = s.Client(agents).Send(ctx, batchctx.Post("Hello."))
	require.NoError(t, err)
	assert.Len(t, s.Agent.Posts(), 1)
}

// history yields n posts and replies that were sent a minute apart.
func history(account syntax.DID, n int) (all []*ledger.Entry) {
	for i := range n {
		at := time.Now().Add(time.Duration(i-n)*time.Minute - 2*time.Hour)
		id := syntax.NewTIDFromTime(at, 0).String()
		record, parent := fmt.Sprintf(`{"text":"Post number %d, of about the usual length for one.","createdAt":"2026-01-02T03:04:05Z"`, i), ""
		if i%2 == 1 {
			parent = "at://did:web:reader.test/app.bsky.feed.post/" + id
			record += fmt.Sprintf(`,"reply":{"parent":{"uri":%q},"root":{"uri":%[1]q}}`, parent)
		}
		op := operation.Op{Action: operation.Create, Collection: operation.Posts, RKey: id, Record: []byte(record + "}")}
		key := ledger.BlobCID([]byte(id))
		entries := []*ledger.Entry{
			{Type: ledger.TypeSeal, Account: account, Auto: key, TTL: 3600_000, Drafts: []ledger.Draft{{Op: op, Key: key}}},
			{Type: ledger.TypeClaim, Account: account, Claim: id, Writes: []ledger.Write{{Op: op, Key: key, CID: key, Kind: batchctx.KindPost, Parent: parent, Addressed: parent != ""}}},
			{Type: ledger.TypeOutcome, Claim: id, Items: []int{0}, State: ledger.Sent, Results: []operation.Result{{URI: op.URI(account).String(), CID: key}}},
		}
		if i%50 == 0 { // It expires unsent.
			entries = entries[:1]
		}
		for _, e := range entries {
			e.At, e.Batch = at, id
		}
		all = append(all, entries...)
	}
	return all
}

func errOf[T any](_ T, err error) error { return err }

func askAsThePageDoes(t *testing.T, l *ledgerfile.Ledger, s ledgertest.Story) {
	ctx, account, hourAgo := t.Context(), s.Agent.DID, time.Now().Add(-time.Hour)
	require.NoError(t, errors.Join(
		errOf(l.Pending(ctx)), errOf(l.Scheduled(ctx)), errOf(l.Unsettled(ctx)), errOf(l.Outbox(ctx)), errOf(l.ExpiredApprovals(ctx, account)),
		errOf(l.BusyAccounts(ctx)), errOf(l.Unanswered(ctx)), errOf(l.Handling(ctx, account, s.Question, time.Time{})),
		errOf(l.Decisions(ctx, account, time.Time{}, 10)), errOf(l.Counts(ctx)), errOf(l.Days(ctx, hourAgo)), errOf(l.DropUnusedBlobs(ctx)),
		errOf(l.Outside(ctx, ledgerfile.OutsideFilter{Limit: 10})), errOf(l.Report(ctx, ledgerfile.ReportOptions{Since: hourAgo})),
		l.ExportEntries(ctx, io.Discard, hourAgo, account),
	))
	for _, state := range []ledgerfile.State{"", ledgerfile.Sent, ledgerfile.Failed, ledgerfile.Rejected, ledgerfile.AwaitingApproval} {
		for _, err := range l.Newest(ctx, ledgerfile.Filter{State: state}) {
			require.NoError(t, err)
			break
		}
	}
	require.NoError(t, (*ledger.Store)(l).View(ctx, func(tx *ledger.Tx) error {
		_, _, err := tx.Began("")
		return errors.Join(err, errOf(tx.RecordsAfter("did:web:idle.test", 0)), errOf(tx.UnsentDrafts(account)))
	}))
}

// A question that lacked its index would read pages in proportion to the history.
func TestOpeningAndSendingReadsLittleMoreOfALongLedger(t *testing.T) {
	d := watchDisk(t)
	pagesRead := func(batches int) int64 {
		ctx, s, path := t.Context(), ledgertest.NewStory(t), ledgertest.File(t)
		l := ledgertest.Open(t, path)
		require.NoError(t, (*ledger.Store)(l).Import(ctx, history(s.Agent.DID, batches)))
		require.NoError(t, l.Close())

		d.reads.Store(0)
		l = ledgertest.Open(t, path)
		_, err := s.Client(l).Send(ctx, batchctx.Post("Hello."), batchctx.Reply(s.Question, "Because."), batchctx.Message(s.Convo, "Hi."))
		require.NoError(t, err)
		_, err = s.Client(l, guardedxrpc.RequireApproval()).Send(ctx, batchctx.Post("This waits."))
		require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
		_, err = guardedxrpc.ResumeAll(ctx, s.Client(l))
		require.NoError(t, err)
		askAsThePageDoes(t, l, s)
		return d.reads.Load()
	}
	short, long := pagesRead(1500), pagesRead(12_000)
	assert.Less(t, long, short+100)
}
