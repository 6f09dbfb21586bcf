package journal

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// A group is the calls that share one hold of the store's lock, and so one sync.
// Each sees the rows of those before it, and none returns before the commit.
type group struct {
	lock     Lock
	began    time.Time
	appended bool
	done     chan struct{}
	err      error // of the commit
}

// call runs decide on an index that is up to date, and appends the rows that it
// returns. Only a call that writes is sure to have the store's lock.
func (j *Journal) call(ctx context.Context, writes bool, decide func() ([][]byte, error)) error {
	g, err := j.decideInTurn(ctx, writes, decide)
	if g == nil {
		return err
	}
	// Turns are given in the order that they were asked for, so the calls that
	// are already waiting join the group before this one comes to commit it.
	select {
	case <-g.done:
	case j.turn <- struct{}{}:
		if j.group == g {
			j.commit(ctx)
		}
		j.endTurnAndSave(ctx)
	}
	return cmp.Or(g.err, err)
}

// decideInTurn returns the group whose commit the call depends on, if any.
func (j *Journal) decideInTurn(ctx context.Context, writes bool, decide func() ([][]byte, error)) (g *group, err error) {
	if err := j.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer j.endTurnAndSave(ctx)
	if j.closed {
		return nil, errors.New("the ledger is closed")
	}
	defer func() {
		// A group that has lasted twice as long as a commit gains little from
		// more calls, and keeps those in it waiting. Being deferred, this also
		// frees the lock if decide panics.
		if g := j.group; g != nil && (!g.appended || time.Since(g.began) > 2*j.commitTime) {
			j.commit(ctx)
		}
	}()
	if err := j.catchUp(ctx, writes); err != nil {
		return nil, err
	}

	g = j.group
	x, mark := j.index, j.index.mark
	rows, err := decide()
	if x.err != nil {
		j.discardIndex(ctx)
		return nil, x.err
	}
	if err != nil || len(rows) == 0 {
		return g, err
	}
	if j.group == nil {
		// The lock was freed while the index was built again. What was decided
		// stands only if nobody has written since.
		if err := cmp.Or(g.err, j.catchUp(ctx, true)); err != nil {
			return nil, err
		}
		if now := j.index.mark; now.Rows != mark.Rows || now.Last != mark.Last {
			return nil, errStale
		}
	}
	if *j.unread, err = j.group.lock.Append(rows); err != nil {
		return nil, err
	}
	j.group.appended = true
	for _, row := range *j.unread {
		j.index.uncommitted[row.At] = row.Data
	}
	return j.group, nil
}

// catchUp brings the index to the end of the rows.
func (j *Journal) catchUp(ctx context.Context, lock bool) error {
	for {
		ready, err := j.step(ctx, lock)
		if x := j.index; errors.Is(err, ErrReplaced) || x != nil && x.err != nil {
			if errors.Is(err, ErrReplaced) {
				j.saver.distrust(x.base)
			}
			err = cmp.Or(x.err, err)
			j.discardIndex(ctx)
		}
		switch {
		case err != nil && !errors.Is(err, ErrReplaced) && !errors.Is(err, errStale):
			return err
		case err == nil && ready:
			return nil
		case ctx.Err() != nil:
			return waitError(ctx)
		}
	}
}

// step does the next thing that catching up needs, and reports whether that was
// the last. The store is locked only for the final few rows.
func (j *Journal) step(ctx context.Context, lock bool) (ready bool, err error) {
	if j.index == nil {
		x := newIndex(ctx, j.store, j.saver)
		if err := x.load(); err != nil {
			return false, err
		}
		j.index = x
	}
	x := j.index
	x.ctx, x.unlock = ctx, func() { j.commit(ctx) }
	if j.group == nil {
		if x.finishSave(); x.err == nil && x.unsaved() >= spillAfter {
			x.spill()
		}
		if x.err != nil || !lock && !j.doubt && j.store.Current(x.mark) {
			return true, x.err
		}
		var held Lock
		if *j.unread, held, err = j.store.Next(ctx, x.mark); err != nil {
			return false, err
		}
		if held != nil {
			j.group, x.source = &group{lock: held, began: time.Now(), done: make(chan struct{})}, held
		}
	}
	if err := j.readRows(); err != nil || j.group == nil {
		return false, err
	}
	if j.doubt {
		j.commit(ctx)
		err := j.store.Kept(ctx, j.seen)
		j.doubt = err != nil
		return false, err
	}
	if !j.group.appended {
		j.seen = x.mark
	}
	return true, nil
}

func (j *Journal) readRows() error {
	rows := *j.unread
	*j.unread = nil
	for _, row := range rows {
		if err := j.index.read(row); err != nil {
			return err
		}
	}
	return nil
}

// commit ends the group, if there is one, and frees the store's lock.
func (j *Journal) commit(ctx context.Context) {
	g, x := j.group, j.index
	if g == nil {
		return
	}
	defer close(g.done)
	j.group, x.source = nil, j.store
	if g.appended {
		defer func(start time.Time) { j.commitTime = time.Since(start) }(time.Now())
	}
	if len(*j.unread) == 0 {
		g.err = g.lock.Commit(ctx)
	} else {
		// The last call's rows are applied while the disk is busy. They are
		// decoded like any others, because an entry shares its maps and slices
		// with the caller, and because every process must read the same.
		committed := make(chan error, 1)
		go func() { committed <- g.lock.Commit(ctx) }()
		x.ctx, x.unlock = ctx, func() {}
		if j.readRows() != nil {
			x.fail(errStale)
		}
		g.err = <-committed
	}
	clear(x.uncommitted)
	switch {
	case !g.appended:
	case g.err != nil:
		x.fail(errStale) // It holds rows that the store may not.
	case x.err == nil:
		j.seen = x.mark
	}
}

func (j *Journal) discardIndex(ctx context.Context) {
	j.commit(ctx)
	j.index, *j.unread, j.doubt = nil, nil, j.seen.Rows > 0
	j.saver.retryAt = 0
}

// endTurnAndSave lets the next call go ahead, and then stores a checkpoint if
// one is due. Callers do this work so that an idle ledger runs no goroutine.
func (j *Journal) endTurnAndSave(ctx context.Context) {
	var v *save
	if x := j.index; x != nil && x.err == nil && j.group == nil && !j.doubt && !j.closed && ctx.Err() == nil {
		v = x.dueSave()
	}
	j.endTurn()
	if v != nil {
		j.saver.run(ctx, v)
	}
}
