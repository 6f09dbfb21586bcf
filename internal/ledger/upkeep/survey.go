package upkeep

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

const (
	// engineWindow is how far back the engine looks for write points, equal replies and
	// calls that are repeated.
	engineWindow = 24 * time.Hour
	// clockSlack allows for an agent whose clock is behind this one.
	clockSlack = time.Hour
)

// A survey finds out, from every entry in order, which can leave the ledger.
type survey struct {
	now    time.Time
	began  time.Time // the ledger, whatever has been archived
	before time.Time // set by decide

	groups      []*group // in the order of their first entries
	batches     map[string]*group
	skips       map[int64]bool // by number
	claims      map[string]*claim
	latest      map[string]*group // the last batch that had to do with each subject
	replies     map[string]reply  // sent and not deleted, by URI
	records     map[string]record // the last write to each URI, unless that came from outside
	lastArchive string
	// sendable has the batches that can still go out. A pause can keep one so
	// after the expiry that its own entries show.
	sendable map[string]bool

	policies       map[string]time.Time // when each recorded policy last sealed a batch
	latestPolicies map[syntax.DID]string
}

// A group is entries that stay or move together: those of a batch, or one skip.
type group struct {
	batch string
	seq   int64         // of its first entry
	state *ledger.Batch // nil once nothing can change it, or if its seal was lost
	last  time.Time     // of its entries
	rows  int

	needs    []*group // those that must stay if it does
	neededBy []*group // the reverse
	stays    bool
	moved    bool
}

type claim struct {
	owner   *group
	account syntax.DID
	writes  []ledger.Write // without their records; nil once it is sent
	unknown bool
}

type reply struct {
	account syntax.DID
	parent  string
	in      *group
}

type record struct {
	account syntax.DID
	cid     string
	in      *group
}

func newSurvey(now time.Time) *survey {
	return &survey{
		now: now, began: now, batches: map[string]*group{}, skips: map[int64]bool{}, claims: map[string]*claim{}, latest: map[string]*group{},
		records: map[string]record{}, replies: map[string]reply{}, sendable: map[string]bool{}, policies: map[string]time.Time{}, latestPolicies: map[syntax.DID]string{},
	}
}

// has reports whether the ledger had an entry that can be archived.
func (s *survey) has(e *ledger.Entry) bool { return s.batches[e.Batch] != nil || s.skips[e.Seq()] }

func (s *survey) note(e *ledger.Entry) error {
	if t := cmp.Or(e.Began, e.At); t.Before(s.began) {
		s.began = t
	}
	switch {
	case e.Type == ledger.TypeArchive:
		s.lastArchive = e.Target
	case e.Type == ledger.TypeOutside:
		s.noteOutside(e)
	case e.Type == ledger.TypeSkip && !e.Ask:
		s.groups, s.skips[e.Seq()] = append(s.groups, &group{seq: e.Seq(), last: e.At, rows: 1}), true
	case e.Batch != "":
		s.noteInBatch(e)
	}
	return nil
}

// noteLate notes an entry that came after decide. Its batch is in use, and stays.
func (s *survey) noteLate(e *ledger.Entry) error {
	if e.Type == ledger.TypeOutside {
		s.noteOutside(e)
	}
	if e.Batch != "" {
		keep(s.noteInBatch(e))
	}
	return nil
}

// noteOutside notes that what the ledger left at an address is no longer there.
func (s *survey) noteOutside(e *ledger.Entry) {
	uri := e.Writes[0].URI(e.Account).String()
	delete(s.records, uri)
	delete(s.replies, uri)
}

func (s *survey) noteInBatch(e *ledger.Entry) *group {
	g := s.batches[e.Batch]
	if g == nil {
		g = &group{batch: e.Batch, seq: e.Seq()}
		s.groups, s.batches[e.Batch] = append(s.groups, g), g
	}
	g.rows++
	if e.At.After(g.last) {
		g.last = e.At
	}
	if e.Type == ledger.TypeSeal {
		s.policies[string(e.Policy)], s.latestPolicies[e.Account] = e.At, string(e.Policy)
		if e.Auto != "" {
			s.follow("request "+e.Auto, g)
		}
	}
	g.state = fold(g.state, e)
	s.noteClaim(e, g)

	// A shared claim, and the two sides of an edit, tie batches together.
	others := []*group{s.batches[e.Replaces], s.batches[e.ReplacedBy]}
	if c := s.claims[e.Claim]; c != nil {
		others = append(others, c.owner)
	}
	for _, other := range others {
		link(g, other)
		link(other, g)
	}
	return g
}

// link notes that g cannot stay without needed. Either may be nil.
func link(g, needed *group) {
	if g != nil && needed != nil && g != needed {
		g.needs, needed.neededBy = append(g.needs, needed), append(needed.neededBy, g)
	}
}

// follow notes that g is the latest word on a subject. If the batch before it
// stayed without it, that one would seem to be the latest.
func (s *survey) follow(subject string, g *group) {
	link(s.latest[subject], g)
	s.latest[subject] = g
}

func (s *survey) noteClaim(e *ledger.Entry, g *group) {
	c := s.claims[e.Claim]
	switch {
	case e.Type == ledger.TypeClaim:
		c = &claim{owner: g, account: e.Account, unknown: true}
		for _, w := range e.Writes {
			w.Record = nil
			c.writes = append(c.writes, w)
		}
		s.claims[e.Claim] = c
	case e.Type == ledger.TypeOutcome && c != nil && c.owner == g && len(e.Items) == len(c.writes):
		c.unknown = e.State == ledger.Unknown
	default:
		return
	}
	for i, w := range c.writes {
		if w.Action == operation.Message {
			// A search for an unknown message must know which equal ones are taken.
			s.follow("message "+w.Key, g)
		} else if uri := w.URI(c.account); uri != "" {
			s.follow(uri.String(), g)
		}
		if e.State != ledger.Sent {
			continue
		}
		if uri := e.Results[i].URI; uri != "" {
			s.records[uri] = record{c.account, e.Results[i].CID, g}
		}
		delete(s.replies, e.Results[i].URI) // A delete or a put does away with what was there.
		if w.Collection == operation.Posts && w.Parent != "" {
			s.replies[e.Results[i].URI] = reply{c.account, w.Parent, g}
		}
	}
	if e.State == ledger.Sent {
		c.writes = nil
	}
}

// keep makes groups stay, and all that they need. It returns how many those add.
func keep(groups ...*group) (linked int) {
	for _, g := range groups {
		g.stays = true
	}
	for ; len(groups) > 0; groups = groups[1:] {
		for _, needed := range groups[0].needs {
			if !needed.stays {
				needed.stays, groups = true, append(groups, needed)
				linked++
			}
		}
	}
	return linked
}

// decide settles which groups stay, and leaves only the others in s.groups.
func (s *survey) decide(asked time.Time) (c Compaction, err error) {
	if s.before, err = s.horizon(asked); err != nil {
		return c, err
	}
	c.Before = s.before
	hasUnknownClaim := map[*group]bool{}
	for _, claim := range s.claims {
		if claim.unknown {
			hasUnknownClaim[claim.owner] = true
		}
	}
	var staying []*group
	for _, g := range s.groups {
		switch {
		case !g.last.Before(asked), g.batch == "" && !g.last.Before(s.before):
		case hasUnknownClaim[g] || s.sendable[g.batch] || g.state != nil && !g.state.Finished(s.now.Add(-clockSlack)):
			c.Kept.Unfinished++
		case !g.last.Before(s.before):
			c.Kept.Recent++
		default:
			continue
		}
		staying = append(staying, g)
	}
	c.Kept.Linked = keep(staying...)

	s.groups = slices.DeleteFunc(s.groups, func(g *group) bool { return g.stays })
	for _, g := range s.groups {
		c.Rows += g.rows
		if g.batch != "" {
			c.Batches++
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
