package upkeep

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/journal/filestore"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// A Person is whom Erase removes the texts to.
type Person struct {
	DID syntax.DID
	// Convos are conversations that they are in. Erase finds for itself those in
	// which a message has been sent.
	Convos []string
}

// An Erasure is what Erase did, or would do.
type Erasure struct {
	Texts    int `json:"texts"`
	Rejected int `json:"rejected"` // of Texts, the drafts that could still have gone out
	Damaged  int `json:"damaged"`  // rows that were set aside; a dry run does not count them
	// Blobs holds the CIDs of the erased drafts' images, for the caller to drop.
	Blobs    []string        `json:"-"`
	Archives []ErasedArchive `json:"archives"`
	// UnknownConvos have drafts, but no row says who is in them.
	UnknownConvos []string `json:"unknownConvos"`
}

// An ErasedArchive is what Erase did in one of the ledger's archives.
type ErasedArchive struct {
	Path  string `json:"path"`
	Texts int    `json:"texts"`
	Error string `json:"error,omitempty"` // why it could not be reached
}

// Erase removes the texts addressed to a person from the ledger, and from those
// of its archives that are still where they were written.
func Erase(ctx context.Context, l Ledger, who Person, o Options) (Erasure, error) {
	convos := newConvos(who)
	var archives []archive
	err := l.Entries(ctx, func(e *journal.Entry) error {
		if a, ok := archiveIn(e); ok {
			archives = append(archives, a)
		}
		convos.note(e)
		return nil
	})
	if err != nil {
		return Erasure{}, err
	}
	// The only row that says who is in a conversation may be in an archive. One
	// that cannot be read is reported below.
	for _, a := range archives {
		_ = a.open(func(j *journal.Journal) error {
			return j.Entries(ctx, func(e *journal.Entry) error { convos.note(e); return nil })
		})
	}

	done, archives, err := eraseIn(ctx, l, convos, o)
	if err != nil {
		return Erasure{}, err
	}
	done.Archives = []ErasedArchive{}
	for _, a := range slices.Backward(archives) {
		if !a.confirmed() {
			continue
		}
		result := ErasedArchive{Path: a.path}
		err := a.open(func(j *journal.Journal) error {
			there, _, err := eraseIn(ctx, j, convos, o)
			result.Texts, done.Blobs = there.Texts, append(done.Blobs, there.Blobs...)
			return err
		})
		if err != nil {
			result = ErasedArchive{Path: a.path, Error: err.Error()}
		}
		done.Archives = append(done.Archives, result)
	}
	done.UnknownConvos = convos.unknown()
	return done, ctx.Err()
}

// open calls use with the archive as a ledger.
func (a archive) open(use func(*journal.Journal) error) error {
	if !a.confirmed() {
		return nil
	}
	path := a.path
	if _, err := os.Stat(a.pending()); err == nil {
		path = a.pending()
	} else if _, err := os.Stat(path); err != nil { // Opening it would make an empty one.
		return errors.Unwrap(err)
	}
	store, err := filestore.Open(path)
	if err != nil {
		return err
	}
	j := journal.New(store)
	return errors.Join(use(j), j.Close())
}

// eraseIn erases in one ledger, and returns the archives that it records.
func eraseIn(ctx context.Context, l Ledger, convos *convos, o Options) (done Erasure, archives []archive, _ error) {
	err := rewriting(ctx, l, o, func(p *pass) (err error) {
		x := newEraser(convos)
		if err := p.read(ctx, func(e *journal.Entry, _ []byte) error { return x.note(e) }); err != nil {
			return err
		}
		if !o.DryRun {
			err = x.apply(ctx, l, p)
		}
		archives = x.archives
		done = Erasure{Texts: x.count, Damaged: x.damaged, Blobs: slices.Sorted(maps.Keys(x.blobs))}
		for _, e := range x.rejections(l.Now()) {
			done.Rejected += len(e.Items)
		}
		return err
	})
	return done, archives, err
}

func (x *eraser) apply(ctx context.Context, l Ledger, p *pass) (err error) {
	if err := tidy(x.archives); err != nil {
		return err
	}
	if x.count == 0 {
		if err = p.Lock(ctx); err == nil {
			x.damaged, err = p.DropDamaged(x.concerns)
		}
		return err
	}
	if err := p.add(ctx, journal.Entry{Type: journal.TypeLost, At: l.Now(), Reason: "erase removed " + plain.Count(x.count, "text")}); err != nil {
		return err
	}
	x.findQuotations()
	err = p.copyRows(ctx, x.note, func(e *journal.Entry, row []byte) error {
		if x.scrub(e) {
			return p.add(ctx, *e)
		}
		return p.Write(ctx, row)
	}, func() error { return nil })
	if err != nil {
		return err
	}
	if err := p.add(ctx, x.rejections(l.Now())...); err != nil {
		return err
	}
	// This comes first because it goes by the texts, which only the old rows have.
	if x.damaged, err = p.DropDamaged(x.concerns); err != nil {
		return err
	}
	return p.Commit(ctx)
}
