package gateway_test

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const answeringRules = `
approval = "all"

[[rule]]
name = "small talk"
words = ["cheers"]
then = "send"

[[rule]]
name = "hours"
pattern = "[0-9]+ o'clock"
then = "delay"
after = "15m"

[[rule]]
name = "rivals"
words = ["teaworld"]
then = "refuse"
advice = "name no other shop"

[guards.loop]
max = 100
reason = "one reader writes all the mentions"
`

// work is an agent with no memory, which does as the description of notifications says. It
// stops after budget entries, and returns how many it dealt with.
func (m *model) work(budget int) (done int) {
	for cursor := ""; ; {
		listed := m.works("notifications", row{"open": true, "limit": 7, "cursor": cursor})
		for _, e := range listed.Notifications {
			if done == budget {
				return done
			}
			done++
			topic, n, _ := strings.Cut(e.UntrustedText, " ")
			draft := map[string]string{"thanks": "cheers", "rival": "try teaworld"}[topic]
			switch {
			case topic == "refund" || topic == "spam":
				m.works("skip", row{"target": e.URI, "reason": "it is about " + topic, "ask": topic == "refund"})
				continue
			case e.Handling.Status == ledgerfile.StatusRejected:
				draft = e.Handling.Reason
			case draft == "" || e.Handling.Status == ledgerfile.StatusRefused:
				draft = topic
			}
			m.call("send", items(row{"kind": "reply", "parent": e.URI, "text": n + " " + draft + " " + n}))
		}
		if cursor = listed.Cursor; cursor == "" {
			return done
		}
	}
}

func TestAnAgentWithNoMemoryDealsWithEachMentionOnce(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		s, account := signUp(t, hosts)
		ctx, owner, flag := inTime(t), s.owner(), policy(t, answeringRules)
		reader, err := testbed.SignUp(ctx, hosts.Away, "reader")
		require.NoError(t, err)
		topics := []string{"thanks", "approve", "redraft", "leave", "refund", "edit", "spam", "rival"}
		answers := map[string]string{"thanks": "cheers", "approve": "approve", "redraft": "shorter", "edit": "owner's", "rival": "rival"}
		want, topicOf := map[string][]string{}, map[string]string{}
		for i := range 30 {
			topic := topics[i%len(topics)]
			// Each is dated before the last, and some by years.
			mention, err := reader.Create(ctx, posts, "", mentionOf(account, fmt.Sprint(topic, " n", i), time.Now().Add(-time.Duration(i*i)*48*time.Hour)))
			require.NoError(t, err)
			if topicOf[mention.Uri] = topic; answers[topic] != "" {
				want[mention.Uri] = []string{fmt.Sprintf("n%d %s n%[1]d", i, answers[topic])}
			}
		}
		require.NoError(t, hosts.Indexed(ctx))

		ownerClient := guardedxrpc.New(account.Client(), guardedxrpc.WithLedger(owner))
		decide := func() {
			pending, err := owner.Pending(ctx)
			require.NoError(t, err)
			var approved []string
			for _, r := range pending {
				switch text := r.Items[0].Text; strings.Fields(text)[1] {
				case "redraft":
					require.NoError(t, owner.Reject(ctx, r.Batch, "owner", "shorter"))
				case "leave":
					require.NoError(t, owner.RejectAndLeave(ctx, r.Batch, "owner", "a troll"))
				case "edit":
					edited, err := guardedxrpc.EditWithReason(ctx, ownerClient, r.Batch, 0, "owner", strings.Replace(text, "edit", "owner's", 1), "be warmer")
					require.NoError(t, err)
					approved = append(approved, edited.Batch)
				default:
					require.NoError(t, owner.Approve(ctx, r.Batch, "owner"))
					approved = append(approved, r.Batch)
				}
			}
			getsSent(t, owner, approved...)
		}

		first := s.serve(flag)
		done := first.tools().work(13)
		decide()
		first.Kill()
		m := s.serve(flag).tools()
		for range 3 {
			done += m.work(100) + m.work(100) // The second look comes while drafts wait.
			decide()
		}
		assert.Equal(t, 30+4+3, done, "only the 4 rejected and the 3 refused come a second time")

		replies := map[string][]string{}
		out, err := atproto.RepoListRecords(ctx, account.Client(), posts, "", 100, account.Auth.Did, false)
		require.NoError(t, err)
		for _, r := range out.Records {
			post := r.Value.Val.(*bsky.FeedPost)
			replies[post.Reply.Parent.Uri] = append(replies[post.Reply.Parent.Uri], post.Text)
		}
		assert.Equal(t, want, replies)
		unanswered, err := owner.Unanswered(ctx)
		require.NoError(t, err)
		require.Len(t, unanswered, 4)
		for _, u := range unanswered {
			assert.Equal(t, "refund", topicOf[u.Target])
		}

		handled := map[string]string{"leave": "rejected a troll", "refund": "escalated it is about refund", "spam": "skipped it is about spam", "edit": "edited be warmer"}
		listed := m.works("notifications", row{"limit": 100}).Notifications
		require.Len(t, listed, 30)
		for _, e := range listed {
			status, isSpecial := handled[topicOf[e.URI]]
			if !isSpecial {
				status = "sent "
			}
			assert.Equal(t, status, string(e.Handling.Status)+" "+e.Handling.Reason)
			assert.Equal(t, topicOf[e.URI] == "leave", e.Handling.Left)
			if want[e.URI] != nil {
				assert.Equal(t, want[e.URI][0], e.Handling.Text)
			}
		}
		assert.Len(t, m.works("decisions", nil).Decisions, 12)
	})
}

func mentionOf(account *testbed.Account, text string, at time.Time) *bsky.FeedPost {
	feature := &bsky.RichtextFacet_Features_Elem{RichtextFacet_Mention: &bsky.RichtextFacet_Mention{Did: account.Auth.Did}}
	facet := &bsky.RichtextFacet{Index: &bsky.RichtextFacet_ByteSlice{ByteEnd: 1}, Features: []*bsky.RichtextFacet_Features_Elem{feature}}
	return &bsky.FeedPost{Text: text, CreatedAt: at.UTC().Format(time.RFC3339), Facets: []*bsky.RichtextFacet{facet}}
}

func TestOpenLosesNoneWherePagesEndAmongEqualTimes(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		s, account := signUp(t, hosts)
		ctx, start := inTime(t), time.Now()
		reader, err := testbed.SignUp(ctx, hosts.Away, "reader")
		require.NoError(t, err)
		var want []string
		writes := &atproto.RepoApplyWrites_Input{Repo: reader.Auth.Did}
		for i := range 130 {
			post := mentionOf(account, fmt.Sprint("question ", i), start.Add(-time.Duration(1+i/30)*time.Hour))
			create := &atproto.RepoApplyWrites_Create{Collection: posts, Value: &lexutil.LexiconTypeDecoder{Val: post}}
			writes.Writes, want = append(writes.Writes, &atproto.RepoApplyWrites_Input_Writes_Elem{RepoApplyWrites_Create: create}), append(want, post.Text)
		}
		_, err = atproto.RepoApplyWrites(ctx, reader.Client(), writes)
		require.NoError(t, err)
		require.NoError(t, hosts.Indexed(ctx))

		m := s.serve().tools()
		var got []string
		for cursor, isFirst := "", true; isFirst || cursor != ""; isFirst = false {
			listed := m.works("notifications", row{"open": true, "limit": 45, "cursor": cursor})
			for _, e := range listed.Notifications {
				got = append(got, e.UntrustedText)
				m.works("skip", row{"target": e.URI, "reason": "too many"})
			}
			cursor = listed.Cursor
			require.NotContains(t, cursor, " ", "a model may trim it")
		}
		assert.ElementsMatch(t, want, got)
		assert.Empty(t, m.works("notifications", row{"open": true}).Notifications)
	})
}

func TestAModelReadsTheRulesAndChecksARow(t *testing.T) {
	s := newShop(t)
	m := s.serve(policy(t, answeringRules)).tools()
	rules := strings.Join(m.works("rules", nil).Rules, "\n")
	for _, said := range []string{
		"Where none does, every write waits for the owner's approval.",
		`Rule "rivals": a write is refused if it has certain words. Advice: name no other shop`,
		`Rule "hours": a write is delayed by 15m if it matches a certain pattern.`,
		"more than 100 answers to one person",
	} {
		assert.Contains(t, rules, said)
	}
	assert.NotRegexp(t, "teaworld|cheers|o'clock", rules)

	for text, would := range map[string]string{"Cheers!": "would send", "At 9 o'clock.": "would delay", "Some oolong.": "would ask", "Try Teaworld.": "would refuse"} {
		assert.Contains(t, m.call("check", items(row{"kind": "post", "text": text})).text, would)
	}
	assert.Empty(t, s.texts())
}

func TestWhatTheOwnerLeavesIsRefusedByEveryWayIn(t *testing.T) {
	s := newShop(t)
	a := s.serve(policy(t, answeringRules))
	m, question := a.tools(), s.reader.Post("@shop.test is it any good?")
	convo := s.reader.Message(s.account, "Is it any good?").ConvoID
	reply := func(text string) row { return row{"kind": "reply", "parent": question.URI, "text": text} }
	message := func(text string) row { return row{"kind": "message", "convo": convo, "text": text} }
	open := func() int {
		listed := m.works("notifications", row{"open": true})
		return len(listed.Notifications) + len(listed.Conversations)
	}
	require.Equal(t, 2, open())
	batch := m.works("send", items(reply("It is."), message("Very."))).Batch
	before := time.Now()
	out, err := s.Command(inTime(t), "reject", batch, "--reason", "a troll", "--leave").CombinedOutput()
	require.NoError(t, err, "%s", out)

	assert.Zero(t, open())
	assert.Contains(t, m.fails("send", items(reply("Cheers!"))), "the owner chose to leave (a troll)")
	assert.Contains(t, m.fails("check", items(message("Cheers!"))), "until they write again")
	is(t, "400 GuardRefused", a.message(convo, "Cheers!"))
	decisions := m.works("decisions", row{"since": before.Format(time.RFC3339), "limit": 1})
	require.Len(t, decisions.Decisions, 1)
	assert.True(t, decisions.HasOlder)
	assert.True(t, decisions.Decisions[0].Left)
	assert.Empty(t, m.works("decisions", row{"since": before.Add(time.Hour).Format(time.RFC3339)}).Decisions)
	assert.Contains(t, m.fails("decisions", row{"since": "yesterday"}), "a time with its zone")

	s.reader.Message(s.account, "Sorry. Is it in stock?")
	assert.Equal(t, 1, open())
	assert.Equal(t, 1, m.works("send", items(message("It is, cheers."))).Count(ledgerfile.Sent))
	assert.Empty(t, s.texts())

	// A skip finds its post however the model names it.
	other := s.reader.Post("@shop.test and the green?")
	assert.Equal(t, 1, open())
	m.works("skip", row{"target": "https://bsky.app/profile/reader.test/post/" + path.Base(other.URI), "reason": "we have none", "ask": true})
	assert.Zero(t, open())
	unanswered, err := s.owner().Unanswered(inTime(t))
	require.NoError(t, err)
	require.Len(t, unanswered, 1)
	assert.Equal(t, other.URI, unanswered[0].Target)
	assert.Equal(t, "we have none", unanswered[0].Ask)
}

func TestAPostThatTheOwnerAnsweredInTheAppIsNotOpen(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		s, account := signUp(t, hosts)
		ctx := inTime(t)
		reader, err := testbed.SignUp(ctx, hosts.Away, "reader")
		require.NoError(t, err)
		questions := map[string]*atproto.RepoStrongRef{}
		for _, text := range []string{"before the ledger", "just now", "never"} {
			questions[text], err = reader.Create(ctx, posts, "", mentionOf(account, text, time.Now()))
			require.NoError(t, err)
		}
		require.NoError(t, hosts.Indexed(ctx))
		answerByHand := func(text string) {
			_, err := account.Post(ctx, "Yes.", &bsky.FeedPost_ReplyRef{Root: questions[text], Parent: questions[text]})
			require.NoError(t, err)
		}

		answerByHand("before the ledger")
		malformed := row{"repo": account.Auth.Did, "collection": posts, "validate": false, "record": row{"text": 5}}
		require.NoError(t, account.Client().LexDo(ctx, http.MethodPost, "application/json", createRecord, nil, malformed, nil))
		m := s.serve().tools()
		assert.Len(t, m.works("notifications", row{"open": true}).Notifications, 2)
		answerByHand("just now")
		answered := map[string]bool{}
		for _, e := range m.works("notifications", nil).Notifications {
			answered[e.UntrustedText] = e.Answered
		}
		assert.Equal(t, map[string]bool{"before the ledger": true, "just now": true, "never": false}, answered)
		assert.Len(t, m.works("notifications", row{"open": true}).Notifications, 1)
	})
}

// writesLater waits for the next millisecond first, since a message's time has no finer part.
func (s *shop) writesLater(text string) {
	time.Sleep(time.Millisecond)
	s.reader.Message(s.account, text)
}

func (m *model) openMessages() (texts []string) {
	listed := m.works("notifications", row{"open": true})
	for _, e := range listed.Conversations {
		texts = append(texts, e.UntrustedText)
	}
	return texts
}

func TestAMessageThatComesWhileADraftWaitsStaysOpen(t *testing.T) {
	for name, release := range map[string][]string{"approved": {"approve"}, "edited": {"edit", "1", "--text", "Until noon."}} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			m := s.serve(policy(t, answeringRules)).tools()
			convo := s.reader.Message(s.account, "Open today?").ConvoID
			answerAround := func(text string, meanwhile func()) {
				batch := m.works("send", items(row{"kind": "message", "convo": convo, "text": text})).Batch
				meanwhile()
				require.Empty(t, m.openMessages())
				out, err := s.Command(inTime(t), slices.Insert(slices.Clone(release), 1, batch)...).CombinedOutput()
				require.NoError(t, err, "%s", out)
				eventually(t, "it is sent", func() bool { return len(m.works("status", nil).Batches) == 0 })
			}

			answerAround("Yes.", func() { s.writesLater("I got ill.") })
			require.Equal(t, []string{"I got ill."}, m.openMessages())
			thread := m.works("thread", row{"convo": convo}).Entries
			require.Len(t, thread, 3)
			assert.True(t, thread[0].Answered)
			assert.False(t, thread[1].Answered)
			assert.NotEmpty(t, thread[2].Handling.Batch)

			m.works("skip", row{"target": convo, "reason": "it is a joke"})
			assert.Empty(t, m.openMessages())
			s.writesLater("And tomorrow?")
			answerAround("Tomorrow too.", func() {})
			assert.Empty(t, m.openMessages())
			asked := len(s.requests("chat.bsky.convo.getMessages"))
			assert.Empty(t, m.openMessages())
			assert.Len(t, s.requests("chat.bsky.convo.getMessages"), asked, "an idle conversation is read once")

			if name == "approved" {
				s.writesLater("And on Sunday?")
				answerAround("No.", func() { s.writesLater("Why not?") })
				s.account.Message(s.reader, "We rest.")
				assert.Empty(t, m.openMessages(), "the owner answered in the app")
			}
		})
	}
}

func TestAConversationThatWasPassedOnStaysWithTheOwner(t *testing.T) {
	s := newShop(t)
	m := s.serve().tools()
	convo := s.reader.Message(s.account, "My lawyer will call.").ConvoID
	m.works("skip", row{"target": convo, "reason": "a legal threat", "ask": true})
	s.writesLater("hello??")
	assert.Empty(t, m.openMessages())
	assert.Equal(t, ledgerfile.StatusEscalated, m.works("notifications", nil).Conversations[0].Handling.Status)

	require.NoError(t, s.owner().Leave(inTime(t), s.account.DID, convo, "owner", "I rang them"))
	assert.Empty(t, m.openMessages())
	s.writesLater("Is there rye?")
	assert.Equal(t, []string{"Is there rye?"}, m.openMessages())
}

func TestASkipMustNameAPostOrAConversation(t *testing.T) {
	s := newShop(t)
	m := s.serve().tools()
	post, convo := s.reader.Post("@shop.test is it any good?"), s.reader.Message(s.account, "Is it any good?").ConvoID
	for _, target := range []string{"", s.reader.Handle, s.reader.DID.String(), path.Base(post.URI), post.CID, post.URI + "x", "https://bsky.app/messages/none"} {
		assert.Contains(t, m.fails("skip", row{"target": target, "reason": "unsure", "ask": true}), "uri or the convo", target)
	}
	m.works("skip", row{"target": "https://bsky.app/messages/" + convo, "reason": "unsure", "ask": true})
	unanswered, err := s.owner().Unanswered(inTime(t))
	require.NoError(t, err)
	require.Len(t, unanswered, 1)
	assert.Equal(t, convo, unanswered[0].Target)
}

func TestAModelLearnsOfEditsAndDeletes(t *testing.T) {
	s := newShop(t)
	m, owner := s.serve(policy(t, answeringRules)).tools(), s.owner()
	run := func(args ...string) {
		out, err := s.Command(inTime(t), args...).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	edit := func(batch, text string) string {
		run("edit", batch, "1", "--text", text)
		r, err := owner.Receipt(inTime(t), batch)
		require.NoError(t, err)
		return r.Items[0].ReplacedBy
	}
	draft := func(text string) string {
		return m.works("send", items(row{"kind": "reply", "parent": s.reader.Post("@shop.test well?").URI, "text": text})).Batch
	}
	stopped, sent := draft("Go away."), draft("Nope.")
	run("pause", "--reason", "thinking")
	run("reject", edit(stopped, "Not today."), "--reason", "it needs none")
	last := edit(edit(sent, "Sadly not."), "Sadly not, sorry.")
	run("unpause")
	getsSent(t, owner, last)

	var decided []string
	for _, d := range m.works("decisions", nil).Decisions {
		decided = append(decided, fmt.Sprintf("%s %s|%s", d.Status, d.Draft, d.Final))
	}
	assert.Equal(t, []string{"edited Nope.|Sadly not, sorry.", "edited Nope.|Sadly not.", "rejected Go away.|", "edited Go away.|Not today."}, decided)
	status := m.works("status", row{"batch": sent})
	assert.Regexp(t, `(?s)The owner's edit took its place.*batch `+last+`: 1 of 1 sent`, status.text)
	assert.Len(t, status.Batches, 3)

	assert.NotContains(t, m.works("notifications", nil).text, `"deleted"`)
	run("undo", sent, "--yes")
	assert.Contains(t, m.works("notifications", nil).text, `"status":"edited","deleted":true`)
	assert.Len(t, m.works("notifications", row{"open": true}).Notifications, 1, "only the rejected one is open")
}
