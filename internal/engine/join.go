package engine

import (
	"fmt"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// findEarlier looks for the same write under another batch. If that is unknown,
// the item joins its claim. If it is sent, the item takes its result.
func (m *matcher) findEarlier(s *match) {
	account := m.batch.Account
	for _, c := range repeatable(m.tx, account, s.key, s.plain) {
		for position, prior := range c.Writes {
			at := claimed{c.ID, position}
			if prior.Key != s.key && prior.Key != s.plain || m.held[at] {
				continue
			}
			switch m.write.relate(s.op, c, position, m.tx.Now) {
			case separate:
				continue
			case undecided:
				s.equal = new(*c)
				continue
			}
			m.held[at], s.equal, s.state = true, nil, c.State
			if c.State == journal.Sent {
				s.result = m.tx.Results(c)[position]
				m.entries = append(m.entries, reportEntry(s.item, c, position, s.result))
				return
			}
			s.claim, s.result = new(*c), c.Expected()[position]
			m.entries = append(m.entries, journal.Entry{
				Type: journal.TypeJoin, Claim: c.ID, Items: []int{s.item}, Positions: []int{position}, Results: []operation.Result{s.result},
			})
			return
		}
	}
	if s.op.Action != operation.Delete {
		m.findTwin(s)
	} else if c := m.tx.Creating(account, s.op.URI(account)); c != nil {
		s.deletes = new(*c)
	}
}

// findTwin lets an identical reply or like that was sent stand for the item, once
// a lookup has shown that it is still there.
func (m *matcher) findTwin(s *match) {
	account := m.batch.Account
	twin, ok := m.tx.Twin(m.batch.Account, s.key)
	if !ok && s.plain != s.key {
		twin, ok = m.tx.Twin(m.batch.Account, s.plain)
	}
	// A like with a new time is meant to replace the first. One with the same
	// bytes would be lost along with it, if an attempt at the first arrived late.
	if ok && s.op.OnePerSubject() {
		cid, _ := s.op.CID() // It was checked when it was parsed.
		ok = cid == twin.CID
	}
	switch exists, checked := m.write.learnt.twins[twin.URI]; {
	case ok && !checked:
		s.twin = twin.URI
	case ok && exists:
		s.state, s.result = journal.Sent, operation.Result{URI: twin.URI, CID: twin.CID}
		m.entries = append(m.entries, journal.Entry{
			Type: journal.TypeOutcome, Items: []int{s.item}, State: journal.Sent, Results: []operation.Result{s.result},
			Reason: fmt.Sprintf("an identical %s went out in batch %s", s.op.Read(account).Kind, twin.Batch),
		})
	}
}
