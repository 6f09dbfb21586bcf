package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/audit"
	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// A phone is a destination that keeps its messages.
type phone struct {
	down     atomic.Bool
	mu       sync.Mutex
	messages []string
}

func (p *phone) Send(message string, _ *types.Params) []error {
	if p.down.Load() {
		return []error{errors.New("posting to ntfy://TOKEN failed")}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.messages = append(p.messages, message)
	return nil
}

// after lets time pass, and returns the messages since the last call.
func (p *phone) after(d time.Duration) (messages []string) {
	time.Sleep(d)
	p.mu.Lock()
	defer p.mu.Unlock()
	messages, p.messages = p.messages, nil
	return messages
}

type shop struct {
	phone
	pds       *mockpds.Server
	account   *mockpds.Account
	ledger    *ledgerfile.Ledger
	loginDied atomic.Bool
	log       bytes.Buffer
	stop      func()
	start     func()
}

// inShop runs test with a notifier, on a clock that moves only when all is idle.
func inShop(t *testing.T, test func(*testing.T, *shop)) {
	synctest.Test(t, func(t *testing.T) {
		s := &shop{pds: mockpds.NewServer(), ledger: ledgerfile.Memory()}
		s.account = s.pds.Account("shop.test")
		c := Config{Ledger: s.ledger, Account: "shop.test", PageURL: "https://guard.test", Log: slog.New(slog.NewTextHandler(&s.log, nil))}
		c.Health = func() error {
			if s.loginDied.Load() {
				return &session.Failure{TurnedDown: true}
			}
			return nil
		}
		s.start = func() {
			ctx, cancel := context.WithCancel(t.Context())
			var running sync.WaitGroup
			running.Go(func() { c.Run(ctx, &Destination{router: &s.phone}) })
			s.stop = func() { cancel(); running.Wait() }
		}
		s.start()
		defer func() { s.stop() }()
		test(t, s)
	})
}

func (s *shop) send(t *testing.T, want error, item batchctx.Item, opts ...guardedxrpc.Option) {
	_, err := guardedxrpc.New(s.account.Client(), append(opts, guardedxrpc.WithLedger(s.ledger), guardedxrpc.WithRetries(0, 0))...).Send(t.Context(), item)
	require.ErrorIs(t, err, want)
}

func (s *shop) draft(t *testing.T, item batchctx.Item) {
	s.send(t, guardedxrpc.ErrAwaitingApproval, item, guardedxrpc.RequireApproval())
}

func TestTheFirstGoesAtOnceAndAFloodIsAFewMessages(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.draft(t, batchctx.Message(s.pds.Account("reader.test").Message(s.account, "Private question.").ConvoID, "Private answer."))
		assert.Equal(t, []string{"shop.test: A draft message waits for your approval. https://guard.test/"}, s.after(time.Second))
		for n := range 60 {
			s.draft(t, batchctx.Post(fmt.Sprint("Number ", n)))
			time.Sleep(5 * time.Second)
		}
		flood := s.after(20 * time.Minute)
		require.Len(t, flood, 3)
		assert.Contains(t, flood[2], "40 new drafts wait for your approval (61 in all).")

		time.Sleep(5 * time.Minute)
		s.draft(t, batchctx.Post("After a quiet time."))
		assert.Len(t, s.after(time.Second), 1)
	})
}

func TestEachKindOfNewsIsToldOnceAcrossRestarts(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		toldOnce := func(want string) {
			t.Helper()
			messages := s.after(time.Minute)
			require.Len(t, messages, 1)
			assert.Contains(t, messages[0], want)
			s.stop()
			s.start()
			assert.Empty(t, s.after(time.Minute))
		}
		s.draft(t, batchctx.Post("Hello."))
		toldOnce("A draft post waits")

		s.pds.Inject("com.atproto.repo.applyWrites", mockpds.Drop())
		s.send(t, guardedxrpc.ErrOutcomeUnknown, batchctx.Post("Lost."))
		assert.Empty(t, s.after(5*time.Second), "it may yet be settled")
		toldOnce("The outcome of 1 write is still unknown. https://guard.test/history?state=unknown")

		bot := s.pds.Account("bot.test")
		bot.LabelBot()
		for n := range pileSize {
			assert.Empty(t, s.after(time.Second))
			s.send(t, guardedxrpc.ErrRefused, batchctx.Reply(bot.Post(fmt.Sprint("Beep ", n)).URI, "Hello."))
		}
		toldOnce("Refusals are piling up: 5 or more within an hour, by known bot.")

		s.loginDied.Store(true)
		toldOnce("The login died")
	})
}

func TestNewsWaitsForAServiceThatIsDown(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.down.Store(true)
		s.draft(t, batchctx.Post("Hello."))
		time.Sleep(time.Minute)
		s.down.Store(false)
		assert.Len(t, s.after(2*time.Minute), 1)
		s.stop()
		assert.Contains(t, s.log.String(), "notification not sent")
		assert.NotContains(t, s.log.String(), "TOKEN")
	})
}

func TestADelayedDraftIsToldWhileThereIsTimeToObject(t *testing.T) {
	file := filepath.Join(t.TempDir(), "policy.toml")
	require.NoError(t, os.WriteFile(file, []byte("[[rule]]\nname = \"news\"\nkinds = [\"post\"]\nthen = \"delay\"\nafter = \"8m\"\n"), 0o600))
	inShop(t, func(t *testing.T, s *shop) {
		s.send(t, guardedxrpc.ErrScheduled, batchctx.Post("Tomorrow.").SendAt(time.Now().Add(24*time.Hour)))
		s.send(t, guardedxrpc.ErrScheduled, batchctx.Post("Big news."), guardedxrpc.WithPolicyFile(file))
		want := "shop.test: A draft post goes out unless you object by Sat 00:08 UTC (in 8m). https://guard.test/scheduled"
		assert.Equal(t, []string{want}, s.after(time.Second))

		// A flood makes the hold longer than the delay.
		for n := range 90 {
			s.draft(t, batchctx.Post(fmt.Sprint("Number ", n)))
			s.after(5 * time.Second)
		}
		s.send(t, guardedxrpc.ErrScheduled, batchctx.Post("More news."), guardedxrpc.WithPolicyFile(file))
		messages := s.after(125 * time.Second)
		require.Len(t, messages, 1)
		assert.Contains(t, messages[0], "(in 6m)")
	})
}

func TestOnlyASuspiciousOutsideWriteIsTold(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		c := s.account.Client()
		a := &audit.Auditor{Client: &atclient.APIClient{Host: c.Host, Client: c.Client}, Ledger: s.ledger, Account: s.account.DID}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go a.Run(ctx)
		s.after(time.Second)
		s.account.Post("Good morning from the owner.")
		require.Empty(t, s.after(time.Minute))

		asked := len(s.pds.Requests())
		s.after(time.Hour)
		require.Len(t, s.pds.Requests(), asked+120, "an idle account costs one request each half minute")

		require.NoError(t, s.ledger.Pause(t.Context(), "owner", "the bot is rude"))
		s.after(time.Second)
		s.account.Post("Rude.")
		require.Equal(t, []string{"shop.test: Something went round the guard: 1 write during a pause. " +
			"If that was not you, revoke the bot's old app password. https://guard.test/history?state=outside"}, s.after(time.Minute))
		s.stop()
		s.start()
		require.Empty(t, s.after(time.Hour))
	})
}

func TestWhatNeedsAPersonIsToldOnce(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		reader := s.pds.Account("reader.test")
		ask := ledgerfile.Skip{Account: s.account.DID, Target: reader.Post("My pot came broken.").URI, Reason: "a refund", Ask: true}
		require.NoError(t, s.ledger.RecordSkip(t.Context(), ask))
		assert.Equal(t, []string{"shop.test: The agent needs a person to answer 1 question. https://guard.test/"}, s.after(time.Second))
		require.NoError(t, s.ledger.RecordSkip(t.Context(), ask))
		s.stop()
		s.start()
		s.send(t, guardedxrpc.ErrRefused, batchctx.Reply(reader.Post("Do you ship?").URI, "NO_REPLY"))
		assert.Empty(t, s.after(9*time.Minute))
		assert.Equal(t, []string{"shop.test: The agent needs a person to answer 2 questions. https://guard.test/"}, s.after(2*time.Minute))
	})
}

func TestAPostWithItsGateAndItsPinIsOneDraft(t *testing.T) {
	inShop(t, func(t *testing.T, s *shop) {
		s.stop()
		s.draft(t, batchctx.Post("New hours.").WithReplies())
		pending, err := s.ledger.Pending(t.Context())
		require.NoError(t, err)
		s.account.LabelBot() // It makes a profile.
		var profile map[string]any
		require.NoError(t, json.Unmarshal(s.account.Records("app.bsky.actor.profile")[0].Value, &profile))
		profile["pinnedPost"] = map[string]any{"uri": pending[0].Items[0].FutureURI, "cid": s.pds.Account("reader.test").Post("Any CID will do.").CID}
		s.draft(t, batchctx.Put("app.bsky.actor.profile", "self", profile))
		s.start()
		assert.Equal(t, []string{"shop.test: A draft post waits for your approval. https://guard.test/"}, s.after(time.Second))
	})
}
