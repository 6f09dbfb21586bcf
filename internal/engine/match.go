package engine

import (
	"fmt"
	"slices"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A match is one operation of a request, paired with its item of the batch.
type match struct {
	op     operation.Op
	key    string
	plain  string // key, without the facets of cashtags
	item   int
	state  journal.State
	result operation.Result // what is stored if Sent, and what may be if Unknown
	claim  *journal.Claim   // if Unknown, unless a repair set the claim aside

	// These are doubts to clear up before the operation is sent.
	equal   *journal.Claim // has an equal write, and may or may not be this call's
	deletes *journal.Claim // is unknown, and would have created what op deletes
	twin    string         // the URI of an identical reply or like, if it has yet to be checked
}

type matches []match

func (ms matches) any(state journal.State) bool {
	return slices.ContainsFunc(ms, func(m match) bool { return m.state == state })
}

func (ms matches) all(state journal.State) bool {
	return !slices.ContainsFunc(ms, func(m match) bool { return m.state != state })
}

// match pairs each operation with an item of the batch, and finds what earlier
// sends have made of it. If one operation has no item, nothing is recorded.
func (w *write) match(b *lockedBatch) error {
	m := newMatcher(b)
	matched := make(matches, len(w.Request.Ops))
	for n, op := range w.Request.Ops {
		candidates := m.all
		if w.Part.items != nil {
			candidates = w.Part.items[n : n+1]
		}
		s := match{op: op, key: w.keys[n], item: -1}
		if len(m.moves) > 0 {
			s.op = op.Relinked(m.moves)
			s.key = s.op.Key(b.Account)
		}
		s.plain = plainKey(s.op, s.key, b.Account)
		if err := m.pair(&s, candidates); err != nil {
			return err
		}
		m.notePlace(op, s)
		matched[n] = s
	}
	w.matches = matched
	for _, e := range m.entries {
		b.record(e)
	}
	return nil
}

// A matcher pairs the operations of one request, in order. The posts of a
// thread name each other, so where one turns out to be changes the next.
type matcher struct {
	tx    *journal.Tx
	batch *lockedBatch
	write *write
	all   []int
	keys  []string // of each item, given where its parent is
	plain []string // likewise, without the facets of its cashtags
	taken []bool

	moves   operation.Moves  // of the request's own posts
	held    map[claimed]bool // the writes that items of this batch already stand for
	entries []journal.Entry  // to record if every operation has an item
}

// claimed is one write of a claim.
type claimed struct {
	claim    string
	position int
}

func newMatcher(b *lockedBatch) *matcher {
	m := &matcher{
		tx: b.tx, batch: b, write: b.write, all: b.All(), keys: make([]string, len(b.Items)), taken: make([]bool, len(b.Items)),
		plain: make([]string, len(b.Items)), moves: operation.Moves{}, held: map[claimed]bool{},
	}
	for i := range b.Items {
		m.keys[i] = b.Items[i].Key
	}
	for i := range b.Items {
		if it := &b.Items[i]; it.MayBeStored() {
			m.held[claimed{it.Claim, it.Position}] = true
			m.rekeyFollowers(i, b.Operation(i).URI(b.Account))
		}
	}
	return m
}

// rank orders the items that an operation matches equally well, lowest first. A
// repeat after an unclear answer must not spend a second, identical item, and a
// call that is no repeat must not share an item with another.
func (m *matcher) rank(op operation.Op, item int) int {
	it, state := &m.batch.Items[item], m.batch.State(item, m.tx.Now)
	if c := m.tx.Claim(it.Claim); c != nil && it.MayBeStored() && (state == journal.Unknown || c.Unreported(it.Position)) &&
		!m.write.attendedByOthers(c.ID) && !m.write.choseOtherKey(op, m.batch.Operation(item).RKey) {
		return -1
	}
	return slices.Index([]journal.State{
		journal.Failed, journal.Ready, journal.Unknown, journal.Sent,
		journal.AwaitingApproval, journal.Expired, journal.Rejected, journal.Refused,
	}, state)
}

// pair finds the item for s among candidates, and fills in where it stands.
func (m *matcher) pair(s *match, candidates []int) error {
	b, now := m.batch, m.tx.Now
	for _, i := range candidates {
		if !m.taken[i] && m.fits(*s, i) && (s.item < 0 || m.rank(s.op, i) < m.rank(s.op, s.item)) {
			s.item = i
		}
	}
	if s.item < 0 {
		return Refuse(b.ID, RuleSeal, m.explain(*s))
	}
	m.taken[s.item], s.state = true, b.State(s.item, now)
	if b.isNewDraft() {
		s.state = journal.Ready // It awaits nothing until the guards have passed it.
	}

	switch it := &b.Items[s.item]; s.state {
	case journal.Sent:
		s.result = it.Result
		if c := m.tx.Claim(it.Claim); c != nil && c.Unreported(it.Position) && !m.write.Part.forAnother {
			m.entries = append(m.entries, reportEntry(s.item, c, it.Position, s.result))
		}
	case journal.Unknown:
		if c := m.tx.Claim(it.Claim); c != nil && c.State == journal.Unknown {
			s.claim, s.result = new(*c), it.Result
		}
	case journal.Ready, journal.Failed:
		if p := it.Follows; p != nil && !m.taken[*p] && b.State(*p, now) != journal.Sent {
			return Refuse(b.ID, RuleSeal, fmt.Sprintf("item %d answers item %d, which is %s; send that first", s.item+1, *p+1, b.State(*p, now)), s.item)
		}
		m.findEarlier(s)
	default:
		return refuseByState(b.Batch, s.item, now)
	}
	return nil
}
