package page

import (
	"net/http"
	"slices"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/backlog"
	"github.com/bskyguard/bskyguard/internal/journal"
)

// inboxSize is how many drafts fill a screen. A batch is never split.
const inboxSize = 20

// A group is the drafts of one batch.
type group struct {
	ID      string
	Drafts  []draft
	Waiting int
	All     form // decides on those that wait
}

type inboxScreen struct {
	Groups []group
	After  string // the batch that this screen follows, if it is not the first
	Later  int    // drafts that did not fit
}

// Last returns the batch that the next screen follows.
func (s inboxScreen) Last() string { return s.Groups[len(s.Groups)-1].ID }

// inbox puts the oldest first, so that a new draft moves none that is on the screen.
func (p *page) inbox(w http.ResponseWriter, r *http.Request) error {
	open, err := backlog.Read(r.Context(), p.Ledger)
	if err != nil {
		return err
	}
	s, entries := inboxScreen{After: r.FormValue("after")}, open.Waiting
	if s.After != "" {
		last, err := p.journal.Batch(r.Context(), s.After)
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, func(e backlog.Entry) bool { return !e.Batch.After(last) })
	}
	n := 0
	for n < len(entries) && backlog.Count(entries[:n]) < inboxSize {
		n++
	}
	s.Later = backlog.Count(entries[n:])
	if s.Groups, err = p.groups(r, entries[:n]...); err != nil {
		return err
	}
	return p.render(w, r, http.StatusOK, "inbox", s)
}

func (p *page) batch(w http.ResponseWriter, r *http.Request) error {
	b, err := p.journal.Batch(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	groups, err := p.groups(r, backlog.Entry{Batch: b, Items: b.All()})
	if err != nil {
		return err
	}
	return p.render(w, r, http.StatusOK, "batch", groups[0])
}

func (p *page) groups(r *http.Request, entries ...backlog.Entry) (groups []group, err error) {
	var all []*draft
	now := p.journal.Now()
	for _, e := range entries {
		waiting := e.Batch.In(now, journal.AwaitingApproval)
		g := group{ID: e.Batch.ID, Waiting: len(waiting), All: newForm(e.Batch, waiting, now, here(r))}
		if g.Drafts, err = p.drafts(r.Context(), e.Batch, e.Items, here(r)); err != nil {
			return nil, err
		}
		for i := range g.Drafts {
			all = append(all, &g.Drafts[i])
		}
		groups = append(groups, g)
	}
	return groups, p.complete(r.Context(), all)
}
