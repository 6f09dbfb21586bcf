package upkeep

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// maxTries bounds how often an erasure starts again because of errOvertaken.
const maxTries = 5

var errOvertaken = errors.New("agents kept writing to that person; nothing was changed, so try again")

// A Person is whom Erase removes the texts to.
type Person struct {
	DID syntax.DID
	// Convos are conversations that they are in. Erase finds for itself those in
	// which a message has been sent.
	Convos []string
}

// An Erasure is what Erase did, or would do.
type Erasure struct {
	Texts    int             `json:"texts"`
	Rejected int             `json:"rejected"` // of Texts, the drafts that could still have gone out
	Damaged  int             `json:"damaged"`  // the remains of damaged entries
	Archives []ErasedArchive `json:"archives"`
	// UnknownConvos have drafts, but no entry says who is in them.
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
func Erase(ctx context.Context, l *ledger.Store, who Person, o Options) (Erasure, error) {
	convos := newConvos(who)
	var archives []string
	note := func(e *ledger.Entry) error {
		if e.Type == ledger.TypeArchive {
			archives = append(archives, e.Target)
		}
		convos.note(e)
		return nil
	}
	if err := l.Entries(ctx, note); err != nil {
		return Erasure{}, err
	}
	// The only entry that says who is in a conversation may be in an archive. One
	// that cannot be read is reported below.
	for _, path := range archives {
		_ = withArchive(ctx, path, func(archive *ledger.Store) error { return archive.Entries(ctx, note) })
	}

	// The ledger goes last, so that its sweep drops the archived drafts' images too.
	found := &findings{convos: convos, texts: map[string]bool{}, cids: map[string]bool{}, blobs: map[string]bool{}}
	erased := []ErasedArchive{}
	for _, path := range slices.Backward(archives) {
		result := ErasedArchive{Path: path}
		err := withArchive(ctx, path, func(archive *ledger.Store) error {
			there, err := eraseIn(ctx, archive, found, o)
			result.Texts = there.Texts
			return err
		})
		if err != nil {
			result = ErasedArchive{Path: path, Error: err.Error()}
		}
		erased = append(erased, result)
	}
	done, err := eraseIn(ctx, l, found, o)
	done.Archives, done.UnknownConvos = erased, convos.unknown()
	return done, err
}

// eraseIn erases in one ledger, and starts again if agents overtake it.
func eraseIn(ctx context.Context, l *ledger.Store, found *findings, o Options) (done Erasure, err error) {
	for range maxTries {
		if done, err = eraseOnce(ctx, l, newEraser(found), o); !errors.Is(err, errOvertaken) {
			break
		}
	}
	if err != nil || o.DryRun {
		return done, err
	}
	// These run even with nothing to erase, to finish a run that was killed.
	if err := l.DropBlobs(ctx, slices.Sorted(maps.Keys(found.blobs))...); err != nil {
		return done, err
	}
	return done, l.Purge(ctx)
}

// eraseOnce reads the ledger twice: to find the texts, and then to find every entry
// that holds or quotes one. It changes those in one transaction.
func eraseOnce(ctx context.Context, l *ledger.Store, x *eraser, o Options) (done Erasure, _ error) {
	first := l.Reader()
	var lastNoted int64
	note := func(e *ledger.Entry) error {
		if e.Seq() <= lastNoted {
			return nil
		}
		lastNoted = e.Seq()
		return x.note(e)
	}
	if err := first.Visit(ctx, o.counting(note)); err != nil {
		return done, err
	}
	x.findQuotations()

	var changed []*ledger.Entry
	scrub := o.counting(func(e *ledger.Entry) error {
		if err := note(e); err != nil {
			return err
		}
		if x.scrub(e) {
			changed = append(changed, e)
		}
		return nil
	})
	second := first.Rewind()
	if err := second.Visit(ctx, scrub); err != nil {
		return done, err
	}
	count := func(tx *ledger.Tx) (rejections []ledger.Entry, err error) {
		rejections, err = x.rejections(tx)
		done = Erasure{Texts: x.count, Damaged: x.damaged}
		for _, e := range rejections {
			done.Rejected += len(e.Items)
		}
		return rejections, err
	}
	if o.DryRun || len(changed) == 0 {
		err := l.View(ctx, func(tx *ledger.Tx) error {
			_, err := count(tx)
			return err
		})
		return done, err
	}
	err := second.Rewrite(ctx, scrub, func(w ledger.Rewriter) error {
		for _, e := range changed {
			if err := w.Replace(e); err != nil {
				return err
			}
		}
		w.DropAllNodes()
		rejections, err := count(w.Tx)
		for _, e := range rejections {
			w.Append(e)
		}
		w.Append(ledger.Entry{Type: ledger.TypeErasure, Reason: "erase removed " + plain.Count(x.count, "text")})
		return err
	})
	return done, err
}
