package upkeep

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal"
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
// ledger file at path, which is absolute. No later decision differs for it.
func Compact(ctx context.Context, l Ledger, before time.Time, path string, o Options) (c Compaction, _ error) {
	if err := checkFree(path); err != nil {
		return c, fmt.Errorf("the archive must be a new file: %w", err)
	}
	err := rewriting(ctx, l, o, func(p *pass) error {
		s := newSurvey(l.Now())
		if err := p.read(ctx, func(e *journal.Entry, _ []byte) error { s.note(e); return nil }); err != nil {
			return err
		}
		var err error
		if c, err = s.decide(before); err != nil {
			return err
		}
		if c.Rows > 0 {
			c.Archive = path
		}
		if o.DryRun {
			return nil
		}
		if err := tidy(s.archives); err != nil || c.Rows == 0 {
			return err
		}
		return move(ctx, l, p, s, archive{path: path, id: l.NewID()})
	})
	return c, err
}

// move makes a of the rows that s picked.
func move(ctx context.Context, l Ledger, p *pass, s *survey, a archive) error {
	if err := l.Append(ctx, a.entry(s.now)); err != nil {
		return err
	}
	out, err := a.create()
	if err != nil {
		return err
	}
	a.before = s.before
	if err = p.add(ctx, append([]journal.Entry{a.entry(s.now)}, s.remains()...)...); err == nil {
		err = p.copyRows(ctx, s.late, func(e *journal.Entry, row []byte) error {
			announced, ok := archiveIn(e)
			switch {
			case ok && !announced.confirmed(), e.Batch == archivedBatch: // Neither is needed any longer.
				return nil
			case s.moves(e):
				return out.add(row)
			}
			return p.Write(ctx, row)
		}, out.finish)
	}
	if err != nil {
		_ = out.Close()
		_ = os.Remove(out.Name()) // Else the next run does.
		return err
	}
	if err := p.Commit(ctx); err != nil {
		return fmt.Errorf("%w; keep %s and run compact again, which finds out whether the rows were moved", err, a.pending())
	}
	return a.tidy()
}
