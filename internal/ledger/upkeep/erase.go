package upkeep

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// maxTries bounds how often an erasure starts again because of errOvertaken.
const maxTries = 5

var errOvertaken = errors.New("agents kept writing to that person; nothing was changed, so try again")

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
// of its archives that are still where they were written. convos are conversations
// that they are in, beyond those in which a message has been sent.
func Erase(ctx context.Context, l *ledger.Store, did syntax.DID, convos []string, o Options) (Erasure, error) {
	found := &findings{
		did: did, covers: o.covers, theirs: map[string]bool{}, drafted: map[string]bool{},
		posts: map[syntax.ATURI]bool{}, parents: map[syntax.ATURI]syntax.ATURI{},
		texts: map[string]bool{}, cids: map[string]bool{}, blobs: map[string]bool{},
	}
	for _, id := range convos {
		found.theirs[id] = true
	}
	var archives []string
	note := func(e *ledger.Entry) error { //nolint:unparam // A visitor may fail.
		if e.Type == ledger.TypeArchive {
			archives = append(archives, e.Target)
		}
		found.noteConvos(e)
		found.notePosts(e)
		return nil
	}
	if err := l.Entries(ctx, note); err != nil {
		return Erasure{}, err
	}
	// The only entry that says who is in a conversation, or how a thread began, may be
	// in an archive. One that cannot be read is reported below.
	for _, path := range archives {
		_ = withArchive(ctx, path, func(archive *ledger.Store) error { return archive.Entries(ctx, note) })
	}

	// The ledger goes last, so that its sweep drops the archived drafts' images too.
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
	done.Archives, done.UnknownConvos = erased, found.unknownConvos()
	return done, err
}

// eraseIn erases in one ledger, and starts again if agents overtake it.
func eraseIn(ctx context.Context, l *ledger.Store, found *findings, o Options) (done Erasure, err error) {
	for range maxTries {
		x := &eraser{findings: found, items: map[string][]int{}, outside: map[int64]bool{}, open: map[string]*ledger.Batch{}}
		if done, err = eraseOnce(ctx, l, x, o); !errors.Is(err, errOvertaken) {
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
	r := l.Reader()
	if err := r.Visit(ctx, o.counting(x.note)); err != nil {
		return done, err
	}
	x.findQuotations()

	var changed []*ledger.Entry
	scrub := o.counting(func(e *ledger.Entry) error {
		err := x.note(e)
		if x.scrub(e) {
			changed = append(changed, e)
		}
		return err
	})
	r.Rewind()
	if err := r.Visit(ctx, scrub); err != nil {
		return done, err
	}
	if o.DryRun || len(changed) == 0 {
		return ledger.Query(ctx, l, func(tx *ledger.Tx) (Erasure, error) { return x.reject(tx, func(ledger.Entry) {}) })
	}
	err := r.Rewrite(ctx, scrub, func(w ledger.Rewriter) (err error) {
		if err := w.Replace(changed); err != nil {
			return err
		}
		done, err = x.reject(w.Tx, w.Append)
		w.Append(ledger.Entry{Type: ledger.TypeErasure, Reason: "erase removed " + plain.Count(x.count, "text")})
		return err
	})
	return done, err
}

// findings are what is to be erased, wherever in a ledger and its archives it turns up.
type findings struct {
	did    syntax.DID
	covers func(account syntax.DID) bool // whether what it wrote to did is to go
	// A draft names only its conversation, whose members are first recorded in a claim.
	theirs  map[string]bool // by conversation; false if it is known to be someone else's
	drafted map[string]bool // the conversations that a draft with a text names

	posts   map[syntax.ATURI]bool         // that are addressed to did, erased or not
	parents map[syntax.ATURI]syntax.ATURI // of the posts in which an account answers itself

	texts map[string]bool
	cids  map[string]bool // of the records that held them
	blobs map[string]bool
}

// noteConvos reports whether e shows that earlier drafts were for the person after all.
func (f *findings) noteConvos(e *ledger.Entry) (missed bool) {
	for _, d := range e.Drafts {
		if d.Convo != "" && !d.Erased && f.covers(e.Account) {
			f.drafted[d.Convo] = true
		}
	}
	for _, w := range e.Writes {
		if w.Convo != "" && len(w.To) > 0 && !f.theirs[w.Convo] {
			f.theirs[w.Convo] = slices.Contains(w.To, f.did)
			missed = missed || f.theirs[w.Convo]
		}
	}
	return missed
}

// notePosts notes which of e's posts are for the person, and which go on from another.
func (f *findings) notePosts(e *ledger.Entry) {
	note := func(uri syntax.ATURI, w batchctx.Write, named []syntax.DID) {
		if uri == "" {
			return
		}
		if isBy(w.Parent, e.Account) {
			f.parents[uri] = w.Parent.URI
		}
		if f.addressed(w, e.Account) || f.covers(e.Account) && slices.Contains(named, f.did) {
			f.posts[uri] = true
		}
	}
	for _, d := range e.Drafts {
		note(d.URI(e.Account), d.Read(e.Account), d.Named)
	}
	for _, w := range e.Writes {
		if w.Action == operation.Create { // An edit keeps a draft's address, and may drop its mention.
			delete(f.posts, w.URI(e.Account))
		}
		note(w.URI(e.Account), w.Read(e.Account), w.Named)
	}
	for uri, parent := range e.Replies { // Their archive may be out of reach.
		note(syntax.ATURI(uri), batchctx.Write{Parent: batchctx.Ref{URI: syntax.ATURI(parent)}}, nil)
	}
}

// addressed reports whether account's w is itself a text for the person.
func (f *findings) addressed(w batchctx.Write, account syntax.DID) bool {
	if !f.covers(account) {
		return false
	}
	if w.Kind == batchctx.KindMessage && f.theirs[w.Convo] {
		return true
	}
	return isBy(w.Parent, f.did) || isBy(w.Root, f.did) && isBy(w.Parent, account) || slices.Contains(namedBy(w), f.did)
}

// namedBy returns whom w quotes or mentions.
func namedBy(w batchctx.Write) (people []syntax.DID) {
	if w.Quote.URI != "" {
		people = append(people, syntax.DID(w.Quote.URI.Authority()))
	}
	for _, facet := range w.Facets {
		if facet.Mention != "" {
			people = append(people, syntax.DID(facet.Mention))
		}
	}
	// A record may have anything there, and an entry that names no DID could not be read.
	return slices.DeleteFunc(people, func(did syntax.DID) bool { _, err := syntax.ParseDID(did.String()); return err != nil })
}

// isForThem reports whether account's w is addressed to the person, or goes on from a post of
// its own that is, with nobody else's post between.
func (f *findings) isForThem(w batchctx.Write, account syntax.DID) bool {
	uri := w.Parent.URI
	// Puts can make posts answer each other in a ring.
	for left := len(f.parents); left > 0 && uri != "" && !f.posts[uri]; left-- {
		uri = f.parents[uri]
	}
	return f.posts[uri] && isBy(w.Parent, account) || f.addressed(w, account)
}

func isBy(ref batchctx.Ref, did syntax.DID) bool { return ref.URI.Authority().String() == did.String() }

func (f *findings) unknownConvos() []string {
	ids := []string{}
	for _, id := range slices.Sorted(maps.Keys(f.drafted)) {
		if _, known := f.theirs[id]; !known {
			ids = append(ids, id)
		}
	}
	return ids
}

// An eraser finds, from every entry of one ledger in order, the texts addressed to a person.
type eraser struct {
	*findings
	items     map[string][]int         // to erase, by batch
	open      map[string]*ledger.Batch // the batches that may still change
	outside   map[int64]bool           // the outside entries to erase, by number
	count     int
	lastNoted int64

	quotations *strings.Replacer
	damaged    int
}

func (x *eraser) note(e *ledger.Entry) error {
	if e.Seq() <= x.lastNoted {
		return nil
	}
	x.lastNoted = e.Seq()
	if x.noteConvos(e) {
		return errOvertaken
	}
	x.notePosts(e)
	if e.Type == ledger.TypeOutside {
		if w := e.Writes[0].Read(e.Account); !e.Writes[0].Erased && x.isForThem(w, e.Account) {
			x.outside[e.Seq()], x.cids[e.Writes[0].CID] = true, true
			x.markText(w)
		}
		return nil
	}
	for n, d := range e.Drafts {
		i := e.ItemOf(n)
		// The later posts of a thread go on with what its first says. A gate has no text.
		w := d.Read(e.Account)
		goesOn := d.Follows != nil && x.erases(e.Batch, *d.Follows) && d.RestrictedPost(e.Account) == ""
		if !d.Erased && (goesOn || x.isForThem(w, e.Account)) {
			x.mark(e.Batch, i, w)
			if cid, _ := d.CID(); cid != "" { // The agent may have been given it.
				x.cids[cid] = true
			}
		}
		// A run that was killed may have erased the draft and left its images.
		if d.Erased || x.erases(e.Batch, i) {
			for _, id := range d.Blobs {
				x.blobs[id] = true
			}
		}
	}
	// A request may add a mention that its draft lacked, and a seal may be lost.
	for _, sent := range e.Writes {
		if sent.Erased {
			continue
		}
		if w := sent.Read(e.Account); !x.erases(e.Batch, sent.Item) && x.isForThem(w, e.Account) {
			x.mark(e.Batch, sent.Item, w)
			if x.quotations != nil { // Its seal has been passed.
				return errOvertaken
			}
		}
		if x.erases(e.Batch, sent.Item) && sent.CID != "" {
			x.cids[sent.CID] = true
		}
	}
	x.fold(e)
	return nil
}

// fold applies e to its batch. It lets go of that once no item can change state, so
// that a long history is not held in memory.
func (x *eraser) fold(e *ledger.Entry) {
	if b := x.open[e.Batch]; b != nil {
		b.Apply(e)
		if len(b.In(time.Time{}, ledger.Sent, ledger.Rejected)) == len(b.Items) {
			delete(x.open, e.Batch)
		}
	} else if e.Type == ledger.TypeSeal {
		x.open[e.Batch] = ledger.NewBatch(e)
	}
}

func (x *eraser) erases(batch string, item int) bool { return slices.Contains(x.items[batch], item) }

func (x *eraser) mark(batch string, item int, w batchctx.Write) {
	x.items[batch] = append(x.items[batch], item)
	x.markText(w)
}

func (x *eraser) markText(w batchctx.Write) {
	x.count++
	w.Card.URI = "" // Others are given the same links.
	for _, text := range ledger.Texts(w) {
		x.texts[text] = true
	}
}

// reject gives record the entries that stop the erased drafts which could still go out, and
// returns the counts of the whole erasure.
func (x *eraser) reject(tx *ledger.Tx, record func(ledger.Entry)) (Erasure, error) {
	done := Erasure{Texts: x.count, Damaged: x.damaged}
	for _, id := range slices.Sorted(maps.Keys(x.items)) {
		if x.open[id] == nil {
			continue
		}
		b, err := tx.Batch(id)
		if err != nil {
			return done, err
		}
		sendable := b.Sendable(tx.Now)
		items := slices.DeleteFunc(b.All(), func(i int) bool {
			state := b.State(i, tx.Now)
			ended := state == ledger.Sent || state == ledger.Refused && !slices.Contains(sendable, i) || state == ledger.Expired && !b.NeedsApproval(i)
			return ended || b.Standing(i, tx.Now) == ledger.Rejected || !x.erases(id, i)
		})
		if len(items) > 0 {
			record(ledger.Entry{Type: ledger.TypeReject, Batch: id, Items: items, By: "erase", Reason: "its text was erased"})
			done.Rejected += len(items)
		}
	}
	return done, nil
}
