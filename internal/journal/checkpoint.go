package journal

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/internal/journal/tree"
)

// A head describes the tables as they stood at a mark.
type head struct {
	Version int
	// Generation is shared by the heads that were made one from another, and
	// so may share a damaged page. It is drawn when an index is written whole.
	Generation uint64
	Mark       Mark
	Root       Ref
	Bytes      int64 // in its pages
}

// A checkpoint is a head and the pages that it reaches.
type checkpoint struct {
	head
	// private holds the pages that could not be stored. Their places are
	// negative.
	private map[int64][]byte
}

func (h head) encode() ([]byte, error) {
	data, err := json.Marshal(h)
	return append(binary.BigEndian.AppendUint32(nil, tree.Sum(data)), data...), err
}

// readHead returns the stored head, or the zero head if there is no sound one.
func readHead(ctx context.Context, from Source) (h head, _ error) {
	// A file's head is overwritten in place, and a read may meet the write.
	for range 2 {
		data, err := from.Head(ctx)
		if err != nil || len(data) < 4 {
			return head{}, err
		}
		if binary.BigEndian.Uint32(data) == tree.Sum(data[4:]) && json.Unmarshal(data[4:], &h) == nil {
			return h, nil
		}
	}
	return head{}, nil
}

// pageCache is safe for concurrent use. A page never changes, so it stays right
// whatever happens to the index.
type pageCache struct {
	mu    sync.Mutex
	pages cache[Ref, *tree.Page]
}

func (c *pageCache) get(ref Ref) (*tree.Page, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pages.get(ref)
}

// add decodes and keeps a page.
func (c *pageCache) add(ref Ref, data []byte) (*tree.Page, error) {
	p, err := tree.Decode(ref, data)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.pages.add(ref, p, 2*ref.Len) // Decoding about doubles it.
	}
	return p, err
}

// A pageReader is a [tree.Reader] of one checkpoint.
type pageReader struct {
	ctx     context.Context
	source  Source
	private map[int64][]byte
	cache   *pageCache
}

func (r *pageReader) Read(ref Ref) (*tree.Page, error) {
	if p, ok := r.cache.get(ref); ok {
		return p, nil
	}
	if ref.At < 0 {
		return r.cache.add(ref, r.private[ref.At])
	}
	data, err := r.source.Page(r.ctx, ref)
	if err != nil {
		return nil, err
	}
	return r.cache.add(ref, data)
}

// stored searches the checkpoint, and replaces it if it cannot be read.
func (x *index) stored(search func(tree.Reader, Ref, string) ([]tree.Item, error), k string) []tree.Item {
	for x.err == nil && x.base.Root != (Ref{}) {
		items, err := search(&pageReader{x.ctx, x.source, x.base.private, &x.saver.pages}, x.base.Root, k)
		if !errors.Is(err, tree.ErrDamaged) {
			x.fail(err)
			return items
		}
		x.fail(x.replaceBase())
	}
	return nil
}

// load starts a new index at the stored checkpoint, if that can be trusted.
func (x *index) load() error {
	stored, ok, err := x.saver.stored(x.ctx, x.source)
	if ok {
		x.base, x.mark = checkpoint{head: stored}, stored.Mark
	}
	return err
}

// replaceBase deals with a page that is gone. Mostly another process has stored
// a later checkpoint. Otherwise the index is damaged, and is built again as far
// as it went, without the lock.
func (x *index) replaceBase() error {
	stored, ok, err := x.saver.stored(x.ctx, x.source)
	if err != nil {
		return err
	}
	if ok && stored.supersedes(x.base.head) {
		x.rebase(checkpoint{head: stored})
		return nil
	}
	x.saver.distrust(x.base)
	x.unlock()

	again := newIndex(x.ctx, x.store, x.saver)
	err = x.store.Scan(x.ctx, x.base.Mark.Rows, func(row Row) error {
		if again.unsaved() >= spillAfter {
			again.spill()
		}
		return errors.Join(x.ctx.Err(), again.read(row))
	})
	if err != nil {
		return err
	}
	if again.mark.Last != x.base.Mark.Last {
		return errStale
	}
	for again.unsaved() > 0 && again.err == nil {
		again.spill()
	}
	if again.err == nil {
		x.rebase(again.base)
	}
	return again.err
}

// supersedes reports whether h is another head that covers all the rows of old.
func (h head) supersedes(old head) bool { return h != old && h.Mark.Rows >= old.Mark.Rows }
