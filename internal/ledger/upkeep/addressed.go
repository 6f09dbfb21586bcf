package upkeep

import (
	"maps"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
)

// convos tells which conversations a person is in. A draft names only the
// conversation, and its members are first recorded in a claim.
type convos struct {
	did    syntax.DID
	theirs map[string]bool // false if it is known to be someone else's
	drafts map[string]bool // whether a draft that has its text names it
}

func newConvos(who Person) *convos {
	c := &convos{who.DID, map[string]bool{}, map[string]bool{}}
	for _, id := range who.Convos {
		c.theirs[id] = true
	}
	return c
}

// note reports whether e shows that earlier drafts were for the person after all.
func (c *convos) note(e *ledger.Entry) (missed bool) {
	for _, d := range e.Drafts {
		if d.Convo != "" && !d.Erased {
			c.drafts[d.Convo] = true
		}
	}
	for _, w := range e.Writes {
		if w.Convo != "" && len(w.To) > 0 && !c.theirs[w.Convo] {
			c.theirs[w.Convo] = slices.Contains(w.To, c.did)
			missed = missed || c.theirs[w.Convo]
		}
	}
	return missed
}

func (c *convos) unknown() []string {
	ids := []string{}
	for _, id := range slices.Sorted(maps.Keys(c.drafts)) {
		if _, known := c.theirs[id]; !known {
			ids = append(ids, id)
		}
	}
	return ids
}

// findings are what is to be erased, wherever in a ledger and its archives it turns up.
type findings struct {
	*convos
	texts map[string]bool
	cids  map[string]bool // of the records that held them
	blobs map[string]bool
}

// An eraser finds, from every entry of one ledger in order, the texts addressed to a person.
type eraser struct {
	*findings
	items   map[string][]int         // to erase, by batch
	open    map[string]*ledger.Batch // the batches that may still change
	outside map[int64]bool           // the outside entries to erase, by number
	count   int

	quotations *strings.Replacer
	damaged    int
}

func newEraser(f *findings) *eraser {
	return &eraser{findings: f, items: map[string][]int{}, outside: map[int64]bool{}, open: map[string]*ledger.Batch{}}
}

func (x *eraser) note(e *ledger.Entry) error {
	if x.convos.note(e) {
		return errOvertaken
	}
	if e.Type == ledger.TypeOutside {
		if w := e.Writes[0].Read(e.Account); !e.Writes[0].Erased && x.addressed(w, e.Account) {
			x.outside[e.Seq()], x.cids[e.Writes[0].CID] = true, true
			x.markText(w)
		}
		return nil
	}
	for n, d := range e.Drafts {
		i := e.ItemOf(n)
		// The later posts of a thread go on with what its first says.
		w := d.Read(e.Account)
		if !d.Erased && (x.addressed(w, e.Account) || d.Follows != nil && x.erases(e.Batch, *d.Follows)) {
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
		if w := sent.Read(e.Account); !x.erases(e.Batch, sent.Item) && x.addressed(w, e.Account) {
			x.mark(e.Batch, sent.Item, w)
			if x.quotations != nil { // Its seal has been passed.
				return errOvertaken
			}
		}
		if x.erases(e.Batch, sent.Item) && sent.CID != "" {
			x.cids[sent.CID] = true
		}
	}
	if b := fold(x.open[e.Batch], e); b != nil {
		x.open[e.Batch] = b
	} else {
		delete(x.open, e.Batch)
	}
	return nil
}

// addressed reports whether account's w is a text for the person.
func (x *eraser) addressed(w batchctx.Write, account syntax.DID) bool {
	by := func(ref batchctx.Ref, did syntax.DID) bool { return ref.URI.Authority().String() == did.String() }
	if w.Kind == batchctx.KindMessage && x.theirs[w.Convo] {
		return true
	}
	return by(w.Parent, x.did) || by(w.Quote, x.did) || by(w.Root, x.did) && by(w.Parent, account) ||
		slices.ContainsFunc(w.Facets, func(f batchctx.Facet) bool { return f.Mention == x.did.String() })
}

func (x *eraser) erases(batch string, item int) bool { return slices.Contains(x.items[batch], item) }

func (x *eraser) mark(batch string, item int, w batchctx.Write) {
	x.items[batch] = append(x.items[batch], item)
	x.markText(w)
}

func (x *eraser) markText(w batchctx.Write) {
	x.texts[w.Text] = true
	x.count++
	for _, image := range w.Images {
		x.texts[image.Alt] = true
	}
}

// rejections returns the entries that stop the erased drafts which could still go out.
func (x *eraser) rejections(tx *ledger.Tx) (entries []ledger.Entry, _ error) {
	for _, id := range slices.Sorted(maps.Keys(x.items)) {
		if x.open[id] == nil {
			continue
		}
		b, err := tx.Batch(id)
		if err != nil {
			return nil, err
		}
		sendable := b.Sendable(tx.Now)
		items := slices.DeleteFunc(b.All(), func(i int) bool {
			state := b.State(i, tx.Now)
			ended := state == ledger.Sent || state == ledger.Refused && !slices.Contains(sendable, i) || state == ledger.Expired && !b.NeedsApproval(i)
			return ended || b.Standing(i, tx.Now) == ledger.Rejected || !x.erases(id, i)
		})
		if len(items) > 0 {
			entries = append(entries, ledger.Entry{Type: ledger.TypeReject, Batch: id, Items: items, By: "erase", Reason: "its text was erased"})
		}
	}
	return entries, nil
}

// concerns reports whether the remains of a damaged entry may hold a text for the
// person. They cannot be parsed, so any trace of them counts.
func (x *eraser) concerns(remains string) bool {
	for id, theirs := range x.theirs {
		if theirs && strings.Contains(remains, id) {
			return true
		}
	}
	for id := range x.items {
		if strings.Contains(remains, id) {
			return true
		}
	}
	return strings.Contains(remains, x.did.String()) || x.quotations.Replace(remains) != remains
}
