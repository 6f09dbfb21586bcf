package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// An archive is a ledger file of its own. The ledger names it in an entry before it
// is made, so that erase finds it. Batches then move in steps, each of which is on
// the disk in the archive before it leaves the ledger. A kill therefore loses
// nothing, but can leave one step's batches in both.

const (
	// groupsPerStep bounds how long a compaction holds the ledger's lock at a time.
	groupsPerStep = 200
	// engineWindow is how far back the engine looks for write points, equal replies and
	// calls that are repeated.
	engineWindow = 24 * time.Hour
	// clockSlack allows for an agent whose clock is behind this one.
	clockSlack = time.Hour
)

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
// ledger file at path. No later decision differs for it.
func Compact(ctx context.Context, l *ledger.Store, before time.Time, path string, o Options) (c Compaction, _ error) {
	path, err := filepath.Abs(path)
	if err = cmp.Or(l.Opened(), err); err != nil {
		return c, err
	}
	if _, err := os.Lstat(path); err == nil {
		return c, fmt.Errorf("the archive must be a new file: %s: %w", path, fs.ErrExist)
	}
	r, s := l.Reader(), newSurvey(l.Now())
	if err := r.Visit(ctx, o.counting(s.note)); err != nil {
		return c, err
	}
	if err := l.View(ctx, s.noteUnfinished); err != nil {
		return c, err
	}
	if c, err = s.decide(before, o); c.Rows > 0 {
		c.Archive = path
	}
	if err != nil || o.DryRun {
		return c, err
	}
	if err := tidyLastArchive(ctx, r, s); err != nil || c.Rows == 0 {
		return c, err
	}

	announce := func(w ledger.Rewriter) error {
		w.Append(ledger.Entry{Type: ledger.TypeArchive, Target: path, Until: c.Before, Began: s.began})
		return nil
	}
	if err := r.Rewrite(ctx, s.noteLate, announce); err != nil {
		return c, err
	}
	archive, err := sqlite.Open(ctx, path)
	if err != nil {
		return c, err
	}
	c.Batches, c.Rows = 0, 0 // Some may yet have to stay.
	// The oldest go first, so none that is left behind seems to be the latest word.
	for step := range slices.Chunk(s.groups, groupsPerStep) {
		if err = r.Rewrite(ctx, s.noteLate, func(w ledger.Rewriter) error { return c.move(ctx, w, archive, step) }); err != nil {
			break
		}
	}
	return c, errors.Join(err, archive.Close())
}

// tidyLastArchive takes out of the last archive what a killed compaction left in the ledger
// too. It first stops any that is under way, since that one's latest step is in both as well.
func tidyLastArchive(ctx context.Context, r *ledger.Reader, s *survey) error {
	if _, err := os.Stat(s.lastArchive); err != nil {
		return nil //nolint:nilerr // There is none, or not on this machine.
	}
	if err := r.Rewrite(ctx, s.noteLate, func(ledger.Rewriter) error { return nil }); err != nil {
		return err
	}
	var unmoved []*ledger.Entry
	inBoth := map[string]bool{}           // by batch
	note := func(e *ledger.Entry) error { //nolint:unparam // A visitor may fail.
		if s.firsts[idOf(e)] || inBoth[e.Batch] {
			unmoved, inBoth[e.Batch] = append(unmoved, e), e.Batch != ""
		}
		return nil
	}
	return withArchive(ctx, s.lastArchive, func(archive *ledger.Store) error {
		r := archive.Reader()
		if err := r.Visit(ctx, note); err != nil || len(unmoved) == 0 {
			return err
		}
		return r.Rewrite(ctx, note, func(w ledger.Rewriter) error { return w.Delete(unmoved) })
	})
}

// An entryID is the same for an entry and its copy in an archive, also after an erasure.
// The number alone is not enough: an upgrade numbers a ledger and each archive from 1.
type entryID struct {
	seq, at       int64
	batch, target string
}

func idOf(e *ledger.Entry) entryID { return entryID{e.Seq(), e.At.UnixNano(), e.Batch, e.Target} }

// move takes to the archive those of groups that are still to move.
func (c *Compaction) move(ctx context.Context, w ledger.Rewriter, archive *ledger.Store, groups []*group) error {
	var entries []*ledger.Entry
	for _, g := range groups {
		if g.stays {
			continue
		}
		own, err := w.EntriesOf(g.batch, g.seq)
		if err != nil {
			return err
		}
		entries = append(entries, own...)
		c.count(g)
	}
	slices.SortFunc(entries, func(a, b *ledger.Entry) int { return cmp.Compare(a.Seq(), b.Seq()) })
	if err := archive.Import(ctx, entries); err != nil {
		return err
	}
	if err := w.Keep(entries); err != nil {
		return err
	}
	return w.Delete(entries)
}

func (c *Compaction) count(g *group) {
	c.Rows += g.rows
	if g.batch != "" {
		c.Batches++
	}
}

// A survey finds out, from every entry in order, which can leave the ledger.
type survey struct {
	now   time.Time
	began time.Time // the ledger, whatever has been archived

	groups      []*group // in the order of their first entries
	batches     map[string]*group
	unfinished  map[string]bool   // by batch
	firsts      map[entryID]bool  // the first entry of each group
	claims      map[string]*group // that made each
	latest      map[string]*group // the last batch that had to do with each subject
	lastArchive string

	policies       map[string]time.Time // when each recorded policy last sealed a batch
	latestPolicies map[syntax.DID]string
}

// A group is entries that stay or move together: those of a batch, or one skip.
type group struct {
	batch   string
	account syntax.DID
	seq     int64     // of its first entry
	last    time.Time // of its entries
	rows    int
	needs   []*group // those that must stay if it does
	stays   bool
}

func newSurvey(now time.Time) *survey {
	return &survey{
		now: now, began: now, batches: map[string]*group{}, unfinished: map[string]bool{}, firsts: map[entryID]bool{},
		claims: map[string]*group{}, latest: map[string]*group{}, policies: map[string]time.Time{}, latestPolicies: map[syntax.DID]string{},
	}
}

// noteUnfinished notes the batches that wait, are unknown or can still go out.
func (s *survey) noteUnfinished(tx *ledger.Tx) error {
	tx.Now = tx.Now.Add(-clockSlack)
	waiting, waitingErr := tx.OpenBatches(ledger.AwaitingApproval)
	scheduled, scheduledErr := tx.OpenBatches(ledger.Scheduled)
	unknown, unknownErr := tx.OpenBatches(ledger.Unknown)
	sendable, sendableErr := tx.SendableBatches()
	for _, b := range slices.Concat(waiting, scheduled, unknown, sendable) {
		s.unfinished[b.ID] = true
	}
	return cmp.Or(waitingErr, scheduledErr, unknownErr, sendableErr)
}

func (s *survey) note(e *ledger.Entry) error {
	if t := cmp.Or(e.Began, e.At); t.Before(s.began) {
		s.began = t
	}
	switch {
	case e.Type == ledger.TypeArchive:
		s.lastArchive = e.Target
	case e.Type == ledger.TypeSkip && !e.Ask:
		s.groups, s.firsts[idOf(e)] = append(s.groups, &group{account: e.Account, seq: e.Seq(), last: e.At, rows: 1}), true
	case e.Batch != "":
		s.noteInBatch(e)
	}
	return nil
}

// noteLate notes an entry that came after decide. Its batch is in use, and stays.
func (s *survey) noteLate(e *ledger.Entry) error {
	if e.Batch != "" {
		keep(s.noteInBatch(e))
	}
	return nil
}

func (s *survey) noteInBatch(e *ledger.Entry) *group {
	g := s.batches[e.Batch]
	if g == nil {
		g = &group{batch: e.Batch, account: e.Account, seq: e.Seq()}
		s.groups, s.batches[e.Batch], s.firsts[idOf(e)] = append(s.groups, g), g, true
	}
	g.rows++
	if e.At.After(g.last) {
		g.last = e.At
	}
	switch e.Type {
	case ledger.TypeSeal:
		s.policies[string(e.Policy)], s.latestPolicies[e.Account] = e.At, string(e.Policy)
		s.follow(e.Auto, g)
	case ledger.TypeClaim:
		s.claims[e.Claim] = g
	}
	for _, w := range e.Writes {
		if w.Action == operation.Message { // A search for an unknown message must know which equal ones are taken.
			s.follow(w.Key, g)
		}
		s.follow(w.URI(e.Account).String(), g)
	}
	// A shared claim, and the two sides of an edit, tie batches together.
	for _, other := range []*group{s.claims[e.Claim], s.batches[e.Replaces], s.batches[e.ReplacedBy]} {
		link(g, other)
		link(other, g)
	}
	return g
}

// link notes that g cannot stay without needed. Either may be nil.
func link(g, needed *group) {
	if g != nil && needed != nil && g != needed {
		g.needs = append(g.needs, needed)
	}
}

// follow notes that g is the latest word on a subject: a request, a message or an address. If
// the batch before it stayed without it, that one would seem to be the latest.
func (s *survey) follow(subject string, g *group) {
	if subject != "" {
		link(s.latest[subject], g)
		s.latest[subject] = g
	}
}

// keep makes groups stay, and all that they need. It returns how many those add.
func keep(groups ...*group) (linked int) {
	for _, g := range groups {
		g.stays = true
	}
	for ; len(groups) > 0; groups = groups[1:] {
		for _, needed := range groups[0].needs {
			if !needed.stays {
				needed.stays, groups = true, append(groups, needed)
				linked++
			}
		}
	}
	return linked
}

// decide settles which groups stay, and leaves only the others in s.groups.
func (s *survey) decide(asked time.Time, o Options) (c Compaction, err error) {
	if c.Before, err = s.horizon(asked); err != nil {
		return c, err
	}
	var staying []*group
	for _, g := range s.groups {
		switch {
		case !o.covers(g.account), !g.last.Before(asked), g.batch == "" && !g.last.Before(c.Before):
		case s.unfinished[g.batch]:
			c.Kept.Unfinished++
		case !g.last.Before(c.Before):
			c.Kept.Recent++
		default:
			continue
		}
		staying = append(staying, g)
	}
	c.Kept.Linked = keep(staying...)

	s.groups = slices.DeleteFunc(s.groups, func(g *group) bool { return g.stays })
	for _, g := range s.groups {
		c.count(g)
	}
	return c, nil
}

// horizon returns asked, or the earliest time that the engine or a guard in force
// still looks back to. A policy is in force if it sealed an account's latest batch,
// or any that is too new to move.
func (s *survey) horizon(asked time.Time) (time.Time, error) {
	horizon := s.now.Add(-engineWindow - clockSlack)
	if asked.Before(horizon) {
		horizon = asked
	}
	for _, recorded := range s.latestPolicies {
		s.policies[recorded] = s.now
	}
	inForceSince := horizon
	for recorded, used := range s.policies {
		if used.Before(inForceSince) {
			continue
		}
		p, _, err := policy.Restore([]byte(recorded), nil)
		if err != nil {
			return horizon, fmt.Errorf("finding what the guards still need: %w", err)
		}
		if seen := s.now.Add(-p.Window() - clockSlack); seen.Before(horizon) {
			horizon = seen
		}
	}
	return horizon.UTC(), nil
}
