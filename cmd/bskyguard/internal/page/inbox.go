package page

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	// listSize is how many drafts fill a screen, and the most that it shows of one batch.
	listSize = 40
	// maxListed leaves room for those that stay on the screen after they are decided.
	maxListed = 3 * listSize
)

// A group is the drafts of one batch, or as many as fit.
type group struct {
	ID     string
	Drafts []*draft
	Next   int // the first item that did not fit, or 0
}

// Waiting returns the drafts that the owner has yet to decide on.
func (g group) Waiting() []*draft {
	return slices.DeleteFunc(slices.Clone(g.Drafts), func(d *draft) bool { return !d.Waits() })
}

// group returns up to size of some items of r.
func (p *page) group(r ledgerfile.Receipt, items []ledgerfile.ReceiptItem, size int) (g group, err error) {
	g.ID = r.Batch
	if len(items) > size {
		items, g.Next = items[:size], items[size].Index
	}
	g.Drafts, err = p.drafts(r, items)
	return g, err
}

// itemsFrom returns the items of r that are drafts of their own, starting at first.
func itemsFrom(r ledgerfile.Receipt, first int) []ledgerfile.ReceiptItem {
	return preview.Items(r, func(it ledgerfile.ReceiptItem) bool { return it.Index >= first })
}

// A listScreen is the inbox or the outbox.
type listScreen struct {
	Groups []group
	After  string // the place that this screen follows, if it is not the first
	Last   string // the place that the next screen follows
	Later  int    // drafts that did not fit

	Questions []question
}

func (p *page) inbox() error {
	pending, err := p.Ledger.Pending(p.ctx)
	if err != nil {
		return err
	}
	// The oldest comes first, so that a new draft moves none that is on the screen.
	s, err := p.list(pending, isWaiting, func(ledgerfile.Receipt) string { return "" })
	if err != nil {
		return err
	}
	if s.Questions, err = p.questions(); err != nil {
		return err
	}
	return p.render("inbox", s)
}

func (p *page) outbox() error {
	outbox, err := p.Ledger.Outbox(p.ctx)
	if err != nil {
		return err
	}
	belongs := isOutgoing
	if p.r.URL.Path == "/scheduled" {
		belongs = isScheduled
	}
	s, err := p.list(outbox, belongs, dueOf)
	if err != nil {
		return err
	}
	return p.render("outbox", s)
}

// dueOf sorts by when a batch goes out.
func dueOf(r ledgerfile.Receipt) string {
	if scheduled := preview.Items(r, isScheduled); len(scheduled) > 0 {
		return scheduled[0].SendAt.UTC().Format("20060102150405")
	}
	return "0"
}

// list returns a screen of the open batches, and of those that keep their places. They
// are in the order of rank, and then of sealing.
func (p *page) list(open []ledgerfile.Receipt, belongs func(ledgerfile.ReceiptItem) bool, rank func(ledgerfile.Receipt) string) (listScreen, error) {
	s := listScreen{After: p.r.FormValue("after")}
	kept, err := p.kept()
	if err != nil {
		return s, err
	}
	all := slices.Clone(kept)
	placeOf := func(r ledgerfile.Receipt) string {
		if hasBatch(kept, r.Batch) { // An edit that was just made stands where its draft stood.
			return rank(r) + cmp.Or(r.Items[0].Replaces, r.Batch)
		}
		return rank(r) + r.Batch
	}
	for _, r := range open {
		if p.shows(r.Account) && placeOf(r) > s.After && !hasBatch(kept, r.Batch) && len(preview.Items(r, belongs)) > 0 {
			all = append(all, r)
		}
	}
	slices.SortFunc(all, func(a, b ledgerfile.Receipt) int { return cmp.Compare(placeOf(a), placeOf(b)) })
	var shown []*draft
	for _, r := range all {
		if len(shown) >= listSize && !hasBatch(kept, r.Batch) {
			s.Later += len(preview.Items(r, belongs))
			continue
		}
		g, err := p.group(r, itemsFrom(r, 0), listSize)
		if err != nil {
			return s, err
		}
		s.Groups, shown = append(s.Groups, g), append(shown, g.Drafts...)
		if s.Later == 0 {
			s.Last = placeOf(r)
		}
	}
	return s, p.complete(shown...)
}

func hasBatch(receipts []ledgerfile.Receipt, id string) bool {
	return slices.ContainsFunc(receipts, func(r ledgerfile.Receipt) bool { return r.Batch == id })
}

// kept returns the batches that stay on a screen whatever their state: those that
// the script says are on it, and those that its forms decided.
func (p *page) kept() (kept []ledgerfile.Receipt, err error) {
	ids := strings.Fields(p.r.Header.Get(shownHeader) + " " + p.r.URL.Query().Get("keep"))
	items := 0
	for _, id := range ids[:min(len(ids), maxListed)] {
		r, err := p.Ledger.Receipt(p.ctx, id)
		if err != nil && !errors.Is(err, ledgerfile.ErrNoBatch) {
			return nil, err
		}
		if err == nil && items < maxListed && !hasBatch(kept, id) {
			kept, items = append(kept, r), items+min(len(itemsFrom(r, 0)), listSize)
		}
	}
	return kept, nil
}

func (p *page) batch() error {
	r, err := p.Ledger.Receipt(p.ctx, p.r.PathValue("id"))
	if err != nil {
		return err
	}
	from, _ := strconv.Atoi(p.r.FormValue("from")) // Anything else is the start.
	if from < 0 || from >= len(r.Items) {
		return errNotFound
	}
	g, err := p.group(r, itemsFrom(r, from), listSize)
	if err != nil {
		return err
	}
	if err := p.complete(g.Drafts...); err != nil {
		return err
	}
	return p.render("batch", g)
}
