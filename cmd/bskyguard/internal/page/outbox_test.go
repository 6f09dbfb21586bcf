package page_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// breakWrites makes every write meet fault, until mend is called.
func (s *shop) breakWrites(fault mockpds.Fault) (mend func()) {
	s.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if strings.HasSuffix(r.Method, "applyWrites") || strings.HasSuffix(r.Method, "deleteRecord") {
			return fault
		}
		return mockpds.Pass()
	})
	return func() { s.pds.InjectFunc(nil) }
}

// flush approves one more draft and waits for it. A sender that has just started puts off
// nothing and takes the oldest first, so whatever else it meant to send has gone by then.
func (s *shop) flush(others ...string) {
	s.stop()
	s.start()
	s.draft(batchctx.Post("The last."))
	s.get("/").card("The last.").press("Approve")
	s.awaitPosted(append(others, "The last.")...)
}

func TestWhatAPauseHoldsIsListedAndCanBeStopped(t *testing.T) {
	s := newShop(t)
	s.draft(batchctx.Post("Wanted."))
	s.draft(batchctx.Post("Regretted."))
	one := s.get("/").press("Pause").press("Approve")
	one.press("Approve")
	inbox := s.get("/")
	assert.Regexp(t, `Unpause sends 2 drafts in the outbox.*2 drafts have yet to go out`, inbox.text)
	assert.Contains(t, one.press("Unpause and send 1").text, "so it goes on", "it would send more than it said")

	outbox := inbox.follow("See the outbox").card("Regretted.")
	assert.Contains(t, outbox.text, "It goes out when you end the pause.")
	assert.Regexp(t, `^Rejected`, outbox.press("Stop").card("Regretted.").text)
	history := s.get("/history").press("Unpause and send 1")
	s.awaitPosted("Wanted.")
	assert.NotContains(t, history.text, "when you end the pause")
}

func TestAnUndoStopsWhatHasYetToGoOut(t *testing.T) {
	s := newShop(t)
	s.send(batchctx.Post("Sent."))
	s.draft(batchctx.Post("Held."))
	list := s.get("/").press("Pause").press("Approve").follow("Undo…").press("The last hour")
	assert.Regexp(t, `Will be deleted.*Sent\..*will be stopped.*Held\.`, list.text)
	done := list.press("Delete 1 record and stop")
	assert.Regexp(t, `Stopped 1 draft\..*Unpause sends nothing`, done.text)
	done.press("Unpause")
	s.flush()
}

func TestWhatIsTriedAgainSaysSoAndCanBeStopped(t *testing.T) {
	t.Parallel()
	for status, says := range map[int]string{
		400: "The server turned it down. It will be tried again",
		500: "If it is not found, it may be tried again",
	} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			s := newShop(t)
			s.draft(batchctx.Post("Regretted."))
			mend := s.breakWrites(mockpds.Fail(status, "SomeError"))
			s.get("/").press("Approve")
			outbox := s.await("/outbox", says)
			assert.NotRegexp(t, `Failed|HTTP|Error`, outbox.text)
			assert.NotContains(t, outbox.press("Stop").text, "tried again until")
			mend()
			s.flush()
		})
	}
}

func TestAnAnswerThatWasTriedSinceTheScreenCanBeLeftUnanswered(t *testing.T) {
	s := newShop(t)
	reply := s.reply("Open?", "Regretted.")
	s.draft(reply)
	held := s.get("/").press("Pause").press("Approve")
	mend := s.breakWrites(mockpds.Fail(400, "InvalidRequest"))
	held.press("Unpause and send 1")
	s.await("/outbox", "Trying again")
	held.press("Leave unanswered")
	mend()
	_, err := s.client().Send(t.Context(), reply)
	assert.ErrorContains(t, err, "the owner chose to leave")
	s.flush()
}

func TestWhatIsTriedAgainGoesOutWhenTheServerRecovers(t *testing.T) {
	s := newShop(t)
	s.draft(batchctx.Post("Wanted."))
	mend := s.breakWrites(mockpds.Fail(400, "InvalidRequest"))
	s.get("/").press("Approve")
	s.await("/history", "Trying again")
	mend()
	s.awaitPosted("Wanted.")
}

func TestAServerThatHangsHoldsUpNoScreen(t *testing.T) {
	s := newShop(t)
	s.draft(batchctx.Post("Slow."))
	release, writes := make(chan struct{}), new(atomic.Int32)
	s.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if strings.HasSuffix(r.Method, "applyWrites") {
			writes.Add(1)
			<-release
		}
		return mockpds.Pass()
	})
	inbox := s.get("/")
	inbox.press("Approve")
	s.await("/outbox", "The server has yet to answer")
	assert.Contains(t, inbox.press("Approve").text, stale)
	assert.Contains(t, s.get("/").press("Pause").text, "Paused.")
	close(release)
	s.await("/history", "View on Bluesky")
	assert.Equal(t, []string{"Slow."}, s.posted())
	assert.EqualValues(t, 1, writes.Load())
}

func TestAnApprovedItemThatIsNotThereGoesOnlyIfTheOwnerSaysSo(t *testing.T) {
	s := newShop(t)
	dropped := s.draft(batchctx.Post("Dropped."))
	s.draft(batchctx.Post("Wanted."))
	mend := s.breakWrites(mockpds.Drop())
	s.get("/").follow("Select all").press("Approve selected")
	s.await("/history?state=unknown", "Wanted.").press("Pause")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, 2, strings.Count(s.get("/outbox").text, "It is not there. Drop it"))
	}, patience, checkEvery)
	mend()
	outbox := s.get("/outbox").card("Dropped.").press("It is not there. Drop it")
	outbox.card("Wanted.").press("It is not there. Send it again").press("Unpause and send 1")
	s.flush("Wanted.")
	assert.Equal(t, ledgerfile.Rejected, s.item(dropped, 0).State)
}

func TestAnUndoThatFailedIsNotFinishedUnasked(t *testing.T) {
	t.Parallel()
	for name, status := range map[string]int{"InvalidRequest": 400, "Unavailable": 503} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.send(batchctx.Post("Kept after all."))
			list := s.get("/undo").press("The last hour")
			mend := s.breakWrites(mockpds.Fail(status, name))
			failed := list.press("Delete 1 record")
			assert.Regexp(t, `It stopped before the end.*The server .*Not deleted.*Kept after all`, failed.text)
			assert.NotContains(t, failed.text, "HTTP")
			failed.follow("Cancel")
			mend()
			s.flush("Kept after all.")

			assert.Contains(t, failed.press("Delete 1 record").text, "Deleted: 1 record")
			assert.Equal(t, []string{"The last."}, s.posted())
			assert.Contains(t, s.get("/report").text, "1sent 1deleted 0refused 0rejected")
		})
	}
}
