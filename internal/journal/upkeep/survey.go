package upkeep

import (
	"fmt"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

const (
	// engineWindow is how far back the engine looks for write points, twins and
	// calls that are repeated.
	engineWindow = 24 * time.Hour
	// clockSlack allows for an agent whose clock is behind this one.
	clockSlack = time.Hour
)

// A survey finds out, from every entry in order, which rows can leave the ledger.
type survey struct {
	now    time.Time
	before time.Time // set by decide

	batches  map[string]*node
	claims   map[string]*claim
	latest   map[string]*node // the last batch that had to do with each subject
	skips    []time.Time
	archives []archive

	policies       map[string]time.Time // when each recorded policy last sealed a batch
	latestPolicies map[syntax.DID]string
	lasting
}

// A node is a batch, whose rows stay or move together.
type node struct {
	state *journal.Batch // nil once nothing can change it, or if its seal was lost
	last  time.Time      // of its rows
	rows  int
	needs []*node // those that must stay if it does
	stays bool
}

type claim struct {
	owner   *node
	account syntax.DID
	writes  []journal.Write // without their records; nil once it is sent
	unknown bool
}

func newSurvey(now time.Time) *survey {
	return &survey{
		now: now, batches: map[string]*node{}, claims: map[string]*claim{}, latest: map[string]*node{},
		policies: map[string]time.Time{}, latestPolicies: map[syntax.DID]string{}, lasting: newLasting(),
	}
}

func (s *survey) note(e *journal.Entry) {
	if a, ok := archiveIn(e); ok {
		s.archives = append(s.archives, a)
	} else if e.Type == journal.TypeSkip {
		s.skips = append(s.skips, e.At)
	}
	if e.Batch == "" {
		return
	}
	n := s.batches[e.Batch]
	if n == nil {
		n = new(node)
		s.batches[e.Batch] = n
	}
	if n.rows++; e.At.After(n.last) {
		n.last = e.At
	}
	if e.Type == journal.TypeSeal {
		s.policies[string(e.Policy)], s.latestPolicies[e.Account] = e.At, string(e.Policy)
		if e.Auto != "" {
			s.follow("request "+e.Auto, n)
		}
	}
	n.state = fold(n.state, e)
	s.noteClaim(e, n)
	s.noteLabelCheck(e, n)
	for _, other := range s.named(e) {
		if other != n {
			n.needs, other.needs = append(n.needs, other), append(other.needs, n)
		}
	}
}

// fold applies e to its batch b. It returns nil once no item can change state, so
// that a long history is not held in memory.
func fold(b *journal.Batch, e *journal.Entry) *journal.Batch {
	switch {
	case b != nil:
		b.Apply(e)
	case e.Type == journal.TypeSeal:
		b = journal.NewBatch(e)
	default:
		return nil
	}
	if len(b.In(time.Time{}, journal.Sent, journal.Rejected)) == len(b.Items) {
		return nil
	}
	return b
}

// named returns the known batches that e is about: its own, the one whose claim
// it shares, and the other side of an edit.
func (s *survey) named(e *journal.Entry) (nodes []*node) {
	for _, id := range []string{e.Batch, e.Replaces, e.ReplacedBy} {
		if n := s.batches[id]; n != nil {
			nodes = append(nodes, n)
		}
	}
	if c := s.claims[e.Claim]; c != nil {
		nodes = append(nodes, c.owner)
	}
	return nodes
}

// follow notes that n is the latest word on a subject. If the batch before it
// stayed without it, that one would seem to be the latest.
func (s *survey) follow(subject string, n *node) {
	if earlier := s.latest[subject]; earlier != nil && earlier != n {
		earlier.needs = append(earlier.needs, n)
	}
	s.latest[subject] = n
}

func (s *survey) noteClaim(e *journal.Entry, n *node) {
	c := s.claims[e.Claim]
	switch {
	case e.Type == journal.TypeClaim:
		c = &claim{owner: n, account: e.Account, unknown: true}
		for _, w := range e.Writes {
			w.Record = nil
			c.writes = append(c.writes, w)
		}
		s.claims[e.Claim] = c
	case e.Type == journal.TypeOutcome && c != nil && c.owner == n && len(e.Items) == len(c.writes):
		c.unknown = e.State == journal.Unknown
	default:
		return
	}
	for i, w := range c.writes {
		if w.Action == operation.Message {
			// A search for an unknown message must know which equal ones are taken.
			s.follow("message "+w.Key, n)
		} else if uri := w.URI(c.account); uri != "" {
			s.follow(uri.String(), n)
		}
		if e.State == journal.Sent {
			s.noteSent(c.account, w, e.Results[i].URI, n)
		}
	}
	if e.State == journal.Sent {
		c.writes = nil
	}
}

// decide settles which batches stay.
func (s *survey) decide(asked time.Time) (c Compaction, err error) {
	if s.before, err = s.horizon(asked); err != nil {
		return c, err
	}
	c.Before = s.before
	inDoubt := map[*node]bool{}
	for _, claim := range s.claims {
		if claim.unknown {
			inDoubt[claim.owner] = true
		}
	}
	var staying []*node
	for id, n := range s.batches {
		switch {
		case id == archivedBatch:
			continue
		case !n.last.Before(asked):
		case inDoubt[n] || n.state != nil && !n.state.Finished(s.now.Add(-clockSlack)):
			c.Kept.Unfinished++
		case !n.last.Before(s.before):
			c.Kept.Recent++
		default:
			continue
		}
		n.stays, staying = true, append(staying, n)
	}
	for i := 0; i < len(staying); i++ {
		for _, needed := range staying[i].needs {
			if !needed.stays {
				needed.stays, staying = true, append(staying, needed)
				c.Kept.Linked++
			}
		}
	}
	for id, n := range s.batches {
		if !n.stays && id != archivedBatch {
			c.Batches, c.Rows = c.Batches+1, c.Rows+n.rows
		}
	}
	for _, at := range s.skips {
		if at.Before(s.before) {
			c.Rows++
		}
	}
	return c, nil
}

// horizon returns asked, or the earliest time that the engine or a guard in force
// still looks back to. A policy is in force if it sealed an account's latest batch,
// or any that is too new to move.
func (s *survey) horizon(asked time.Time) (time.Time, error) {
	horizon := s.now.Add(-engineWindow - clockSlack)
	if asked.Before(horizon) {
		horizon = asked
	}
	for _, recorded := range s.latestPolicies {
		s.policies[recorded] = s.now
	}
	inForceSince := horizon
	for recorded, used := range s.policies {
		if used.Before(inForceSince) {
			continue
		}
		p, _, err := policy.Restore([]byte(recorded), nil)
		if err != nil {
			return horizon, fmt.Errorf("finding what the guards still need: %w", err)
		}
		if seen := s.now.Add(-p.Window() - clockSlack); seen.Before(horizon) {
			horizon = seen
		}
	}
	return horizon.UTC(), nil
}

// moves reports whether e goes to the archive.
func (s *survey) moves(e *journal.Entry) bool {
	if n := s.batches[e.Batch]; n != nil {
		return !n.stays
	}
	return e.Type == journal.TypeSkip && e.At.Before(s.before)
}

// late checks that an entry which came after decide has no use for a row that moves.
func (s *survey) late(e *journal.Entry) error {
	for _, n := range s.named(e) {
		if !n.stays {
			return errOvertaken
		}
	}
	if s.moves(e) { // The archive may be finished already.
		return errOvertaken
	}
	return nil
}
