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
)

// A Sender serves one account. Only Wake may be called while Run runs.
type Sender struct {
	// Look, if set, is called before approved drafts are sent. It compares the account's
	// repo with the ledger, which may return some of them to the owner.
	Look func(context.Context) error

	client *atclient.APIClient
	ledger *ledgerfile.Ledger
	log    *slog.Logger
	wake   chan struct{}

	approved, unknown schedule
	blindSince        time.Time // when Look began to fail
	unreadable        bool      // the ledger was, at the latest poll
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
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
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
		case <-tick.C:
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

// poll does what is due. It reads only the batches that are not finished.
func (s *Sender) poll(ctx context.Context) {
	approved, unknown, err := s.read(ctx)
	if err != nil && !s.unreadable && ctx.Err() == nil {
		s.log.Error("ledger not read", "err", err)
	}
	if s.unreadable = err != nil; s.unreadable {
		return
	}

	jobs := s.approved.due(approved, 0)
	outage := len(jobs) > 0 && s.mustWaitForRepo(ctx)
	for _, j := range jobs {
		if ctx.Err() != nil {
			return
		}
		if !outage {
			outage = s.send(ctx, j)
		}
		s.approved.postpone(j)
	}
	if due := s.unknown.due(unknown, settleAfter); len(due) > 0 {
		s.Settle(ctx)
		for _, j := range due {
			s.unknown.postpone(j)
		}
	}
}

// mustWaitForRepo looks at the repo, and reports whether that failed in a way that may soon pass.
func (s *Sender) mustWaitForRepo(ctx context.Context) bool {
	if s.Look == nil {
		return false
	}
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

// read returns the account's batches that have something to send, and those that
// have something to settle.
func (s *Sender) read(ctx context.Context) (approved, unknown []job, err error) {
	account := *s.client.AccountDID
	unsettled, err := s.ledger.Unsettled(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, r := range unsettled {
		if r.Account == account {
			unknown = append(unknown, job{batch: r.Batch})
		}
	}
	pause, err := s.ledger.PausedFor(ctx, account)
	if err != nil || pause != nil {
		return nil, unknown, err
	}
	unsent, err := s.ledger.Approved(ctx, account)
	for _, r := range unsent {
		j := job{batch: r.Batch}
		for _, it := range r.Items {
			j.decided = max(j.decided, it.DecidedAt.UnixMicro())
		}
		approved = append(approved, j)
	}
	return approved, unknown, err
}

// send sends what is approved of one batch. It reports whether the next batch
// would fail in the same way.
func (s *Sender) send(ctx context.Context, j job) (outage bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	receipts, err := guardedxrpc.ResumeAll(ctx, s.client, j.batch)
	if err == nil {
		for _, r := range receipts {
			s.log.Info("approved items sent", "batch", r.Batch, "sent", r.Count(ledgerfile.Sent), "items", len(r.Items))
		}
		return false
	}
	s.log.Warn("approved items not sent", "batch", j.batch, "cause", session.Describe(err))
	answer, answered := errors.AsType[*atclient.APIError](err)
	return answered && answer.StatusCode == http.StatusTooManyRequests || errors.As(err, new(*session.Failure)) || errors.Is(err, guardedxrpc.ErrPaused)
}

// A write that the PDS turns down still costs write points, so a batch that
// keeps failing is tried less and less often.
const (
	firstWait   = time.Second
	longestWait = 10 * time.Minute
)

// A job is a batch with work to be done. A new decision by the owner makes it a
// new job, which does not wait for the failures of the old one.
type job struct {
	batch   string
	decided int64
}

// A schedule says when each job is next to be tried.
type schedule map[job]turn

type turn struct {
	at    time.Time
	tries int
}

// due returns those of jobs whose turn has come, in the same order. A job that s
// has not seen gets its first turn after delay, and one not in jobs is forgotten.
func (s *schedule) due(jobs []job, delay time.Duration) (due []job) {
	now, current := time.Now(), make(schedule, len(jobs))
	for _, j := range jobs {
		t, known := (*s)[j]
		if !known {
			t.at = now.Add(delay)
		}
		if current[j] = t; !now.Before(t.at) {
			due = append(due, j)
		}
	}
	*s = current
	return due
}

// postpone counts a try at j, and sets the next in case it is needed.
func (s *schedule) postpone(j job) {
	tries := (*s)[j].tries
	(*s)[j] = turn{at: time.Now().Add(min(firstWait<<min(tries, 20), longestWait)), tries: tries + 1}
}
