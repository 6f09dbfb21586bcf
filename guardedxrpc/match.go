package guardedxrpc

import (
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// match pairs each operation with an item of the batch, and finds what earlier
// sends have made of it. If one operation has no item, nothing is recorded.
func (w *write) match(tx *journal.Tx) error {
	if err := w.load(tx); err != nil {
		return err
	}
	if w.guard.approval && !w.batch.Approval {
		w.record(tx, journal.Entry{Type: journal.TypeAsk})
	}
	m := newMatcher(tx, w.batch)
	slots, items := make([]slot, len(w.request.Ops)), make([]int, len(w.request.Ops))
	for n, op := range w.request.Ops {
		candidates := m.all
		if w.items != nil {
			candidates = w.items[n : n+1]
		}
		s, err := m.pair(op, candidates)
		if err != nil {
			return err
		}
		if s.twin != nil && w.deleted[s.twin.URI] {
			s.twin = nil
		}
		m.place(op, s)
		slots[n], items[n] = s, s.item
	}
	for _, join := range m.joins {
		w.record(tx, join)
	}
	w.slots, w.items = slots, items
	return nil
}

// A matcher pairs the operations of one request, in order. The posts of a
// thread name each other, so where one turns out to be changes the next.
type matcher struct {
	tx    *journal.Tx
	batch *journal.Batch
	all   []int
	keys  []string // of each item, given where its parent is
	taken []bool

	moves operation.Moves // of the request's own posts
	held  map[claimed]bool
	joins []journal.Entry
}

// claimed is one write of a claim.
type claimed struct {
	claim    string
	position int
}

func newMatcher(tx *journal.Tx, b *journal.Batch) *matcher {
	m := &matcher{
		tx: tx, batch: b, all: b.All(), keys: make([]string, len(b.Items)), taken: make([]bool, len(b.Items)),
		moves: operation.Moves{}, held: map[claimed]bool{},
	}
	for i := range b.Items {
		m.keys[i] = b.Items[i].Key
	}
	for i := range b.Items {
		if it := &b.Items[i]; it.Left() {
			m.held[claimed{it.Claim, it.Position}] = true
			m.rekeyFollowers(i, b.Placed(i).URI(b.Account))
		}
	}
	return m
}

func (m *matcher) rekeyFollowers(parent int, at syntax.ATURI) {
	b := m.batch
	planned := b.Items[parent].URI(b.Account)
	for i := parent + 1; i < len(b.Items) && at != planned; i++ {
		if it := &b.Items[i]; it.Follows != nil && *it.Follows == parent {
			m.keys[i] = it.Relinked(operation.Moves{planned: {URI: at}}).Key(b.Account)
		}
	}
}

// preference orders the states of items that a request matches equally well. A
// repeat after an unclear answer must not spend a second, identical item.
var preference = []journal.State{
	journal.Unknown, journal.Failed, journal.Ready, journal.Sent,
	journal.AwaitingApproval, journal.Expired, journal.Rejected, journal.Refused,
}

func (m *matcher) pair(op operation.Op, candidates []int) (slot, error) {
	b, now := m.batch, m.tx.Now
	s := slot{op: op.Relinked(m.moves), item: -1}
	s.key = s.op.Key(b.Account)
	for _, i := range candidates {
		if m.taken[i] || m.keys[i] != s.key {
			continue
		}
		if state := b.State(i, now); s.item < 0 || slices.Index(preference, state) < slices.Index(preference, s.state) {
			s.item, s.state = i, state
		}
	}
	if s.item < 0 {
		return s, refuse(b.ID, ruleSeal, m.explain(s))
	}
	m.taken[s.item] = true

	switch it := &b.Items[s.item]; s.state {
	case journal.Sent:
		s.result = it.Result
	case journal.Unknown:
		if c := m.tx.Claim(it.Claim); c != nil && c.State == journal.Unknown {
			s.claim, s.result = new(*c), it.Result
		}
	case journal.Ready, journal.Failed:
		if p := it.Follows; p != nil && !m.taken[*p] && b.State(*p, now) != journal.Sent {
			return s, refuse(b.ID, ruleSeal, fmt.Sprintf("item %d answers item %d, which is %s; send that first", s.item+1, *p+1, b.State(*p, now)), s.item)
		}
		m.findEarlier(&s)
	default:
		return s, refuseByState(b, s.item, now)
	}
	return s, nil
}

// findEarlier looks for the same write under another batch: a claim that is
// still unknown, which the item then joins, or an identical reply.
func (m *matcher) findEarlier(s *slot) {
	for _, c := range m.tx.Unknown(m.batch.Account, s.key) {
		for position, prior := range c.Writes {
			if at := (claimed{c.ID, position}); prior.Key == s.key && !m.held[at] {
				m.held[at] = true
				s.state, s.claim, s.result = journal.Unknown, new(*c), c.Expected()[position]
				m.joins = append(m.joins, journal.Entry{
					Type: journal.TypeJoin, Claim: c.ID, Items: []int{s.item}, Positions: []int{position}, Results: []operation.Result{s.result},
				})
				return
			}
		}
	}
	if twin, ok := m.tx.Twin(m.batch.Account, s.key); ok {
		s.twin = &twin
	}
}

// place notes where the post that the request calls asked is, or will be.
func (m *matcher) place(asked operation.Op, s slot) {
	if asked.Collection != operation.Posts || asked.Action == operation.Delete {
		return
	}
	account := m.batch.Account
	at := batchctx.Ref{URI: syntax.ATURI(s.result.URI), CID: s.result.CID}
	earlier := at.URI != ""
	if !earlier {
		at.URI = withRKey(s.op, m.batch, s.item).URI(account)
	}
	m.rekeyFollowers(s.item, at.URI)
	// Until one post has moved, the request's own links stand as they are.
	if asked.RKey != "" && (earlier || len(m.moves) > 0) {
		if !earlier {
			at.CID, _ = s.op.CID() // It was checked when it was parsed.
		}
		m.moves[asked.URI(account)] = at
	}
}

// withRKey gives a create that brings no rkey the one that its item has.
func withRKey(op operation.Op, b *journal.Batch, item int) operation.Op {
	if op.RKey == "" {
		op.RKey = b.Placed(item).RKey
	}
	return op
}
