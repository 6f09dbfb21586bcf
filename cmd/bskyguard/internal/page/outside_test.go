package page_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
)

func TestAnAnswerByHandStopsAnApprovedDraft(t *testing.T) {
	s := newShop(t)
	question := s.pds.Account("customer.test").Post("When do you open?")
	s.draft(batchctx.Reply(question.URI, "We open at nine."))
	card := s.get("/").card("We open at nine.")
	s.account.Reply(question, "At <b>nine</b>!")
	card.press("Approve")

	s.await("/", "You have already answered this yourself")
	assert.Equal(t, []string{"At <b>nine</b>!"}, s.posted())
	for _, path := range []string{"/history", "/history?state=outside", "/history?q=NINE", "/history?q=@customer.test"} {
		assert.Regexp(t, `Written outside.*Reply.*customer.test.*At <b>nine</b>!`, s.get(path).text, path)
	}

	s.get("/").card("We open at nine.").press("Approve")
	s.awaitPosted("At <b>nine</b>!", "We open at nine.")
	s.await("/report", "50% guarded: 1 of 2 writes")
	assert.Contains(t, s.get("/metrics").html, "bskyguard_guarded_ratio 0.5")
}

func TestOnePostIsFoundAndDeleted(t *testing.T) {
	s := newShop(t)
	_, err := s.client().Send(t.Context(), batchctx.Post("九時に開店します"), batchctx.Post("Closed on Sundays."), batchctx.Post("Deleted in the app."))
	require.NoError(t, err)

	found := s.get("/history").press("Search", "q", "開店")
	assert.NotContains(t, found.text, "Sundays")
	list := found.follow("Delete this post")
	assert.Contains(t, found.follow("Post").follow("Undo this batch").text, "Delete 3 records")
	list.press("Delete 1 record")
	assert.Equal(t, []string{"Closed on Sundays.", "Deleted in the app."}, s.posted())
	assert.Contains(t, s.get("/history?q=nowhere").text, "Nothing matches")

	s.account.Delete(s.account.Records("app.bsky.feed.post")[1])
	s.draft(batchctx.Post("The last.")) // Sending it makes the server look at the repo.
	s.get("/").card("The last.").press("Approve")
	assert.NotContains(t, s.await("/history?q=in+the+app", "later deleted").text, "View on Bluesky")
}

func TestWhatTheOwnerAnswersInTheAppIsMarkedOrLeavesTheInbox(t *testing.T) {
	s := newShop(t)
	drafted, asked := s.reader.Post("When do you open?"), s.reader.Post("My pot came broken.")
	s.draft(batchctx.Reply(drafted.URI, "We open at nine."))
	s.askOwner(asked.URI, "a refund")
	before := s.get("/")
	s.account.Reply(drafted, "At nine!")
	s.account.Reply(asked, "We will replace it.")
	s.machine.run(3, "", "audit")

	inbox := s.get("/")
	assert.Contains(t, inbox.card("We open at nine.").text, "You have already answered this yourself")
	assert.NotContains(t, inbox.text, "Needs a person")
	assert.Contains(t, before.press("Approve").text, stale)
	assert.Equal(t, []string{"At nine!", "We will replace it."}, s.posted())
}

func TestALedgerFromASnapshotGivesItsApprovedDraftsBackToTheOwner(t *testing.T) {
	s := newShop(t)
	heard := listen(t, s.machine)
	sent, regretted := s.draft(batchctx.Post("Sent since.")), s.draft(batchctx.Post("Regretted since."))
	s.stop()
	for _, batch := range []string{sent, regretted} {
		require.NoError(t, s.ledger.Approve(t.Context(), batch, "terminal"))
	}
	require.NoError(t, s.ledger.Close())
	snapshot, err := os.ReadFile(s.path)
	require.NoError(t, err)
	s.machine.run(0, "", "resume", sent)
	s.machine.env["LEDGER"] = filepath.Join(t.TempDir(), "restored")
	require.NoError(t, os.WriteFile(s.machine.env["LEDGER"], snapshot, 0o600))

	s.start()
	assert.Regexp(t, `snapshot|older`, s.await("/", "Regretted since.").card("Regretted since.").text)
	awaitNews(t, heard, "The ledger may be an old snapshot")
	assert.Equal(t, []string{"Sent since."}, s.posted())
}
