package journal

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal/tree"
)

const (
	// saveAfter is how many rows may follow the checkpoint before a call
	// stores a new one. Every process that starts has to read them.
	saveAfter = 128
	// spillAfter is how many rows the overlay may cover at most, during a long
	// read or while checkpoints cannot be stored.
	spillAfter = 8 * 1024
	// slack is the waste that an index may hold, however small it is.
	slack = 4 << 20
)

// A saver stores a journal's checkpoints. It outlasts the journal's indexes, and
// is safe for concurrent use.
type saver struct {
	store Store // nil if checkpoints are to stay in the process
	every int64 // saveAfter, except in tests
	pages pageCache

	distrusted  sync.Map // of generations
	lastPrivate atomic.Int64

	// Only the goroutine that has the journal's turn uses these.
	running  *save
	failures int
	retryAt  int64 // a number of rows
}

// A save is one attempt to store a checkpoint.
type save struct {
	of      *index
	base    checkpoint
	mark    Mark
	changes []tree.Change

	done   chan struct{}
	result head
	err    error
}

func (s *saver) distrust(c checkpoint) { s.distrusted.Store(c.Generation, true) }

// stored returns the stored head, and whether it can be used.
func (s *saver) stored(ctx context.Context, from Source) (h head, ok bool, err error) {
	if s.store == nil {
		return head{}, false, nil
	}
	h, err = readHead(ctx, from)
	if _, distrusted := s.distrusted.Load(h.Generation); err != nil || distrusted || h.Version != indexVersion {
		return h, false, err
	}
	ok, err = from.Holds(ctx, h.Mark)
	return h, ok, err
}

func (x *index) unsaved() int64 { return x.mark.Rows - x.base.Mark.Rows }

func (x *index) newSave() *save {
	mark := x.mark
	if x.saver.store != nil {
		mark.Stamp = x.store.Stamp()
	}
	return &save{of: x, base: x.base, mark: mark, changes: x.changes(), done: make(chan struct{})}
}

// dueSave returns a save if it is time for one. The caller runs it when it has
// given up its turn, and a later call takes the result with finishSave.
func (x *index) dueSave() *save {
	s := x.saver
	if s.running != nil || x.unsaved() < s.every || x.mark.Rows < s.retryAt {
		return nil
	}
	s.running = x.newSave()
	return s.running
}

func (x *index) finishSave() {
	s := x.saver
	if s.running == nil {
		return
	}
	select {
	case <-s.running.done:
	default:
		return
	}
	finished := s.running
	if s.running = nil; finished.of == x && finished.base.head == x.base.head {
		x.adopt(finished)
	}
}

// adopt takes the result of a save, and reports whether there was one.
func (x *index) adopt(v *save) bool {
	s := x.saver
	switch {
	case v.err == nil:
		s.failures, s.retryAt = 0, 0
		x.rebase(checkpoint{head: v.result})
	case errors.Is(v.err, tree.ErrDamaged):
		s.distrust(x.base)
		x.fail(errStale)
	default:
		// The ledger works without a stored index, so no caller is told.
		s.retryAt, s.failures = x.mark.Rows+s.every<<s.failures, min(s.failures+1, 8)
	}
	return v.err == nil
}

// spill empties the overlay into a checkpoint: a stored one if it can, and else
// one whose new pages stay in this process. The store must not be locked.
func (x *index) spill() {
	v := x.newSave()
	if x.saver.run(x.ctx, v); x.adopt(v) || x.err != nil {
		return
	}
	// The map is copied because a save that is running may be reading it.
	private := map[int64][]byte{}
	maps.Copy(private, x.base.private)
	w := &pageWriter{pageReader: pageReader{x.ctx, x.source, private, &x.saver.pages}}
	w.add = func(page []byte) (int64, error) {
		at := x.saver.lastPrivate.Add(-1)
		private[at] = page
		return at, nil
	}
	h, err := w.merge(v, false)
	if errors.Is(err, tree.ErrDamaged) {
		err = x.replaceBase()
	} else if err == nil {
		for _, ref := range w.dropped {
			delete(private, ref.At)
		}
		x.rebase(checkpoint{h, private})
	}
	x.fail(err)
}

// run carries out v. It touches no index, so other calls go on meanwhile.
func (s *saver) run(ctx context.Context, v *save) {
	defer close(v.done)
	if s.store == nil {
		v.err = errors.ErrUnsupported
		return
	}
	deadline, limited := ctx.Deadline()
	// If callers could cut it short, one that always does would never get an index.
	v.result, v.err = s.write(context.WithoutCancel(ctx), v, limited && time.Until(deadline) < 10*time.Second)
}

// write stores a checkpoint, or returns the one that another process has stored.
func (s *saver) write(ctx context.Context, v *save, hurried bool) (head, error) {
	out, err := s.store.WriteIndex(ctx)
	if err != nil {
		return head{}, err
	}
	defer out.Close(ctx)
	stored, ok, err := s.stored(ctx, out)
	switch {
	case err != nil || ok && stored.supersedes(v.base.head):
		return stored, err
	case stored.Version > indexVersion:
		return head{}, errors.New("a later release keeps the index")
	}

	// Writing the index whole frees the pages that were dropped. It takes a
	// while, so a caller in a hurry leaves it to another for as long as it can.
	room := 2*stored.Bytes + slack
	if hurried {
		room *= 2
	}
	whole := !ok || stored != v.base.head || out.Size() > room
	if whole {
		if err := out.Clear(); err != nil {
			return head{}, err
		}
	}
	w := &pageWriter{pageReader: pageReader{ctx, out, v.base.private, &s.pages}}
	w.add = func(page []byte) (int64, error) { return out.Add(ctx, page) }
	h, err := w.merge(v, whole)
	if err != nil {
		return head{}, err
	}
	data, err := h.encode()
	if err != nil {
		return head{}, err
	}
	return h, out.Commit(ctx, data, w.dropped)
}

// A pageWriter is a [tree.Writer].
type pageWriter struct {
	pageReader
	add     func(page []byte) (at int64, err error)
	dropped []Ref
	growth  int64
}

func (w *pageWriter) Write(p *tree.Page) (Ref, error) {
	data := p.Encode()
	at, err := w.add(data)
	if err != nil {
		return Ref{}, err
	}
	ref := Ref{At: at, Len: int64(len(data)), Sum: tree.Sum(data)}
	w.growth += ref.Len
	_, err = w.cache.add(ref, data)
	return ref, err
}

func (w *pageWriter) Drop(ref Ref) { w.dropped, w.growth = append(w.dropped, ref), w.growth-ref.Len }

func (w *pageWriter) merge(v *save, whole bool) (h head, err error) {
	h = head{Version: indexVersion, Generation: v.base.Generation, Mark: v.mark}
	if whole {
		h.Generation = rand.Uint64()
	}
	h.Root, err = tree.Merge(w, v.base.Root, v.changes, whole)
	h.Bytes = v.base.Bytes + w.growth
	return h, err
}
