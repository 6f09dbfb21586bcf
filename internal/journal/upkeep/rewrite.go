// Package upkeep moves finished batches out of a ledger, and erases what was said
// to a person, while agents go on using it. docs/upkeep.md is its manual.
//
// Both read the ledger twice: once to decide, and once to write its new rows.
// Those replace the old ones all at once, so a kill leaves either set whole. They
// are of no later format than the old, so whatever could share the ledger still can.
package upkeep

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// A Ledger is a [journal.Journal].
type Ledger interface {
	Rewrite(ctx context.Context) (journal.Rewrite, error)
	Entries(ctx context.Context, visit func(*journal.Entry) error) error
	Append(ctx context.Context, entries ...journal.Entry) error
	Now() time.Time
	NewID() string
}

// Options are what compacting and erasing have in common.
type Options struct {
	DryRun   bool   // only say what would be done
	Progress func() // if not nil, it is called for each row that is read
}

// maxTries bounds how often a rewrite starts again because of errOvertaken.
const maxTries = 5

var errOvertaken = errors.New("agents kept changing the batches in question; nothing was changed, so try again")

// A pass is one try at rewriting a ledger.
type pass struct {
	journal.Rewrite
	progress func()
	mark     journal.Mark // how far it has read
}

// A visitor is given an entry and its row.
type visitor func(e *journal.Entry, row []byte) error

// rewriting calls try with a new pass, and again if the ledger overtakes that.
func rewriting(ctx context.Context, l Ledger, o Options, try func(*pass) error) error {
	once := func() error {
		r, err := l.Rewrite(ctx)
		if err != nil {
			return err
		}
		defer r.Close(ctx)
		return try(&pass{Rewrite: r, progress: o.Progress})
	}
	for tries := 1; ; tries++ {
		if err := once(); tries == maxTries || !errors.Is(err, errOvertaken) && !errors.Is(err, journal.ErrReplaced) {
			return err
		}
	}
}

// read visits the entries from p's mark to the ledger's present end.
func (p *pass) read(ctx context.Context, visit visitor) error {
	for {
		rows, last, err := p.Read(ctx, p.mark)
		if err != nil {
			return err
		}
		for _, row := range rows {
			if err := p.visit(row, visit); err != nil {
				return err
			}
		}
		if last || ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func (p *pass) visit(row journal.Row, visit visitor) error {
	p.mark.Rows, p.mark.End = p.mark.Rows+1, row.End
	if p.progress != nil {
		p.progress()
	}
	e, err := journal.Decode(row.Data)
	if err != nil {
		return fmt.Errorf("row %d of the ledger: %w", p.mark.Rows, err)
	}
	if e == nil {
		return nil
	}
	p.mark.Last = row.Ref()
	return visit(e, journal.Trim(row.Data))
}

// copyRows reads the ledger again and gives every entry to each. Those that were
// appended since the first reading go to late before that. It calls flush when the
// bulk is done, and returns with the ledger locked and nothing left to read.
func (p *pass) copyRows(ctx context.Context, late func(*journal.Entry) error, each visitor, flush func() error) error {
	surveyed := p.mark.Rows
	p.mark = journal.Mark{}
	catchUp := func() error {
		return p.read(ctx, func(e *journal.Entry, row []byte) error {
			if p.mark.Rows > surveyed {
				if err := late(e); err != nil {
					return err
				}
			}
			return each(e, row)
		})
	}
	for _, step := range []func() error{
		catchUp, flush, func() error { return p.Flush(ctx) },
		catchUp, func() error { return p.Lock(ctx) }, catchUp,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// add writes entries that are not in the old ledger as they are.
func (p *pass) add(ctx context.Context, entries ...journal.Entry) error {
	for _, e := range entries {
		row, err := e.Encode()
		if err == nil {
			err = p.Write(ctx, row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
