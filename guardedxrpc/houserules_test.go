package guardedxrpc_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const shopRules = `
approval = "all"

[[rule]]
name = "money"
words = ["refund"]
then = "ask"

[[rule]]
name = "our links only"
links-except = ["shop.example.com"]
then = "refuse"
advice = "link only to shop.example.com"

[[rule]]
name = "small talk"
kinds = ["reply"]
shorter-than = 60
then = "send"

[[rule]]
name = "announcements"
kinds = ["post"]
then = "delay"
after = "15m"
`

// ruledBy returns the option for a policy file with text.
func (w *world) ruledBy(text string) guardedxrpc.Option {
	path := filepath.Join(w.TempDir(), "policy.toml")
	require.NoError(w, os.WriteFile(path, []byte(text), 0o600))
	return guardedxrpc.WithPolicyFile(path)
}

// setTime stops the ledger's clock.
func (w *world) setTime(text string) time.Time {
	at, err := time.Parse(time.RFC3339, text)
	require.NoError(w, err)
	w.ledger.SetClock(func() time.Time { return at.Add(time.Duration(w.ahead.Load())) })
	w.ahead.Store(0)
	return at.UTC()
}

// sendWhatIsDue does as a gateway does, from a client that has no policy of its own.
func (w *world) sendWhatIsDue() {
	w.Helper()
	_, err := w.client().ResumeAll(w.ctx)
	require.NoError(w, err)
}

func (w *world) answer(question, text string) batchctx.Item {
	return batchctx.Reply(w.reader.Post(question).URI, text)
}

func (w *world) receipt(batchID string) ledgerfile.Receipt {
	r, err := w.ledger.Receipt(w.ctx, batchID)
	require.NoError(w, err)
	return r
}

func TestEachVerdictOfAHouseRule(t *testing.T) {
	w := newWorld(t)
	start := w.setTime("2026-06-01T12:00:00Z")
	c := w.client(w.ruledBy(shopRules))

	_, err := c.Send(w.ctx, batchctx.Post("See https://shop.example.com.evil.test/sale"))
	requireRefusedBy(t, "rule our links only", err)
	assert.ErrorContains(t, err, "link only to shop.example.com")

	r, err := c.Send(w.ctx, w.answer("Lovely!", "Thanks!"), w.answer("Stale.", "You get a REFUND."), batchctx.Post("Rye is back."),
		batchctx.Message(w.agent.Convo(w.reader), "No rule is about this."))
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	require.ErrorIs(t, err, guardedxrpc.ErrScheduled)
	require.Equal(t, each(ledgerfile.Sent, ledgerfile.AwaitingApproval, ledgerfile.Scheduled, ledgerfile.AwaitingApproval), statesOf(r))
	assert.Equal(t, "money", r.Items[1].Rule)
	assert.Equal(t, []batchctx.Mark{{Item: 1, Start: 10, End: 16}}, r.Items[1].Draft.Findings[0].Marks)
	assert.Equal(t, "announcements", r.Items[2].Rule)
	assert.Equal(t, start.Add(15*time.Minute), r.Items[2].SendAt)

	w.pass(14 * time.Minute)
	w.sendWhatIsDue()
	require.Equal(t, []string{"Thanks!"}, w.texts())
	w.pass(time.Minute)
	w.sendWhatIsDue()
	require.Equal(t, []string{"Thanks!", "Rye is back."}, w.texts())
	assert.Equal(t, r.Items[2].FutureURI.String(), w.agent.Posts()[1].URI)
	assert.Contains(t, string(w.agent.Posts()[1].Value), "2026-06-01T12:15:00")

	require.NoError(t, w.ledger.Approve(w.ctx, r.Batch, "owner", 1))
	w.sendWhatIsDue()
	assert.Len(t, w.texts(), 3)
}

func TestNoRuleLiftsWhatElseHoldsAnItem(t *testing.T) {
	w := newWorld(t)
	rules := w.ruledBy(shopRules)
	for name, send := range map[string]func() (ledgerfile.Receipt, error){
		"Ask": func() (ledgerfile.Receipt, error) {
			return w.client(rules).Send(w.ctx, w.answer("?", "One.").Ask("unsure"))
		},
		"RequireApproval": func() (ledgerfile.Receipt, error) {
			return w.client(rules, guardedxrpc.RequireApproval()).Send(w.ctx, w.answer("?", "Two."))
		},
		"AllowBot": func() (ledgerfile.Receipt, error) {
			return w.behindGateway(rules).Send(w.ctx, w.answer("?", "Three.").AllowBot("a friend"))
		},
		"a thread": func() (ledgerfile.Receipt, error) {
			return w.client(rules).Send(w.ctx, batchctx.Thread(w.reader.Post("?").URI, "Four.", "A refund.")...)
		},
		"a time": func() (ledgerfile.Receipt, error) {
			return w.client(rules).Send(w.ctx, w.answer("?", "No refund!").SendAt(time.Now()))
		},
	} {
		r, err := send()
		assert.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval, name)
		assert.Equal(t, len(r.Items), r.Count(ledgerfile.AwaitingApproval), name)
	}
	r, _ := w.client(rules).Send(w.ctx, batchctx.Post("Soon.").SendAt(time.Now().Add(time.Minute)))
	assert.WithinDuration(t, time.Now().Add(15*time.Minute), r.Items[0].SendAt, time.Minute, "a time does not shorten a delay")
	w.sendWhatIsDue()
	assert.Empty(t, w.texts())
}

func TestRulesThatNeedFacts(t *testing.T) {
	w := newWorld(t)
	friend := w.pds.Account("friend.test")
	c := w.client(w.ruledBy(`
[[rule]]
name = "angry"
parent-words = ["lawyer"]
then = "ask"
[[rule]]
name = "vip"
to = ["friend.test"]
then = "ask"
[[rule]]
name = "cold"
kinds = ["message"]
stranger = true
then = "refuse"
`))
	convo := w.agent.Convo(w.reader)
	_, err := c.Send(w.ctx, batchctx.Message(convo, "Buy bread."))
	requireRefusedBy(t, "rule cold", err)
	r, _ := c.Send(w.ctx, w.answer("My LAWYER will call.", "Oh."), batchctx.Reply(friend.Post("Hi.").URI, "Hello, you."), w.answer("Rye?", "Yes."), batchctx.Post("Plain."))
	require.Equal(t, each(ledgerfile.AwaitingApproval, ledgerfile.AwaitingApproval, ledgerfile.Sent, ledgerfile.Sent), statesOf(r))
	_, err = create(w.ctx, w.client(guardedxrpc.AutoSeal(), w.ruledBy("[[rule]]\nname='vip'\nto=['friend.test']\nthen='ask'")), w.agent.DID, post("To nobody."))
	require.NoError(t, err)

	_, err = c.Send(w.ctx, batchctx.Message(convo, "It is ready."))
	require.NoError(t, err)
	w.reader.Message(w.agent, "I have a lawyer.")
	w.reader.Message(w.agent, "Well?")
	w.pds.Inject("chat.bsky.convo.getMessages", times(4, mockpds.Fail(502, "UpstreamFailure"))...)
	_, err = c.Send(w.ctx, batchctx.Message(convo, "Sorry."))
	requireOnly(t, err, guardedxrpc.ErrUnavailable)
	r, _ = c.Send(w.ctx, batchctx.Message(convo, "Sorry."))
	assert.Equal(t, "angry", r.Items[0].Rule)
	assert.Len(t, w.pds.Messages(convo), 3)
}

func TestAnApprovalAnswersOnlyTheFindingsThatWereShown(t *testing.T) {
	w := newWorld(t)
	c := w.client(w.ruledBy("approval = 'all'\n[guards.known-bot]\nmode = 'ask'"))
	r, _ := c.Send(w.ctx, w.answer("Hello?", "Hello."))
	require.NoError(t, w.ledger.Approve(w.ctx, r.Batch, "owner"))
	require.NoError(t, w.ledger.MarkBot(w.ctx, w.reader.DID, "answers at once"))
	w.sendWhatIsDue()
	it := w.receipt(r.Batch).Items[0]
	require.Equal(t, ledgerfile.AwaitingApproval, it.State)
	assert.Equal(t, "known bot", it.Draft.Findings[0].Guard)
	require.Empty(t, w.texts())

	require.NoError(t, w.ledger.Approve(w.ctx, r.Batch, "owner"))
	w.sendWhatIsDue()
	require.Equal(t, []string{"Hello."}, w.texts())

	for _, guard := range []string{"opt-out", "secret", "reach", "well-formed"} {
		_, err := w.client(w.ruledBy("[guards."+guard+"]\nmode = 'ask'\nreason = 'trial'")).Send(w.ctx, batchctx.Post("Hi."))
		assert.ErrorContains(t, err, `cannot be "ask"`)
	}
}

func TestAStricterPolicyHoldsAScheduledDraftAndALooserOneReleasesNone(t *testing.T) {
	w := newWorld(t)
	scheduled, _ := w.client().Send(w.ctx, batchctx.Post("A refund for all.").SendAt(time.Now().Add(time.Hour)))
	waiting, _ := w.client(w.ruledBy(shopRules)).Send(w.ctx, w.answer("?", "A refund for you."))
	w.pass(time.Hour + time.Second)
	r, _ := w.client(w.ruledBy(shopRules)).Resume(w.ctx, scheduled.Batch)
	assert.Equal(t, each(ledgerfile.AwaitingApproval), statesOf(r))
	assert.Equal(t, "money", r.Items[0].Rule)
	r, _ = w.client(w.ruledBy("approval = 'none'")).Resume(w.ctx, waiting.Batch)
	assert.Equal(t, each(ledgerfile.AwaitingApproval), statesOf(r))
	assert.Empty(t, w.texts())
}

func TestWhatIsOverdueGoesBackToTheOwnerButAPauseStopsTheClock(t *testing.T) {
	w := newWorld(t)
	late, _ := w.client().Send(w.ctx, batchctx.Post("Good morning.").SendAt(time.Now().Add(time.Hour)))
	w.pass(2*time.Hour + time.Minute)
	w.sendWhatIsDue()
	require.Empty(t, w.texts())
	pending, err := w.ledger.Pending(w.ctx)
	require.NoError(t, err)
	require.Len(t, pending, 1)
	assert.Contains(t, pending[0].Items[0].Reason, "it was due at")
	require.NoError(t, w.ledger.Approve(w.ctx, late.Batch, "owner"))

	_, _ = w.client().Send(w.ctx, batchctx.Post("Good evening.").SendAt(w.ledger.Now().Add(time.Hour)))
	require.NoError(t, w.ledger.Pause(w.ctx, "owner", "a holiday"))
	w.pass(72 * time.Hour)
	require.NoError(t, w.ledger.Unpause(w.ctx, "owner"))
	w.sendWhatIsDue()
	require.Equal(t, []string{"Good morning.", "Good evening."}, w.texts())

	_, err = w.client().Send(w.ctx, batchctx.Post("Last year.").SendAt(time.Now().AddDate(-1, 0, 0)))
	assert.ErrorContains(t, err, "has passed")
}

func TestQuietHoursEndByTheClockOnTheWall(t *testing.T) {
	const quiet = "timezone = 'Europe/London'\nquiet-hours = '22:00-08:00'\n"
	for evening, morning := range map[string]string{
		"2026-03-28T23:00:00Z":      "2026-03-29T07:00:00Z", // The clocks go forward.
		"2026-10-24T23:00:00+01:00": "2026-10-25T08:00:00Z", // They go back.
	} {
		w := newWorld(t)
		now := w.setTime(evening)
		end, err := time.Parse(time.RFC3339, morning)
		require.NoError(t, err)
		_, err = create(w.ctx, w.client(w.ruledBy(quiet), guardedxrpc.AutoSeal()), w.agent.DID, postDated("Unasked.", now))
		require.ErrorIs(t, err, guardedxrpc.ErrScheduled)
		r, _ := w.client(w.ruledBy(quiet), guardedxrpc.RequireApproval()).Send(w.ctx, batchctx.Post("Approved."), batchctx.Post("Urgent."))
		require.NoError(t, w.ledger.Approve(w.ctx, r.Batch, "owner", 0))
		require.NoError(t, w.ledger.ApproveAt(w.ctx, r.Batch, "owner", now, 1))
		w.sendWhatIsDue()
		require.Equal(t, []string{"Urgent."}, w.texts())
		require.Equal(t, end, w.receipt(r.Batch).Items[0].SendAt)

		w.pass(end.Sub(now) - time.Second)
		w.sendWhatIsDue()
		require.Len(t, w.texts(), 1)
		w.pass(time.Second)
		w.sendWhatIsDue()
		require.Equal(t, []string{"Urgent.", "Unasked.", "Approved."}, w.texts())
		assert.Contains(t, string(w.agent.Posts()[1].Value), morning[:16])
	}
}

func TestTheOwnerMovesEditsAndCancelsWhatIsScheduled(t *testing.T) {
	w := newWorld(t)
	start := w.setTime("2026-06-01T12:00:00Z")
	r, _ := w.client(w.ruledBy(shopRules)).Send(w.ctx, batchctx.Post("Now."), batchctx.Post("Typo."), batchctx.Post("Never."), batchctx.Post("Tomorrow."))
	require.NoError(t, w.ledger.ApproveAt(w.ctx, r.Batch, "owner", start, 0))
	edited, err := guardedxrpc.Edit(w.ctx, w.client(), r.Batch, 1, "owner", "No refund is due.")
	require.NoError(t, err)
	assert.Equal(t, r.Items[1].SendAt, edited.Items[0].SendAt)
	require.NoError(t, w.ledger.Reject(w.ctx, r.Batch, "owner", "no", 2))
	require.NoError(t, w.ledger.ApproveAt(w.ctx, r.Batch, "owner", start.Add(24*time.Hour), 3))
	for _, step := range []struct {
		wait time.Duration
		want []string
	}{{0, []string{"Now."}}, {15 * time.Minute, []string{"Now.", "No refund is due."}}, {24 * time.Hour, []string{"Now.", "No refund is due.", "Tomorrow."}}} {
		w.pass(step.wait)
		w.sendWhatIsDue()
		require.Equal(t, step.want, w.texts())
	}
}

func TestWithRepliesClosesAPostInTheRequestThatCreatesIt(t *testing.T) {
	w := newWorld(t)
	_, err := w.client().Send(w.ctx, batchctx.Post("No replies.").WithReplies())
	require.NoError(t, err)
	r, _ := w.client(guardedxrpc.RequireApproval()).Send(w.ctx, batchctx.Post("Friends only.").WithReplies(batchctx.Following, batchctx.Mentioned))
	require.ErrorContains(t, w.ledger.Reject(w.ctx, r.Batch, "owner", "open it", 1), "goes or stays with it")
	require.NoError(t, w.ledger.Approve(w.ctx, r.Batch, "owner", 0))
	w.sendWhatIsDue()

	gates := w.agent.Records(threadgates)
	require.Len(t, gates, 2)
	assert.Equal(t, 2, w.count(applyWrites))
	assert.Zero(t, w.count(createRecord))
	assert.Contains(t, string(gates[0].Value), `"allow":[]`)
	assert.Contains(t, string(gates[1].Value), w.agent.Posts()[1].URI)
	assert.Contains(t, string(gates[1].Value), "#followingRule")

	_, err = w.client().Send(w.ctx, w.answer("?", "A reply.").WithReplies())
	assert.ErrorContains(t, err, "only a top-level post")
}

func TestALivePolicyHoldsForABatchThatOptionsRefined(t *testing.T) {
	w := newWorld(t)
	path := filepath.Join(w.TempDir(), "policy.toml")
	require.NoError(t, os.WriteFile(path, []byte(`approval = "none"`), 0o600))
	live, err := guardedxrpc.OpenPolicy(path)
	require.NoError(t, err)
	agent := w.client(guardedxrpc.WithLivePolicy(live), guardedxrpc.RequireApproval(), guardedxrpc.WithoutGuard("debris", "it quotes models"))
	var drafts []ledgerfile.Receipt
	for _, text := range []string{"A refund.", "NO_REPLY"} {
		r, err := agent.Send(w.ctx, batchctx.Post(text))
		require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
		require.NoError(t, w.ledger.Approve(w.ctx, r.Batch, "owner"))
		drafts = append(drafts, r)
	}

	require.NoError(t, os.WriteFile(path, []byte("[[rule]]\nname = 'money'\nwords = ['refund']\nthen = 'refuse'"), 0o600))
	require.NoError(t, live.Reload())
	_, err = w.client(guardedxrpc.WithLivePolicy(live), guardedxrpc.WithSealedPolicy()).ResumeAll(w.ctx)
	requireRefusedBy(t, "rule money", err)
	assert.Equal(t, each(ledgerfile.Refused), w.states(drafts[0].Batch))
	assert.Equal(t, []string{"NO_REPLY"}, w.texts())
	_, err = agent.Send(w.ctx, batchctx.Post("Another refund."))
	requireRefusedBy(t, "rule money", err)
}

func TestAStricterPolicyHoldsAllOfOneRequest(t *testing.T) {
	w := newWorld(t)
	var writes []*atproto.RepoApplyWrites_Input_Writes_Elem
	for _, text := range []string{"Rye is back.", "A refund."} {
		create := &atproto.RepoApplyWrites_Create{Collection: posts, Value: &lexutil.LexiconTypeDecoder{Val: post(text)}}
		writes = append(writes, &atproto.RepoApplyWrites_Input_Writes_Elem{RepoApplyWrites_Create: create})
	}
	_, err := atproto.RepoApplyWrites(w.ctx, w.client(w.ruledBy(delayAll), guardedxrpc.AutoSeal()), &atproto.RepoApplyWrites_Input{Repo: w.agent.Handle, Writes: writes})
	var draft *guardedxrpc.RefusedError
	require.ErrorAs(t, err, &draft)

	w.pass(15 * time.Minute)
	_, err = w.client(w.ruledBy(shopRules)).Resume(w.ctx, draft.Batch)
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	require.Empty(t, w.texts())
	require.NoError(t, w.ledger.Approve(w.ctx, draft.Batch, "owner"))
	w.sendWhatIsDue()
	assert.Len(t, w.texts(), 2)
}

func TestADraftThatAsksForATimeInTheQuietHoursShowsTheirEnd(t *testing.T) {
	w := newWorld(t)
	noon := w.setTime("2026-06-01T12:00:00Z")
	c := w.client(w.ruledBy("approval = 'all'\ntimezone = 'UTC'\nquiet-hours = '22:00-08:00'"))
	r, _ := c.Send(w.ctx, batchctx.Post("Good night.").SendAt(noon.Add(11*time.Hour)))
	require.NoError(t, w.ledger.Approve(w.ctx, r.Batch, "owner"))
	assert.Equal(t, noon.Add(20*time.Hour), w.receipt(r.Batch).Items[0].SendAt)
}

func TestItemsThatAreDueTogetherGoInTheOrderOfTheirTimes(t *testing.T) {
	for _, itemsPerBatch := range []int{1, 4} {
		w := newWorld(t)
		noon := w.setTime("2026-06-01T12:00:00Z")
		sign := func(name string) batchctx.Item {
			return batchctx.Put("app.bsky.actor.profile", "self", map[string]string{"displayName": name})
		}
		early, late := noon.Add(time.Minute), noon.Add(2*time.Minute)
		items := []batchctx.Item{sign("Closed").SendAt(late), sign("Open").SendAt(early), batchctx.Post("Closed.").SendAt(late), batchctx.Post("Open.").SendAt(early)}
		for batch := range slices.Chunk(items, itemsPerBatch) {
			_, err := w.client().Send(w.ctx, batch...)
			require.ErrorIs(t, err, guardedxrpc.ErrScheduled)
		}
		w.pass(3 * time.Minute)
		w.sendWhatIsDue()
		assert.Contains(t, string(w.agent.Records("app.bsky.actor.profile")[0].Value), "Closed")
		var written []string
		for _, r := range w.pds.Requests() {
			written = append(written, regexp.MustCompile(`(?:Open|Closed)\.`).FindAllString(string(r.Body), -1)...)
		}
		assert.Equal(t, []string{"Open.", "Closed."}, written)
	}
}

func TestADelayDoesNotChangeTheOrderOfMessagesThatGoTogether(t *testing.T) {
	w := newWorld(t)
	convo := w.agent.Convo(w.reader)
	c := w.client(w.ruledBy("approval = 'all'\n[[rule]]\nname = 'money'\nwords = ['refund']\nthen = 'delay'\nafter = '15m'"))
	r, _ := c.Send(w.ctx, batchctx.Message(convo, "First, about the refund."), batchctx.Message(convo, "And that is all."))
	w.pass(20 * time.Minute)
	require.NoError(t, w.ledger.Approve(w.ctx, r.Batch, "owner", 1))
	w.sendWhatIsDue()
	messages := w.pds.Messages(convo)
	require.Len(t, messages, 2)
	assert.Equal(t, "First, about the refund.", messages[0].Text)
}

func TestAnOptionCanTurnOffAGuardThatOnlyTheLivePolicyHas(t *testing.T) {
	w := newWorld(t)
	path := filepath.Join(w.TempDir(), "policy.toml")
	require.NoError(t, os.WriteFile(path, []byte("approval = 'all'\n[guards.opt-in]\nmode = 'refuse'"), 0o600))
	live, err := guardedxrpc.OpenPolicy(path)
	require.NoError(t, err)
	r, _ := w.client(guardedxrpc.WithLivePolicy(live)).Send(w.ctx, batchctx.Post("Rye is back."))
	require.NoError(t, w.ledger.Approve(w.ctx, r.Batch, "owner"))

	_, err = w.client(guardedxrpc.WithLivePolicy(live), guardedxrpc.WithSealedPolicy(), guardedxrpc.WithoutGuard("opt-in", "just once")).ResumeAll(w.ctx)
	require.NoError(t, err)
	assert.Equal(t, []string{"Rye is back."}, w.texts())
}
