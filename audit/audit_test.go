package audit_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/audit"
	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const posts = "app.bsky.feed.post"

// A shop is an account with a ledger. Its Account writes outside that.
type shop struct {
	*testbed.Account
	t      *testing.T
	ctx    context.Context
	hosts  testbed.Hosts
	ledger *ledgerfile.Ledger

	requests []string // that its auditors made
	bytes    int      // in their answers
	spoil    func(*http.Request, *http.Response, []byte) []byte
}

func newShop(t *testing.T, hosts testbed.Hosts, l *ledgerfile.Ledger) *shop {
	account, err := testbed.SignUp(t.Context(), hosts.Home, "shop")
	require.NoError(t, err)
	return &shop{Account: account, t: t, ctx: t.Context(), hosts: hosts, ledger: l}
}

func eachServer(t *testing.T, test func(*testing.T, *shop)) {
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		test(t, newShop(t, hosts, ledgertest.Open(t, ledgertest.File(t))))
	})
}

func eachLedger(t *testing.T, test func(*testing.T, *shop)) {
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		pds := mockpds.New(t)
		test(t, newShop(t, testbed.Hosts{Home: pds.URL(), Away: pds.URL()}, ledgertest.Open(t, location)))
	})
}

func (s *shop) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if s.spoil != nil {
		body = s.spoil(req, resp, body)
	}
	s.requests, s.bytes = append(s.requests, path.Ext(req.URL.Path)[1:]), s.bytes+len(body)
	spoilt := *resp
	spoilt.Body = io.NopCloser(strings.NewReader(string(body)))
	return &spoilt, err
}

// auditor returns a new one, as a process that has just started has.
func (s *shop) auditor() *audit.Auditor {
	s.requests, s.bytes = nil, 0
	return &audit.Auditor{Client: &atclient.APIClient{Host: s.hosts.Home, Client: &http.Client{Transport: s}}, Ledger: s.ledger, Account: s.DID()}
}

func (s *shop) audit() audit.Report {
	s.t.Helper()
	r, err := s.auditor().Audit(s.ctx, time.Time{})
	require.NoError(s.t, err)
	return r
}

func (s *shop) guarded(opts ...guardedxrpc.Option) *xrpc.Client {
	return guardedxrpc.Wrap(s.Client(), append(opts, guardedxrpc.WithLedger(s.ledger))...)
}

func (s *shop) send(items ...batchctx.Item) ledgerfile.Receipt {
	s.t.Helper()
	r, err := guardedxrpc.Send(s.ctx, s.guarded(), items...)
	require.NoError(s.t, err)
	return r
}

func (s *shop) draft(item batchctx.Item) string {
	s.t.Helper()
	r, err := guardedxrpc.Send(s.ctx, s.guarded(guardedxrpc.RequireApproval()), item)
	require.ErrorIs(s.t, err, guardedxrpc.ErrAwaitingApproval)
	return r.Batch
}

func (s *shop) approved(item batchctx.Item) string {
	batch := s.draft(item)
	require.NoError(s.t, s.ledger.Approve(s.ctx, batch, "owner"))
	return batch
}

func (s *shop) item(batch string) ledgerfile.ReceiptItem {
	r, err := s.ledger.Receipt(s.ctx, batch)
	require.NoError(s.t, err)
	require.NoError(s.t, s.ledger.MarkDeleted(s.ctx, r))
	return r.Items[0]
}

func (s *shop) post(text string) { s.reply(nil, text) }

func (s *shop) reply(parent *atproto.RepoStrongRef, text string) syntax.ATURI {
	var reply *bsky.FeedPost_ReplyRef
	if parent != nil {
		reply = &bsky.FeedPost_ReplyRef{Root: parent, Parent: parent}
	}
	ref, err := s.Post(s.ctx, text, reply)
	require.NoError(s.t, err)
	return syntax.ATURI(ref.Uri)
}

func (s *shop) put(rkey, text, createdAt string) {
	var out atproto.RepoPutRecord_Output // indigo's input would send a null swapRecord.
	in := map[string]any{"repo": s.DID(), "collection": posts, "rkey": rkey, "record": &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{Text: text, CreatedAt: createdAt}}}
	err := s.Client().LexDo(s.ctx, http.MethodPost, "application/json", "com.atproto.repo.putRecord", nil, in, &out)
	require.NoError(s.t, err)
}

func (s *shop) delete(uri syntax.ATURI) {
	_, err := atproto.RepoDeleteRecord(s.ctx, s.Client(), &atproto.RepoDeleteRecord_Input{Repo: s.DID().String(), Collection: posts, Rkey: uri.RecordKey().String()})
	require.NoError(s.t, err)
}

// fill writes n posts outside, with rkeys from the year 2021.
func (s *shop) fill(n int) {
	in := &atproto.RepoApplyWrites_Input{Repo: s.DID().String()}
	for i := range n {
		in.Writes = append(in.Writes, &atproto.RepoApplyWrites_Input_Writes_Elem{RepoApplyWrites_Create: &atproto.RepoApplyWrites_Create{
			Collection: posts, Rkey: new(oldKey(1000 + i)), Value: &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{Text: fmt.Sprint("Old post ", i), CreatedAt: longAgo}},
		}})
		if len(in.Writes) == 200 || i == n-1 {
			_, err := atproto.RepoApplyWrites(s.ctx, s.Client(), in)
			require.NoError(s.t, err)
			in.Writes = nil
		}
	}
}

const longAgo = "2021-03-04T05:06:07.000Z"

func oldKey(n int) string { return syntax.NewTID(1_614_834_367_000_000+int64(n), 0).String() }

// question returns a post that a customer has addressed to the shop.
func (s *shop) question() *atproto.RepoStrongRef {
	customer, err := testbed.SignUp(s.ctx, s.hosts.Home, "customer")
	require.NoError(s.t, err)
	ref, err := customer.Post(s.ctx, "When do you open?", nil)
	require.NoError(s.t, err)
	require.NoError(s.t, s.hosts.Indexed(s.ctx))
	return ref
}

func (s *shop) stored() int {
	records, err := s.Records(s.ctx, posts)
	require.NoError(s.t, err)
	return len(records)
}

func texts(writes []ledgerfile.Write) (all []string) {
	for _, w := range writes {
		all = append(all, w.Text)
	}
	return all
}

func uris(writes []ledgerfile.Write) (all []syntax.ATURI) {
	for _, w := range writes {
		all = append(all, w.URI)
	}
	return all
}

func TestAuditListsWhatWasWrittenOutside(t *testing.T) {
	for _, watched := range []bool{false, true} {
		t.Run(fmt.Sprint("watched=", watched), func(t *testing.T) {
			eachServer(t, func(t *testing.T, s *shop) {
				s.fill(50)
				s.put(syntax.NewTID(time.Now().AddDate(5, 0, 0).UnixMicro(), 0).String(), "Older than the ledger", "2099-01-01T00:00:00.000Z")
				sent := s.send(batchctx.Post("We open at nine."), batchctx.Post("We close at five."), batchctx.Post("Sundays are off."))
				if watched {
					r := s.audit()
					require.Empty(t, r.Outside)
					require.Empty(t, r.Gone)
				}

				s.put(oldKey(1), "Backdated", longAgo)
				copied := syntax.NewTIDNow(0).String()
				s.put(copied, "Old post 7", longAgo) // the same bytes as an old record
				s.delete(sent.Items[0].URI)
				s.put(sent.Items[1].URI.RecordKey().String(), "Changed", longAgo)
				brief := s.send(batchctx.Post("Deleted before anyone looked."))
				s.delete(brief.Items[0].URI)

				for range 2 {
					r := s.audit()
					assert.ElementsMatch(t, []string{"Backdated", "Old post 7", "Changed"}, texts(r.Outside))
					assert.Contains(t, uris(r.Outside), syntax.ATURI("at://"+s.DID().String()+"/"+posts+"/"+copied))
					assert.ElementsMatch(t, []syntax.ATURI{sent.Items[0].URI, sent.Items[1].URI, brief.Items[0].URI}, uris(r.Gone))
				}
				assert.True(t, s.item(sent.Batch).Deleted)
				assert.Empty(t, s.item(sent.Batch).Link())
				shares, err := s.ledger.Shares(s.ctx, "", time.Time{})
				require.NoError(t, err)
				assert.Equal(t, "44% guarded: 4 of 9 writes", shares[0].String())
				days, err := s.ledger.Days(s.ctx, time.Time{})
				require.NoError(t, err)
				assert.Equal(t, 2, days[sent.Sealed.Truncate(24*time.Hour)][ledgerfile.AsDeleted])
			})
		})
	}
}

func TestSinceGoesByWhenThePDSStoredIt(t *testing.T) {
	eachServer(t, func(t *testing.T, s *shop) {
		start := time.Now()
		time.Sleep(2 * time.Millisecond) // The reference's clock counts milliseconds.
		s.post("Before the ledger")
		s.send(batchctx.Post("We open at nine."))
		s.put(oldKey(1), "Early", "2099-01-01T00:00:00.000Z")
		middle := time.Now()
		time.Sleep(2 * time.Millisecond)
		s.put(oldKey(2), "Late", longAgo)
		s.put(syntax.NewTIDNow(0).String(), "Early", "2099-01-01T00:00:00.000Z") // an exact copy
		for since, want := range map[time.Time][]string{
			start: {"Before the ledger", "Early", "Late", "Early"}, middle: {"Late", "Early"}, time.Now(): nil, {}: {"Early", "Late", "Early"},
		} {
			r, err := s.auditor().Audit(s.ctx, since)
			require.NoError(t, err)
			assert.ElementsMatch(t, want, texts(r.Outside))
		}
	})
}

func TestALookCostsWhatChanged(t *testing.T) {
	eachServer(t, func(t *testing.T, s *shop) {
		s.fill(600)
		s.audit()
		whole := s.bytes
		s.audit()
		assert.Equal(t, []string{"getLatestCommit"}, s.requests)

		for n := range ledgertest.Size(3, 8) {
			old := syntax.ATURI("at://" + s.DID().String() + "/" + posts + "/" + oldKey(1000+70*n))
			s.delete(old)
			s.send(batchctx.Post(fmt.Sprint("Guarded post ", n)))
			s.put(oldKey(1001+70*n), fmt.Sprint("Outside ", n), longAgo)
			assert.Len(t, s.audit().Outside, n+1)
			assert.Equal(t, []string{"getLatestCommit", "getRepo"}, s.requests)
			assert.Less(t, s.bytes, whole/10)
			history, err := s.ledger.Outside(s.ctx, ledgerfile.OutsideFilter{Limit: 100})
			require.NoError(t, err)
			assert.Len(t, history, 2*(n+1))
			assert.Contains(t, uris(history), old)
		}
	})
}

func TestWritesInFlightAreNeverOutside(t *testing.T) {
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		file := ledgertest.File(t)
		s := newShop(t, hosts, ledgertest.Open(t, file))
		var work sync.WaitGroup
		done := make(chan struct{})
		for range 2 {
			a := &audit.Auditor{Client: atclient.NewAPIClient(hosts.Home), Ledger: ledgertest.Open(t, file), Account: s.DID()}
			work.Go(func() {
				for {
					select {
					case <-done:
						return
					default:
						_ = a.Look(s.ctx) // One may lose to the other three times in a row.
					}
				}
			})
		}
		for n := range 12 {
			r := s.send(batchctx.Post(fmt.Sprint("Guarded post ", n)))
			if n%3 == 0 {
				_, err := guardedxrpc.Undo(s.ctx, s.guarded(), ledgerfile.UndoScope{Batch: r.Batch}, "owner", nil)
				require.NoError(t, err)
			}
		}
		s.post("The only one")
		close(done)
		work.Wait()

		assert.Empty(t, s.audit().Gone)
		history, err := s.ledger.Outside(s.ctx, ledgerfile.OutsideFilter{Limit: 100})
		require.NoError(t, err)
		assert.Equal(t, []string{"The only one"}, texts(history))
		assert.Equal(t, 9, s.stored())
	})
}

func TestARepoThatCannotBeReadIsNeverClean(t *testing.T) {
	eachServer(t, func(t *testing.T, s *shop) {
		s.send(batchctx.Post("We open at nine."))
		for round := range 2 { // The second has a tree in the ledger.
			s.post(fmt.Sprint("Outside ", round))
			for name, spoil := range map[string]func(*http.Response, []byte) []byte{
				"an error":       func(r *http.Response, _ []byte) []byte { r.StatusCode = http.StatusBadGateway; return nil },
				"empty":          func(*http.Response, []byte) []byte { return nil },
				"a web page":     func(*http.Response, []byte) []byte { return []byte("<html>Sign in</html>") },
				"cut short":      func(_ *http.Response, b []byte) []byte { return b[:len(b)-9] },
				"only a header":  func(_ *http.Response, b []byte) []byte { return b[:b[0]+1] },
				"a flipped bit":  func(_ *http.Response, b []byte) []byte { b[len(b)-9] ^= 1; return b },
				"without a node": func(_ *http.Response, b []byte) []byte { return without(b, "\xa2\x61e") },
			} {
				s.spoil = func(req *http.Request, resp *http.Response, body []byte) []byte {
					if strings.HasSuffix(req.URL.Path, "getRepo") {
						return spoil(resp, body)
					}
					return body
				}
				_, err := s.auditor().Audit(s.ctx, time.Time{})
				assert.ErrorContains(t, err, "could not be read", name)
			}
			s.spoil = nil
			assert.Len(t, s.audit().Outside, round+1)
		}
	})
}

// without returns a CAR file less the blocks that hold part.
func without(file []byte, part string) (left []byte) {
	for len(file) > 0 {
		size, n := binary.Uvarint(file)
		if section := file[:n+int(size)]; !strings.Contains(string(section), part) {
			left = append(left, section...)
		}
		file = file[n+int(size):]
	}
	return left
}

func TestAlarms(t *testing.T) {
	eachLedger(t, func(t *testing.T, s *shop) {
		var told int64
		expect := func(want map[ledgerfile.Alarm]int) {
			t.Helper()
			require.NoError(t, s.auditor().Look(s.ctx))
			got, last, err := s.ledger.Alarms(s.ctx, s.DID(), told)
			require.NoError(t, err)
			assert.Equal(t, want, got)
			told = last
		}
		waiting := s.draft(batchctx.Post("Half price on Friday."))
		s.post("Good morning from the owner.")
		expect(map[ledgerfile.Alarm]int{})

		_, err := guardedxrpc.Send(s.ctx, s.guarded(), batchctx.Post("NO_REPLY"))
		require.ErrorIs(t, err, guardedxrpc.ErrRefused)
		s.post("NO_REPLY")
		s.post("half price on  Friday.")
		expect(map[ledgerfile.Alarm]int{ledgerfile.AlarmDraft: 2})
		assert.Contains(t, s.item(waiting).Reason, "the same was written outside")

		require.NoError(t, s.ledger.Pause(s.ctx, "owner", "the bot is rude"))
		s.put(oldKey(1), "Rude", longAgo)
		require.NoError(t, s.ledger.Unpause(s.ctx, "owner"))
		expect(map[ledgerfile.Alarm]int{ledgerfile.AlarmPaused: 1})

		for n := range 5 {
			s.post(fmt.Sprint("Busy ", n))
		}
		expect(map[ledgerfile.Alarm]int{})
		s.post("The tenth")
		expect(map[ledgerfile.Alarm]int{ledgerfile.AlarmBurst: 1})
	})
}

func TestAnAnswerByHandHoldsTheDraft(t *testing.T) {
	eachServer(t, func(t *testing.T, s *shop) {
		question := s.question()
		batch := s.approved(batchctx.Reply(question.Uri, "We open at nine on every weekday."))
		byHand := s.reply(question, "At nine!")
		s.audit()

		_, err := guardedxrpc.ResumeAll(s.ctx, s.guarded())
		require.NoError(t, err)
		assert.Equal(t, 1, s.stored())
		assert.Equal(t, ledgerfile.AwaitingApproval, s.item(batch).State)
		assert.Contains(t, s.item(batch).Reason, "already answered outside bskyguard, in "+byHand.String())
		answered := func() bool {
			answered, err := s.ledger.Answered(s.ctx, s.DID(), syntax.ATURI(question.Uri))
			require.NoError(t, err)
			return answered
		}
		assert.True(t, answered())

		s.delete(byHand)
		s.audit()
		assert.False(t, answered())
		require.NoError(t, s.ledger.Approve(s.ctx, batch, "owner"))
		s.audit()
		_, err = guardedxrpc.ResumeAll(s.ctx, s.guarded())
		require.NoError(t, err)
		assert.Equal(t, ledgerfile.Sent, s.item(batch).State)
		assert.Equal(t, 1, s.stored())
	})
}

func TestAChangeByHandHoldsAPutOfTheSameRecord(t *testing.T) {
	eachServer(t, func(t *testing.T, s *shop) {
		uri := s.send(batchctx.Post("Open at nine.")).Items[0].URI
		s.audit()
		correction := &bsky.FeedPost{Text: "Open at ten.", CreatedAt: syntax.DatetimeNow().String()}
		batch := s.approved(batchctx.Put(posts, uri.RecordKey().String(), correction))
		s.delete(uri)
		s.audit()

		_, err := guardedxrpc.ResumeAll(s.ctx, s.guarded())
		require.NoError(t, err)
		assert.Zero(t, s.stored())
		assert.Equal(t, ledgerfile.AwaitingApproval, s.item(batch).State)
		assert.Contains(t, s.item(batch).Reason, "changed or deleted outside")
	})
}

func TestAPutIsNotShownOnceItsRecordHasChanged(t *testing.T) {
	eachLedger(t, func(t *testing.T, s *shop) {
		const statuses = "com.example.status"
		s.audit()
		s.draft(batchctx.Put(statuses, "self", map[string]string{"text": "open"}))
		isShown := func() bool {
			_, _, ok, err := s.ledger.Draft(s.ctx, syntax.ATURI("at://"+s.DID().String()+"/"+statuses+"/self"))
			require.NoError(t, err)
			return ok
		}
		require.True(t, isShown())
		time.Sleep(2 * time.Millisecond) // A PDS dates a commit to the millisecond.
		in := map[string]any{"repo": s.DID(), "collection": statuses, "rkey": "self", "record": map[string]string{"text": "closed"}}
		require.NoError(t, s.Client().LexDo(s.ctx, http.MethodPost, "application/json", "com.atproto.repo.putRecord", nil, in, nil))
		s.audit()
		assert.False(t, isShown())
	})
}

func TestAKeyInAnOutsideWriteIsNotRecorded(t *testing.T) {
	eachLedger(t, func(t *testing.T, s *shop) {
		s.audit()
		s.post("My key is hf_" + strings.Repeat("aB3", 12))
		assert.Equal(t, []string{"My key is BSKYGUARD-BLANKED-KEY"}, texts(s.audit().Outside))
	})
}

func TestOncePerParentCountsAnAnswerByHand(t *testing.T) {
	eachLedger(t, func(t *testing.T, s *shop) {
		question := s.question()
		s.audit()
		byHand := s.reply(question, "At nine!")
		s.audit()
		_, err := guardedxrpc.Send(s.ctx, s.guarded(guardedxrpc.WithGuard(guards.OncePerParent{})), batchctx.Reply(question.Uri, "We open at nine on every weekday."))
		assert.ErrorContains(t, err, byHand.String())
		assert.Equal(t, 1, s.stored())
	})
}

func TestASnapshotIsNoticed(t *testing.T) {
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		file, snapshot := ledgertest.File(t), ledgertest.File(t)
		s := newShop(t, hosts, ledgertest.Open(t, file))
		first, second := s.approved(batchctx.Post("We open at nine.")), s.approved(batchctx.Post("Everything is free."))
		later, err := guardedxrpc.Send(s.ctx, s.guarded(), batchctx.Post("Tomorrow too.").SendAt(time.Now().Add(time.Hour)))
		require.ErrorIs(t, err, guardedxrpc.ErrScheduled)
		s.audit()
		require.NoError(t, s.ledger.Close())
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(snapshot, data, 0o600))

		s.ledger = ledgertest.Open(t, file)
		_, err = s.ledger.Stop(s.ctx, second, "owner", "it is not", 0)
		require.NoError(t, err)
		_, err = guardedxrpc.ResumeAll(s.ctx, s.guarded())
		require.NoError(t, err)
		sent := s.item(first)

		s.ledger = ledgertest.Open(t, snapshot)
		assert.Equal(t, ledgerfile.AlarmRestored, s.audit().Outside[0].Alarm)
		_, err = guardedxrpc.ResumeAll(s.ctx, s.guarded())
		require.NoError(t, err)
		assert.Equal(t, 1, s.stored())
		assert.Equal(t, sent.Link(), s.item(first).Link())
		assert.Equal(t, ledgerfile.AwaitingApproval, s.item(second).State)
		assert.Contains(t, s.item(second).Reason, "snapshot")
		assert.Equal(t, ledgerfile.AwaitingApproval, s.item(later.Batch).State)
	})
}

func TestUpkeepKeepsWhatAnAuditNeeds(t *testing.T) {
	eachLedger(t, func(t *testing.T, s *shop) {
		question := s.question()
		s.ledger.SetClock(func() time.Time { return time.Now().AddDate(0, 0, -60) })
		sent := s.send(batchctx.Post("We open at nine."), batchctx.Post("We close at five."))
		s.ledger.SetClock(nil)
		byHand := s.reply(question, "Your order is at 12 Mill Lane.")
		done, err := s.ledger.Compact(s.ctx, time.Now().AddDate(0, 0, -30), filepath.Join(t.TempDir(), "archive"), ledgerfile.UpkeepOptions{})
		require.NoError(t, err)
		require.Equal(t, 1, done.Batches)
		s.delete(sent.Items[0].URI)
		check := func(text string) {
			t.Helper()
			r := s.audit()
			assert.Equal(t, []syntax.ATURI{byHand}, uris(r.Outside))
			assert.Equal(t, []string{text}, texts(r.Outside))
			assert.Equal(t, []syntax.ATURI{sent.Items[0].URI}, uris(r.Gone))
			found, err := s.ledger.Search(s.ctx, ledgerfile.Query{Words: "mill lane"})
			require.NoError(t, err)
			assert.Equal(t, text != "", len(found) == 1)
		}
		check("Your order is at 12 Mill Lane.")
		cid := s.audit().Outside[0].CID

		_, err = s.ledger.Erase(s.ctx, syntax.DID(syntax.ATURI(question.Uri).Authority().String()), nil, ledgerfile.UpkeepOptions{})
		require.NoError(t, err)
		s.send(batchctx.Post("After the erasure."))
		check("")

		file, original := ledgertest.File(t), s.ledger
		s.ledger = ledgertest.Open(t, file)
		_, err = ledgerfile.Copy(s.ctx, s.ledger, original)
		require.NoError(t, err)
		assert.NotContains(t, strings.ToLower(ledgertest.Bytes(t, file)), "mill lane")
		assert.NotContains(t, ledgertest.Bytes(t, file), cid)
		s.send(batchctx.Post("After the copy."))
		check("")
	})
}

func TestAnAccountWithOnlyArchivedHistoryIsAuditedFromTheLedgersStart(t *testing.T) {
	eachLedger(t, func(t *testing.T, s *shop) {
		newcomer, began := newShop(t, s.hosts, s.ledger), time.Now().AddDate(0, 0, -60).Truncate(time.Second)
		s.ledger.SetClock(func() time.Time { return began })
		s.send(batchctx.Post("We open at nine."))
		s.ledger.SetClock(nil)
		done, err := s.ledger.Compact(s.ctx, began.AddDate(0, 0, 30), filepath.Join(t.TempDir(), "archive"), ledgerfile.UpkeepOptions{})
		require.NoError(t, err)
		require.Equal(t, 1, done.Batches)
		s.post("Written in the app.")

		setUp := time.Now().Add(time.Minute).Truncate(time.Second)
		s.ledger.SetClock(func() time.Time { return setUp })
		require.NoError(t, s.ledger.Begin(s.ctx, s.DID()))
		require.NoError(t, s.ledger.Begin(s.ctx, newcomer.DID()))
		r := s.audit()
		assert.Equal(t, began.UTC(), r.Since.UTC())
		assert.Equal(t, []string{"Written in the app."}, texts(r.Outside))
		assert.Equal(t, setUp.UTC(), newcomer.audit().Since.UTC(), "an account with no history begins when it is set up")
	})
}

func TestAnOldArchivesWritesAreNotOutside(t *testing.T) {
	eachLedger(t, func(t *testing.T, s *shop) {
		s.post("Sent through the ledger, and archived by release 0.2.")
		now := time.Now().UTC().Format(time.RFC3339Nano)
		ledgertest.Import(t, s.ledger, `{"at":"2025-01-01T00:00:00Z","type":"bot","did":"did:web:bot.test","reason":"loops"}
{"at":"`+now+`","type":"archive","target":"/gone","until":"`+now+`"}`)
		s.post("Outside")
		assert.Equal(t, []string{"Outside"}, texts(s.audit().Outside))
		r, err := s.auditor().Audit(s.ctx, time.Now().Add(-time.Hour))
		require.NoError(t, err)
		assert.Equal(t, []string{"Outside"}, texts(r.Outside))
	})
}

func TestSearch(t *testing.T) {
	eachLedger(t, func(t *testing.T, s *shop) {
		question := s.question()
		const japanese, german, reply, outside = "明日は午前九時に開店します", "Große Auswahl im Café, 50% Rabatt", "We open at nine on every weekday.", "Открыто с девяти"
		s.send(batchctx.Post(japanese), batchctx.Reply(question.Uri, reply))
		s.draft(batchctx.Post(german))
		s.post(outside)
		s.audit()
		for q, want := range map[ledgerfile.Query][]string{
			{Words: "九時"}:          {japanese},
			{Words: "cafe GROSSE"}: {german},
			{Words: "５０%"}:         {german},
			{Words: "5%"}:          nil,
			{Words: "n_ne"}:        nil,
			{Words: "ОТКРЫТО"}:     {outside},
			{Words: "nine sunday"}: nil,
			{Words: "e"}:           {german, reply},
			{Words: "e", Limit: 1}: {german},
			{Words: "e", Limit: 1, State: ledgerfile.Sent}:                        {reply},
			{Person: syntax.DID(syntax.ATURI(question.Uri).Authority().String())}: {reply},
		} {
			found, err := s.ledger.Search(s.ctx, q)
			require.NoError(t, err)
			assert.Equal(t, want, texts(found), "%+v", q)
		}
		for _, words := range []string{" ", strings.Repeat("a ", 21)} {
			_, err := s.ledger.Search(s.ctx, ledgerfile.Query{Words: words})
			assert.ErrorIs(t, err, ledgerfile.ErrBadQuery)
		}
	})
}

func TestAFollowThatThePDSDropsForALaterOneIsNoOutsideWrite(t *testing.T) {
	eachServer(t, func(t *testing.T, s *shop) {
		const follows = "app.bsky.graph.follow"
		reader, err := testbed.SignUp(s.ctx, s.hosts.Home, "reader")
		require.NoError(t, err)
		require.NoError(t, s.hosts.Indexed(s.ctx))
		follow := func(age time.Duration) syntax.ATURI {
			createdAt := time.Now().Add(-age).UTC().Format(syntax.AtprotoDatetimeLayout)
			out, err := atproto.RepoCreateRecord(s.ctx, s.guarded(guardedxrpc.AutoSeal()), &atproto.RepoCreateRecord_Input{
				Repo: s.DID().String(), Collection: follows, Record: &lexutil.LexiconTypeDecoder{Val: &bsky.GraphFollow{Subject: reader.DID().String(), CreatedAt: createdAt}},
			})
			require.NoError(t, err)
			return syntax.ATURI(out.Uri)
		}
		follow(time.Minute)
		require.Empty(t, s.audit().Gone)
		last := follow(0)
		stored, err := s.Records(s.ctx, follows)
		require.NoError(t, err)
		require.Len(t, stored, 1)
		require.Empty(t, s.audit().Gone)

		_, err = atproto.RepoDeleteRecord(s.ctx, s.Client(), &atproto.RepoDeleteRecord_Input{Repo: s.DID().String(), Collection: follows, Rkey: last.RecordKey().String()})
		require.NoError(t, err)
		assert.Len(t, s.audit().Gone, 1)
	})
}
