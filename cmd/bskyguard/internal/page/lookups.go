package page

import (
	"context"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	// A screen waits this long for the platform, and then shows what it has.
	lookupTimeout = 3 * time.Second
	lookupsAtOnce = 8
	// An open screen is fetched again and again, and must not ask the platform each time.
	reusePostsFor         = 2 * time.Minute
	reuseConversationsFor = staleAfter
	forgetAfter           = 10 * time.Minute
)

// lookups adds to drafts what their receipts do not hold.
type lookups struct {
	client *atclient.APIClient
	ledger *ledgerfile.Ledger

	mu     sync.Mutex
	recent *memory
}

// A memory is what has been looked up since it began. It is dropped whole.
type memory struct {
	began  time.Time
	source preview.Source
	files  sync.Map // a keptFile by CID
}

func newLookups(client *atclient.APIClient, ledger *ledgerfile.Ledger) *lookups {
	return &lookups{client: client, ledger: ledger}
}

func (l *lookups) memory() *memory {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recent == nil || time.Since(l.recent.began) > forgetAfter {
		l.recent = &memory{began: time.Now(), source: preview.Source{Client: func() (*atclient.APIClient, error) { return l.client, nil }}}
	}
	return l.recent
}

// each calls look for the numbers below n, several at once, under one deadline.
func each(ctx context.Context, n int, look func(ctx context.Context, i int)) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(lookupsAtOnce)
	for i := range n {
		group.Go(func() error {
			look(ctx, i)
			return nil
		})
	}
	_ = group.Wait() // Nothing returns an error.
}

// names completes people of whom only the DID is known.
func (l *lookups) names(ctx context.Context, people []*preview.Person) {
	m := l.memory()
	each(ctx, len(people), func(ctx context.Context, i int) { *people[i] = m.source.Person(ctx, people[i].DID) })
}

// fill adds the names, what drafts answer, and which of their files can be shown. What
// they answer is fetched afresh unless reuse is set.
func (l *lookups) fill(ctx context.Context, drafts []*draft, reuse bool) {
	m, now := l.memory(), time.Now()
	each(ctx, len(drafts), func(limited context.Context, i int) {
		d, since := drafts[i], now
		if reuse && d.Conversation != nil {
			since = now.Add(-reuseConversationsFor)
		} else if reuse {
			since = now.Add(-reusePostsFor)
		}
		m.source.FillSince(limited, &d.Draft, since)
	})
	for _, d := range drafts {
		l.measureFiles(ctx, m, d)
	}
}

// hasNewMessage reports whether someone has written in an item's conversation since
// the message seen. If the server does not say, nobody has.
func (l *lookups) hasNewMessage(ctx context.Context, r ledgerfile.Receipt, it ledgerfile.ReceiptItem, seen string) bool {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	d := preview.Describe(r, it)
	l.memory().source.Fill(ctx, &d)
	latest := d.Conversation.Incoming(r.Account)
	return latest != nil && latest.Unanswered && latest.ID != seen
}
