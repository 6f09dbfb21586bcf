package page

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/journal"
)

const (
	// A screen waits this long for the platform, and then shows what it has.
	lookupTimeout = 3 * time.Second
	lookupsAtOnce = 8
	// An open inbox is fetched again and again, and must not ask the platform each time.
	rememberFor = 5 * time.Minute
)

// lookups adds to drafts what the ledger's rows do not hold.
type lookups struct {
	client  *atclient.APIClient
	journal *journal.Journal

	mu     sync.Mutex
	recent *memory
}

// A memory is what has been looked up since it began. It is dropped whole.
type memory struct {
	began  time.Time
	source preview.Source
	drafts sync.Map // a filled draft by its draftID
}

type draftID struct {
	batch string
	index int
}

func (l *lookups) memory() *memory {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recent == nil || time.Since(l.recent.began) > rememberFor {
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
		group.Go(func() error { look(ctx, i); return nil })
	}
	_ = group.Wait() // Nothing returns an error.
}

// names completes people of whom only the DID is known.
func (l *lookups) names(ctx context.Context, people []*preview.Person) {
	m := l.memory()
	each(ctx, len(people), func(ctx context.Context, i int) { *people[i] = m.source.Person(ctx, people[i].DID) })
}

// fill adds the names, the posts that drafts point at, and which images can be shown.
func (l *lookups) fill(ctx context.Context, drafts []*draft) {
	m := l.memory()
	each(ctx, len(drafts), func(limited context.Context, i int) {
		d := drafts[i]
		id, current := draftID{d.Batch, d.Index}, d.Draft
		if known, ok := m.drafts.Load(id); ok {
			d.Draft, d.Kept = known.(draft).Draft, known.(draft).Kept
			d.ReceiptItem, d.Lints = current.ReceiptItem, current.Lints
			return
		}
		m.source.Fill(limited, &d.Draft)
		d.Kept = map[string]bool{}
		for _, image := range d.Images {
			data, err := l.journal.Blob(ctx, image.CID)
			d.Kept[image.CID] = err == nil && imageType(data) != ""
		}
		if limited.Err() == nil && !d.lacksContext() {
			m.drafts.Store(id, *d)
		}
	})
}

func (d *draft) lacksContext() bool {
	return d.Post != nil && d.Post.Note != "" || d.Quote != nil && d.Quote.Note != "" || d.Conversation != nil && d.Conversation.Note != ""
}

// imageType returns "" unless data is a picture that can hold no script. An agent
// chose the bytes, and they are served from the page's own origin.
func imageType(data []byte) string {
	if t := http.DetectContentType(data); slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, t) {
		return t
	}
	return ""
}

func (p *page) image(w http.ResponseWriter, r *http.Request) error {
	data, err := p.journal.Blob(r.Context(), r.PathValue("cid"))
	if err != nil || imageType(data) == "" {
		return errNotFound
	}
	w.Header().Set("Content-Type", imageType(data))
	w.Header().Set("Cache-Control", "private, max-age=3600")
	_, _ = w.Write(data) // The browser has gone.
	return nil
}
