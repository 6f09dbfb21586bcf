package upkeep

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
)

const (
	// erased stands where a reason, a message or a label was.
	erased = "(erased)"
	// minQuotation is the length, in bytes, below which a text may turn up in a row
	// about something else by chance.
	minQuotation = 16
	// maxTag is the length, in bytes, above which a label may be a sentence in a
	// script without spaces.
	maxTag = 40
)

// findQuotations prepares to find the texts noted so far, and their records' CIDs, in
// entries of any kind.
func (x *eraser) findQuotations() {
	var pairs []string
	// The longest goes first, or the end of it could outlast a text that it starts with.
	for _, text := range slices.SortedFunc(maps.Keys(x.texts), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		if len(text) >= minQuotation {
			quoted := strconv.Quote(text)
			pairs = append(pairs, text, erased, quoted[1:len(quoted)-1], erased)
		}
	}
	for cid := range x.cids {
		pairs = append(pairs, cid, erased)
	}
	x.quotations = strings.NewReplacer(pairs...)
}

// A scrubbing is the removal of the texts from one entry.
type scrubbing struct {
	*eraser
	items   []int // of the entry's batch, those that are erased
	changed bool
}

// scrub removes the texts from e, and reports whether it held any. What a guard, a
// server or a person said of an erased item goes whole, since it may quote a part.
// Anywhere else only a whole text can be recognised.
func (x *eraser) scrub(e *ledger.Entry) bool {
	s := &scrubbing{eraser: x, items: x.items[e.Batch]}
	if e.Type == ledger.TypeLost && e.Text != "" && e.Text != erased && (s.about() || x.concerns(e.Text)) {
		e.Text, s.changed = erased, true
		x.damaged++
	}
	for n := range e.Drafts {
		d, i := &e.Drafts[n], e.ItemOf(n)
		var text string
		if s.about(i) {
			w := d.Read(e.Account)
			text, d.Named = w.Text, append(d.Named, namedBy(w)...)
			d.Op, d.Key, d.Swap, e.Auto, s.changed = d.Erase(), "", nil, "", true
		}
		s.references(&d.Op, s.about(i) || x.open[e.Batch] == nil)
		s.labels(d.Labels, s.about(i), text)
		s.words(&d.AllowBot, false)
		s.words(&d.Ask, s.about(i))
	}
	for i := range e.Writes {
		w := &e.Writes[i]
		if s.about(w.Item) || x.outside[e.Seq()] {
			w.Named = append(w.Named, namedBy(w.Read(e.Account))...)
			w.Op, w.Key, s.changed = w.Erase(), "", true
			s.hash(&w.CID, true)
		}
		s.references(&w.Op, s.about(w.Item) || x.open[e.Batch] == nil)
	}
	for n := range min(len(e.Results), len(e.Items)) {
		s.hash(&e.Results[n].CID, s.about(e.Items[n]))
	}
	for uri, cid := range e.Records {
		s.hash(&cid, false)
		e.Records[uri] = cid
		if cid == ledger.ErasedCID || slices.ContainsFunc(e.Given[uri], func(given string) bool { return x.cids[given] }) {
			delete(e.Given, uri)
			s.changed = true
		}
	}
	for i := range e.Checks {
		s.check(&e.Checks[i])
	}
	s.words(&e.Reason, s.about(e.Items...) || x.covers(e.Account) && x.isTheirs(e.Target))
	s.words(&e.Text, s.about())
	s.labels(e.Labels, s.about(), "")
	return s.changed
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

// isTheirs reports whether the target of a skip or a leave is the person's post, or a conversation of theirs.
func (x *eraser) isTheirs(target string) bool {
	return x.theirs[target] || strings.HasPrefix(target, "at://"+x.did.String()+"/")
}

// about reports whether any of items is erased. None means the whole batch.
func (s *scrubbing) about(items ...int) bool {
	return len(s.items) > 0 && (len(items) == 0 || slices.ContainsFunc(items, func(i int) bool { return slices.Contains(s.items, i) }))
}

// hash erases a record's CID, from which a guess at its text could be confirmed.
func (s *scrubbing) hash(cid *string, ofErased bool) {
	if *cid != "" && (ofErased || s.cids[*cid]) {
		*cid, s.changed = ledger.ErasedCID, true
	}
}

// references erases the CIDs by which op names erased records, if op will not be sent.
func (s *scrubbing) references(op *operation.Op, finished bool) {
	if !finished {
		return
	}
	only := s.cids
	if op.Erased {
		only = nil
	}
	left := ledger.WithoutCIDs(op.Record, only)
	s.changed, op.Record = s.changed || !bytes.Equal(left, op.Record), left
}

// words erases *said if whole is set, and otherwise the texts that it quotes.
func (s *scrubbing) words(said *string, whole bool) {
	left := erased
	if !whole || *said == "" {
		left = s.quotations.Replace(*said)
	}
	s.changed, *said = s.changed || left != *said, left
}

func (s *scrubbing) check(r *batchctx.Result) {
	s.words(&r.Note, s.about())
	for i := range r.Violations {
		s.finding(&r.Violations[i])
	}
	for i := range r.Rulings {
		s.finding(&r.Rulings[i].Violation)
	}
	for i := range r.Undecided {
		s.words(&r.Undecided[i].Reason, s.about(r.Undecided[i].Item))
	}
}

func (s *scrubbing) finding(v *batchctx.Violation) {
	message := v.Message
	s.words(&v.Message, s.about(v.Items...))
	if v.Message != message {
		v.Owner, v.Marks = nil, nil
	}
}

// labels keeps an erased item's labels that are short tags, such as a model's name,
// since reports are grouped by those.
func (s *scrubbing) labels(labels map[string]string, ofErased bool, text string) {
	for key, value := range labels {
		prose := len(value) > maxTag || strings.ContainsFunc(value, unicode.IsSpace) || text != "" && strings.Contains(value, text)
		s.words(&value, ofErased && prose)
		labels[key] = value
	}
}
