package page

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// This file has what history shows besides batches in their order: the writes that
// went round the guard, and the matches of a search.

// outside is a filter of history, and no state of an item.
const outside ledgerfile.State = "outside"

// maxMatches is how many matches a search shows.
const maxMatches = 2 * historySize

type outsideRow struct {
	ledgerfile.Write
	To   *preview.Person // whom it is aimed at, if anyone
	From string          // its account, if there are several
}

func (p *page) addOutside(s *historyScreen, w ledgerfile.Write) {
	row := outsideRow{Write: w}
	if target, err := syntax.ParseATURI(w.Target); err == nil && target.Authority().String() != w.Account.String() {
		row.To = &preview.Person{DID: syntax.DID(target.Authority().String())}
	}
	if len(p.Accounts) > 1 {
		row.From = p.nameOf(w.Account)
	}
	s.Outside = append(s.Outside, row)
}

// A historyRow is a batch, or an outside write.
type historyRow struct {
	Group   *group
	Outside *outsideRow
	at      time.Time
}

// Rows returns the groups and the outside writes together, newest first.
func (s historyScreen) Rows() (rows []historyRow) {
	for _, g := range s.Groups {
		if len(g.Drafts) > 0 {
			rows = append(rows, historyRow{Group: &g, at: g.Drafts[0].Sealed})
		}
	}
	for _, w := range s.Outside {
		rows = append(rows, historyRow{Outside: &w, at: w.At})
	}
	slices.SortStableFunc(rows, func(a, b historyRow) int { return b.at.Compare(a.at) })
	return rows
}

// addOutsidePage adds a screenful of what f chooses, and reports whether there is more.
func (p *page) addOutsidePage(ctx context.Context, s *historyScreen, f ledgerfile.OutsideFilter) (more bool, _ error) {
	f.Account, f.Limit = p.only, historySize+1
	writes, err := p.Ledger.Outside(ctx, f)
	for _, w := range writes[:min(len(writes), historySize)] {
		p.addOutside(s, w)
	}
	return len(writes) > historySize, err
}

func (p *page) readOutside(ctx context.Context, s *historyScreen) error {
	before, _ := strconv.ParseInt(s.Before, 10, 64) // Anything else is the first screen.
	more, err := p.addOutsidePage(ctx, s, ledgerfile.OutsideFilter{Before: before})
	if more {
		s.Next = strconv.FormatInt(s.Outside[historySize-1].ID, 10)
	}
	return err
}

// readOutsideAmong adds the outside writes of the time that the screen's batches span.
func (p *page) readOutsideAmong(ctx context.Context, s *historyScreen) (err error) {
	var f ledgerfile.OutsideFilter
	for bound, batch := range map[*time.Time]string{&f.Since: s.Next, &f.Until: s.Before} {
		if batch == "" {
			continue
		}
		receipt, err := p.Ledger.Receipt(ctx, batch)
		if err != nil {
			return err
		}
		*bound = receipt.Sealed
	}
	s.More, err = p.addOutsidePage(ctx, s, f)
	return err
}

func (p *page) readMatches(r *http.Request, s *historyScreen) error {
	q := ledgerfile.Query{Words: s.Query, Account: p.only, Limit: maxMatches + 1}
	if account, err := plain.ParseAccount(s.Query); err == nil && !strings.Contains(s.Query, "/post/") {
		if q.Person, err = account.AsDID(); err != nil {
			q.Person, _ = p.findAccount(r.Context(), s.Query) // It may be only a word with a dot in it.
		}
	}
	found, err := p.Ledger.Search(r.Context(), q)
	if errors.Is(err, ledgerfile.ErrBadQuery) {
		s.Problem = err.Error()
		return nil
	}
	s.More = len(found) > maxMatches
	for _, w := range found[:min(len(found), maxMatches)] {
		if w.Outside {
			p.addOutside(s, w)
			continue
		}
		receipt, err := p.Ledger.Receipt(r.Context(), w.Batch)
		if err != nil {
			return err
		}
		if err := p.addToHistory(r, s, receipt, receipt.Items[w.Index:w.Index+1]); err != nil {
			return err
		}
	}
	return err
}
