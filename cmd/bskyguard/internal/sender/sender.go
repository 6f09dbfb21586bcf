// Package sender does the two things that a running service does unasked: it
// sends what the owner has approved, and it finds out what became of writes
// whose outcome is unknown.
//
// It keeps nothing that matters. The ledger says what is to be done, whichever
// process wrote it there, and the ledger's claims keep two senders from doing it
// twice.
package sender

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	pollEvery     = 250 * time.Millisecond
	settleTimeout = 15 * time.Second
	// sendTimeout is for one batch. What is left of it goes in the next try.
	sendTimeout = 50 * time.Second
	// settleAfter leaves a request that is still in flight to get its answer.
	settleAfter = 2 * time.Second
	// maxBlind is how long approved drafts wait for a repo that cannot be read.
	maxBlind = time.Minute
	// A write that the PDS turns down still costs write points, so a batch that
	// keeps failing is tried less and less often.
	firstWait   = time.Second
	longestWait = 10 * time.Minute
)

// A Sender serves one account. Only Wake may be called while Run runs.
type Sender struct {
	// Look is called before approved drafts are sent. It compares the account's
	// repo with the ledger, which may return some of them to the owner.
	Look func(context.Context) error

	client *atclient.APIClient
	ledger *ledgerfile.Ledger
	log    *slog.Logger
	wake   chan struct{}

	turns      map[job]turn
	blindSince time.Time // when Look began to fail
	unreadable bool      // the ledger was, at the latest poll
}

// New returns a Sender whose client is logged in and guarded with ledger.
func New(client *atclient.APIClient, ledger *ledgerfile.Ledger, log *slog.Logger) *Sender {
	return &Sender{client: client, ledger: ledger, log: log, wake: make(chan struct{}, 1)}
}

// Wake makes it look at the ledger now. It never blocks.
func (s *Sender) Wake() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Run makes senders work until ctx ends. Each then finishes the batch that it is sending.
// One query tells it which have work, so an idle account costs nothing.
func Run(ctx context.Context, ledger *ledgerfile.Ledger, log *slog.Logger, senders ...*Sender) {
	var all sync.WaitGroup
	defer all.Wait()
	for _, s := range senders {
		all.Go(func() { s.run(ctx) })
	}
	tick := time.Tick(pollEvery)
	for unreadable := false; ctx.Err() == nil; {
		busy, err := ledger.BusyAccounts(ctx)
		if err != nil && !unreadable && ctx.Err() == nil {
			log.Error("ledger not read", "err", err)
		}
		unreadable = err != nil
		for _, s := range senders {
			if slices.Contains(busy, *s.client.AccountDID) {
				s.Wake()
			}
		}
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
}

func (s *Sender) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-s.wake:
			s.poll(ctx)
		case <-ctx.Done():
		}
	}
}

// Settle looks for the account's unknown items, and sends nothing.
func (s *Sender) Settle(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if _, err := guardedxrpc.Settle(ctx, s.client); err != nil && !errors.Is(err, context.Canceled) {
		s.log.Warn("unknown items not settled", "cause", session.Describe(err))
	}
}

// A job is a batch with something to send, or to settle. A new decision by the owner
// makes it a new job, which does not wait for the failures of the old one.
type job struct {
	batch     string
	decided   int64
	isUnknown bool
}

// A turn is when a job is next to be tried.
type turn struct {
	at    time.Time
	tries int
}

// poll does the jobs whose turn has come.
func (s *Sender) poll(ctx context.Context) {
	jobs, err := s.jobs(ctx)
	if err != nil && !s.unreadable && ctx.Err() == nil {
		s.log.Error("ledger not read", "err", err)
	}
	if s.unreadable = err != nil; s.unreadable {
		return
	}
	mustWait, settle := sync.OnceValue(func() bool { return s.mustWaitForRepo(ctx) }), sync.OnceFunc(func() { s.Settle(ctx) })
	turns, now, outage := map[job]turn{}, time.Now(), false
	for _, j := range jobs {
		t, isKnown := s.turns[j]
		if !isKnown && j.isUnknown {
			t.at = now.Add(settleAfter)
		}
		switch {
		case now.Before(t.at) || ctx.Err() != nil:
			turns[j] = t
			continue
		case j.isUnknown:
			settle()
		case outage || mustWait(): // This counts as a try, so that the next is later.
		case ctx.Err() == nil:
			outage = s.send(ctx, j.batch)
		}
		turns[j] = turn{at: time.Now().Add(min(firstWait<<min(t.tries, 20), longestWait)), tries: t.tries + 1}
	}
	s.turns = turns
}

// jobs reads only the batches that are not finished.
func (s *Sender) jobs(ctx context.Context) (jobs []job, _ error) {
	account := *s.client.AccountDID
	approved, err := s.ledger.Approved(ctx, account)
	if err != nil {
		return nil, err
	}
	for _, r := range approved {
		j := job{batch: r.Batch}
		for _, it := range r.Items {
			j.decided = max(j.decided, it.DecidedAt.UnixMicro())
		}
		jobs = append(jobs, j)
	}
	if jobs != nil {
		if pause, err := s.ledger.PausedFor(ctx, account); err != nil {
			return nil, err
		} else if pause != nil {
			jobs = nil
		}
	}
	unsettled, err := s.ledger.Unsettled(ctx)
	for _, r := range unsettled {
		if r.Account == account {
			jobs = append(jobs, job{batch: r.Batch, isUnknown: true})
		}
	}
	return jobs, err
}

// mustWaitForRepo looks at the repo, and reports whether that failed in a way that may soon pass.
func (s *Sender) mustWaitForRepo(ctx context.Context) bool {
	err := s.Look(ctx)
	if err == nil {
		s.blindSince = time.Time{}
		return false
	}
	if s.blindSince.IsZero() {
		s.blindSince = time.Now()
	}
	answer, answered := errors.AsType[*atclient.APIError](err)
	isFinal := answered && answer.StatusCode != http.StatusTooManyRequests && (answer.StatusCode < 500 || answer.StatusCode == http.StatusNotImplemented)
	waits := !isFinal && time.Since(s.blindSince) < maxBlind
	s.log.Warn("repo not read before sending", "cause", session.Describe(err), "waits", waits)
	return waits
}

// send sends what is approved of one batch. It reports whether the next batch
// would fail in the same way.
func (s *Sender) send(ctx context.Context, batch string) (outage bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	_, err := guardedxrpc.ResumeAll(ctx, s.client, batch)
	if err == nil {
		s.log.Info("approved items sent", "batch", batch)
		return false
	}
	s.log.Warn("approved items not sent", "batch", batch, "cause", session.Describe(err))
	answer, answered := errors.AsType[*atclient.APIError](err)
	return answered && answer.StatusCode == http.StatusTooManyRequests || errors.As(err, new(*session.Failure)) || errors.Is(err, guardedxrpc.ErrPaused)
}
