package page

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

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
	Back   string
	Next   int // the first item that did not fit, or 0
}

// Waiting returns the drafts that the owner has yet to decide on.
func (g group) Waiting() []*draft {
	return slices.DeleteFunc(slices.Clone(g.Drafts), func(d *draft) bool { return !d.Waits() })
}

// A listScreen is the inbox or the outbox.
type listScreen struct {
	Groups []group
	After  string // the place that this screen follows, if it is not the first
	Last   string // the place that the next screen follows
	Later  int    // drafts that did not fit

	Questions     []question
	OnlyScheduled bool
}

// Selectable reports whether there are enough drafts to choose among.
func (s listScreen) Selectable() bool {
	n := 0
	for _, g := range s.Groups {
		n += len(g.Waiting())
	}
	return n > 1
}

func (p *page) inbox(w http.ResponseWriter, r *http.Request) error {
	pending, err := p.Ledger.Pending(r.Context())
	if err != nil {
		return err
	}
	s, err := p.list(r, pending, isWaiting, placeInInbox)
	if err != nil {
		return err
	}
	if s.Questions, err = p.questions(r); err != nil {
		return err
	}
	return p.render(w, r, http.StatusOK, "inbox", s)
}

func (p *page) outbox(w http.ResponseWriter, r *http.Request) error { return p.showOutbox(w, r, false) }

func (p *page) scheduled(w http.ResponseWriter, r *http.Request) error {
	return p.showOutbox(w, r, true)
}

func (p *page) showOutbox(w http.ResponseWriter, r *http.Request, onlyScheduled bool) error {
	outbox, err := p.Ledger.Outbox(r.Context())
	if err != nil {
		return err
	}
	belongs := isOutgoing
	if onlyScheduled {
		belongs = isScheduled
	}
	s, err := p.list(r, outbox, belongs, placeInOutbox)
	if err != nil {
		return err
	}
	s.OnlyScheduled = onlyScheduled
	return p.render(w, r, http.StatusOK, "outbox", s)
}

// list returns a screen of the open batches, and of those that keep their places.
func (p *page) list(r *http.Request, open []ledgerfile.Receipt, belongs func(ledgerfile.ReceiptItem) bool, placeOf place) (listScreen, error) {
	s := listScreen{After: r.FormValue("after")}
	kept, err := p.kept(r)
	if err != nil {
		return s, err
	}
	all, shown := slices.Clone(kept), 0
	for _, receipt := range p.shown(open) {
		if placeOf(receipt, nil) > s.After && !hasBatch(kept, receipt.Batch) && len(itemsWhere(receipt, belongs)) > 0 {
			all = append(all, receipt)
		}
	}
	slices.SortFunc(all, func(a, b ledgerfile.Receipt) int { return cmp.Compare(placeOf(a, kept), placeOf(b, kept)) })
	for _, receipt := range all {
		if shown >= maxListed || shown >= listSize && !hasBatch(kept, receipt.Batch) {
			s.Later += len(itemsWhere(receipt, belongs))
			continue
		}
		g, err := p.group(r, receipt, 0)
		if err != nil {
			return s, err
		}
		s.Groups, shown = append(s.Groups, g), shown+len(g.Drafts)
		if s.Later == 0 {
			s.Last = placeOf(receipt, kept)
		}
	}
	return s, p.complete(r, s.Groups...)
}

// A place returns what a list sorts r by.
type place func(r ledgerfile.Receipt, kept []ledgerfile.Receipt) string

// placeInOutbox puts first what goes out first.
func placeInOutbox(r ledgerfile.Receipt, kept []ledgerfile.Receipt) string {
	var due time.Time
	if scheduled := itemsWhere(r, isScheduled); len(scheduled) > 0 {
		due = scheduled[0].SendAt
	}
	return due.UTC().Format("20060102150405") + placeInInbox(r, kept)
}

// placeInInbox puts the oldest first, so that a new draft moves none that is on the
// screen. An edit that was just made stands where its draft stood.
func placeInInbox(r ledgerfile.Receipt, kept []ledgerfile.Receipt) string {
	if hasBatch(kept, r.Batch) {
		return cmp.Or(r.Items[0].Replaces, r.Batch)
	}
	return r.Batch
}

func hasBatch(receipts []ledgerfile.Receipt, id string) bool {
	return slices.ContainsFunc(receipts, func(r ledgerfile.Receipt) bool { return r.Batch == id })
}

// kept returns the batches that stay on a screen whatever their state: those that
// the script says are on it, and those that its forms decided.
func (p *page) kept(r *http.Request) (kept []ledgerfile.Receipt, err error) {
	ids := splitIDs(r.Header.Get(shownHeader) + "," + r.URL.Query().Get("keep"))
	for _, id := range ids[:min(len(ids), maxListed)] {
		if hasBatch(kept, id) {
			continue
		}
		receipt, err := p.Ledger.Receipt(r.Context(), id)
		if errors.Is(err, ledgerfile.ErrNoBatch) {
			continue
		}
		if err != nil {
			return nil, err
		}
		kept = append(kept, receipt)
	}
	return kept, nil
}

func splitIDs(s string) []string {
	return strings.FieldsFunc(s, func(r rune) bool { return r == ',' })
}

func (p *page) batch(w http.ResponseWriter, r *http.Request) error {
	receipt, err := p.Ledger.Receipt(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	from, _ := strconv.Atoi(r.FormValue("from")) // Anything else is the start.
	if from < 0 || from >= len(receipt.Items) {
		return errNotFound
	}
	g, err := p.group(r, receipt, from)
	if err != nil {
		return err
	}
	if err := p.complete(r, g); err != nil {
		return err
	}
	return p.render(w, r, http.StatusOK, "batch", g)
}

// group returns the items of a batch, starting at from.
func (p *page) group(r *http.Request, receipt ledgerfile.Receipt, from int) (g group, err error) {
	g = group{ID: receipt.Batch, Back: here(r)}
	items := itemsWhere(receipt, func(it ledgerfile.ReceiptItem) bool { return it.Index >= from })
	if len(items) > listSize {
		items, g.Next = items[:listSize], items[listSize].Index
	}
	g.Drafts, err = p.drafts(r, receipt, items)
	return g, err
}

// complete adds all that the owner needs in order to judge the drafts of groups.
func (p *page) complete(r *http.Request, groups ...group) error {
	var drafts []*draft
	for _, g := range groups {
		drafts = append(drafts, g.Drafts...)
	}
	// Only its own account can read a conversation, and no account waits for another's server.
	byAccount := map[*Account][]*draft{}
	for _, d := range drafts {
		a := p.accountOf(d.Account.DID)
		byAccount[a] = append(byAccount[a], d)
	}
	var filling sync.WaitGroup
	for a, own := range byAccount {
		filling.Go(func() { a.lookups.fill(r.Context(), own, fromScript(r)) })
	}
	filling.Wait()
	for _, d := range drafts {
		d.compareLength(drafts)
		if err := p.readReaches(r.Context(), d); err != nil {
			return err
		}
	}
	return nil
}

func (p *page) readReaches(ctx context.Context, d *draft) error {
	for _, who := range d.answered() {
		known, err := p.Ledger.Person(ctx, who.DID)
		if err != nil {
			return err
		}
		d.Reaches = append(d.Reaches, listed{who, known.Bot(), known.OptOut != nil})
	}
	return nil
}
