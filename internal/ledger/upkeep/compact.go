package upkeep

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
)

// groupsPerStep bounds how long a compaction holds the ledger's lock at a time.
const groupsPerStep = 200

// A Compaction is what Compact did, or would do.
type Compaction struct {
	Archive string `json:"archive,omitempty"` // "" if there is nothing to move
	Batches int    `json:"batches"`
	Rows    int    `json:"rows"`
	// Before is the time that was asked for, or an earlier one if the guards
	// still need what came after that.
	Before time.Time `json:"before"`
	// Kept counts the batches that stay, although they have no row since the time
	// that was asked for.
	Kept struct {
		Unfinished int `json:"unfinished"`
		Recent     int `json:"recent"`
		Linked     int `json:"linked"` // to another that stays
	} `json:"kept"`
}

// Compact moves the finished batches and the skips from before a time to a new
// ledger file at path, which is absolute. No later decision differs for it.
func Compact(ctx context.Context, l *ledger.Store, before time.Time, path string, o Options) (Compaction, error) {
	if _, err := os.Lstat(path); err == nil {
		return Compaction{}, fmt.Errorf("the archive must be a new file: %s: %w", path, fs.ErrExist)
	}
	r, s := l.Reader(), newSurvey(l.Now())
	if err := r.Visit(ctx, o.counting(s.note)); err != nil {
		return Compaction{}, err
	}
	err := l.View(ctx, func(tx *ledger.Tx) error {
		batches, err := tx.SendableBatches()
		for _, b := range batches {
			s.sendable[b.ID] = true
		}
		return err
	})
	if err != nil {
		return Compaction{}, err
	}
	c, err := s.decide(before)
	if err != nil {
		return c, err
	}
	if c.Rows > 0 {
		c.Archive = path
	}
	if o.DryRun {
		return c, nil
	}
	if err := tidyLastArchive(ctx, r, s); err != nil || c.Rows == 0 {
		return c, err
	}

	announce := func(w ledger.Rewriter) error {
		w.Append(ledger.Entry{Type: ledger.TypeArchive, Target: path, Until: s.before, Began: s.began})
		return nil
	}
	if err := r.Rewrite(ctx, s.noteLate, announce); err != nil {
		return c, err
	}
	archive, err := sqlite.Open(ctx, path)
	if err != nil {
		return c, err
	}
	m := mover{survey: s, archive: archive}
	for step := range slices.Chunk(s.groups, groupsPerStep) {
		if err = r.Rewrite(ctx, s.noteLate, func(w ledger.Rewriter) error { return m.move(ctx, w, step) }); err != nil {
			break
		}
	}
	c.Batches, c.Rows = m.batches, m.rows
	return c, errors.Join(err, archive.Close())
}

// tidyLastArchive finishes what a killed compaction may have left. It first stops
// any other that is under way, since that one's latest step is in both places too.
func tidyLastArchive(ctx context.Context, r *ledger.Reader, s *survey) error {
	if _, err := os.Stat(s.lastArchive); err != nil {
		return nil //nolint:nilerr // There is none, or not on this machine.
	}
	if err := r.Rewrite(ctx, s.noteLate, func(ledger.Rewriter) error { return nil }); err != nil {
		return err
	}
	return withArchive(ctx, s.lastArchive, func(archive *ledger.Store) error { return dropUnmoved(ctx, archive, s.has) })
}

// A mover takes groups from a ledger to its archive.
type mover struct {
	survey        *survey
	archive       *ledger.Store
	batches, rows int // moved so far
}

func (m *mover) move(ctx context.Context, w ledger.Rewriter, step []*group) error {
	var entries []*ledger.Entry
	kept := map[syntax.DID]*ledger.Entry{}
	for _, g := range withEarlier(step) {
		own, err := g.entries(w)
		if err != nil {
			return err
		}
		if g.batch != "" {
			m.batches++
		}
		m.survey.addKept(kept, g, own)
		entries = append(entries, own...)
	}
	if err := addToArchive(ctx, m.archive, entries); err != nil {
		return err
	}
	m.rows += len(entries)
	for _, account := range slices.Sorted(maps.Keys(kept)) {
		w.Append(*kept[account])
	}
	return w.Delete(entries)
}

// withEarlier returns those of step that are still to move, and the groups that
// cannot stay without them. It marks them all as moved.
func withEarlier(step []*group) (all []*group) {
	for todo := slices.Clone(step); len(todo) > 0; todo = todo[1:] {
		if g := todo[0]; !g.stays && !g.moved {
			g.moved = true
			all, todo = append(all, g), append(todo, g.neededBy...)
		}
	}
	return all
}

func (g *group) entries(w ledger.Rewriter) ([]*ledger.Entry, error) {
	if g.batch == "" {
		return w.EntryAt(g.seq)
	}
	return w.EntriesOf(g.batch)
}

// addKept adds to each account's kept entry what guards need of a batch at any age:
// its replies that are still there, whom it wrote to, and that the account's own label
// was judged. It also keeps what was skipped, so that no agent takes it for new.
func (s *survey) addKept(kept map[syntax.DID]*ledger.Entry, g *group, entries []*ledger.Entry) {
	of := func(account syntax.DID) *ledger.Entry {
		if kept[account] == nil {
			kept[account] = &ledger.Entry{Type: ledger.TypeKept, Account: account, Replies: map[string]string{}, Skipped: map[string]time.Time{}, Records: map[string]string{}}
		}
		return kept[account]
	}
	claims := map[string]*ledger.Entry{}
	for _, e := range entries {
		if e.Type == ledger.TypeClaim {
			claims[e.Claim] = e
		}
		if c := claims[e.Claim]; c != nil && e.State == ledger.Sent {
			for _, w := range c.Writes {
				// A post whose reply was taken back is not to be answered anew.
				if _, stands := s.replies[w.URI(c.Account).String()]; w.Parent != "" && !stands {
					of(c.Account).Skipped[w.Parent] = e.At
				}
				for _, did := range w.To {
					if k := of(c.Account); !slices.Contains(k.Contacts, did) {
						k.Contacts = append(k.Contacts, did)
					}
				}
			}
		}
		if e.Type == ledger.TypeSkip && e.Target != "" {
			of(e.Account).Skipped[e.Target] = e.At
		}
		if e.ChecksOwnLabel() {
			of(e.Account).LabelChecked = true
		}
		for _, result := range e.Results {
			if r, ok := s.records[result.URI]; ok && r.in == g {
				of(r.account).Records[result.URI] = r.cid
			}
			if r, ok := s.replies[result.URI]; ok && r.in == g {
				of(r.account).Replies[result.URI] = r.parent
			}
		}
	}
}
