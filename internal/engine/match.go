package engine

import (
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// A match is one operation of a request, paired with its item of the batch.
type match struct {
	op     operation.Op
	key    string
	item   int
	state  ledger.State
	result operation.Result // what is stored if Sent, and what may be if Unknown
	claim  *ledger.Claim    // if Unknown, unless a repair lost the claim
	first  step             // what must be found out before anything is sent or answered
}

type matches []match

func (ms matches) any(state ledger.State) bool {
	return slices.ContainsFunc(ms, func(m match) bool { return m.state == state })
}

func (ms matches) all(state ledger.State) bool {
	return !slices.ContainsFunc(ms, func(m match) bool { return m.state != state })
}

// A matcher pairs the operations of one request, in order. The posts of a
// thread name each other, so where one turns out to be changes the next.
type matcher struct {
	*decision
	items []ledger.Draft // each as it is, given where its parent is
	taken []bool         // by item

	moves   operation.Moves     // of the request's own posts
	used    map[claimWrite]bool // the writes that items of this batch already stand for
	entries []ledger.Entry      // to record if every operation has an item
}

// A claimWrite is one write of a claim.
type claimWrite struct {
	claim    string
	position int
}

// match pairs each operation with an item of the batch, and finds what earlier
// sends have made of it. If one operation has no item, nothing is recorded.
func (d *decision) match() error {
	m := newMatcher(d)
	matched := make(matches, len(d.Request.Ops))
	for n, op := range d.Request.Ops {
		candidates := d.batch.All()
		if d.Part.items != nil {
			candidates = d.Part.items[n : n+1]
		}
		s := match{op: op, key: d.keys[n]}
		if len(m.moves) > 0 {
			s.op = op.Relinked(m.moves)
			s.key = s.op.Key(d.account)
		}
		if err := m.pair(&s, candidates); err != nil {
			return err
		}
		if err := m.fillIn(&s); err != nil {
			return err
		}
		m.notePlace(op, s)
		matched[n] = s
	}
	if err := m.checkGates(matched); err != nil {
		return err
	}
	d.matches = matched
	for _, e := range m.entries {
		d.record(e)
	}
	return nil
}

// checkGates stops a post from leaving without its gate.
func (m *matcher) checkGates(matched matches) error {
	b, now := m.batch, m.tx.Now
	for _, i := range b.In(now, ledger.Ready, ledger.Failed) {
		if !b.IsGate(i) || m.taken[i] {
			continue
		}
		post := *b.Items[i].Follows
		if !slices.ContainsFunc(matched, func(s match) bool { return s.item == post && !b.Items[post].MayBeStored() }) {
			continue
		}
		if b.WasHeld(post) {
			return mustWaitError(b, post, ledger.Scheduled, "it goes in one request with its gate, when its batch is resumed", now)
		}
		return Refuse(b.ID, RuleSeal, fmt.Sprintf("item %d must leave in one request with its gate, item %d; send the batch with Resume", post+1, i+1), post)
	}
	return nil
}

func newMatcher(d *decision) *matcher {
	b := d.batch
	m := &matcher{decision: d, taken: make([]bool, len(b.Items)), moves: operation.Moves{}, used: map[claimWrite]bool{}}
	for i := range b.Items {
		m.items = append(m.items, b.Items[i].Draft)
	}
	for i := range b.Items {
		if it := &b.Items[i]; it.MayBeStored() {
			m.used[claimWrite{it.Claim, it.Position}] = true
			m.rekeyFollowers(i, b.Operation(i).URI(b.Account))
		}
	}
	return m
}

// pair finds the item for s among candidates.
func (m *matcher) pair(s *match, candidates []int) error {
	s.item = -1
	best := 0
	for _, i := range candidates {
		if m.taken[i] || !m.asksFor(*s, i) {
			continue
		}
		rank, err := m.rank(s.op, i)
		if err != nil {
			return err
		}
		if s.item < 0 || rank < best {
			s.item, best = i, rank
		}
	}
	if s.item < 0 {
		return Refuse(m.batch.ID, RuleSeal, m.explain(*s))
	}
	m.taken[s.item] = true
	return nil
}

// asksFor reports whether s is item i, or that item with what could not be known when
// it was drafted: the CID of a post that it names, or the rest of the profile for a pin.
func (m *matcher) asksFor(s match, i int) bool {
	it := &m.batch.Items[i]
	switch {
	case m.items[i].Key == s.key:
		return true
	case it.Pin:
		return m.Part.resumes() && s.op.IsProfile()
	case it.Follows != nil && it.Relinked(s.op.OwnLinks(m.account)).Key(m.account) == s.key:
		return true
	}
	return !it.Whole && it.Incomplete(m.account) != nil && m.items[i].CompletedLike(s.op, m.account).Key(m.account) == s.key
}

// rank orders the items that an operation matches equally well, lowest first. A
// repeat after an unclear answer must not spend a second, identical item, and a
// call that is no repeat must not share an item with another.
func (m *matcher) rank(op operation.Op, item int) (int, error) {
	it, state := &m.batch.Items[item], m.batch.State(item, m.tx.Now)
	c, err := m.tx.ClaimByID(it.Claim)
	if err != nil {
		return 0, err
	}
	if c != nil && it.MayBeStored() {
		lacksResult := state == ledger.Unknown || c.Unreported(it.Position)
		if lacksResult && !m.isAwaitedByAnother(c.ID) && !m.choseOtherKey(op, m.batch.Operation(item).RKey) {
			return -1, nil
		}
	}
	return slices.Index([]ledger.State{
		ledger.Failed, ledger.Ready, ledger.Unknown, ledger.Sent,
		ledger.Scheduled, ledger.AwaitingApproval, ledger.Expired, ledger.Rejected, ledger.Refused,
	}, state), nil
}

// fillIn says where the item of s stands, or why nothing can come of asking for it.
func (m *matcher) fillIn(s *match) error {
	b, now := m.batch, m.tx.Now
	if m.pending != nil && m.pending.Type == ledger.TypeAttach {
		s.state = ledger.Ready // It awaits nothing until the guards have passed it.
		return nil
	}
	it := &b.Items[s.item]
	s.state = b.State(s.item, now)
	switch s.state {
	case ledger.Sent:
		return m.useResult(s)
	case ledger.Unknown:
		c, err := m.tx.ClaimByID(it.Claim)
		if c != nil && c.State == ledger.Unknown {
			s.claim, s.result = c, it.Result
		}
		return err
	case ledger.Ready, ledger.Failed:
		if p := it.Follows; p != nil && !m.taken[*p] && b.State(*p, now) != ledger.Sent {
			if m.asked != nil {
				return refuseByState(b, s.item, now)
			}
			return Refuse(b.ID, RuleSeal, fmt.Sprintf("item %d answers item %d, which is %s; send that first", s.item+1, *p+1, b.State(*p, now)), s.item)
		}
		return m.findEarlier(s)
	}
	return refuseByState(b, s.item, now)
}

// useResult answers s with what its item stored, if that is still there. Resume
// does not ask, because its receipt says what happened and not what is there now.
func (m *matcher) useResult(s *match) error {
	it := &m.batch.Items[s.item]
	s.result = it.Result
	if it.Result.CID != "" && !m.Part.resumes() {
		sent := lookup.Sent{Result: it.Result}
		since, ok := m.since[sent]
		switch {
		case !ok:
			s.first = step{action: lookAfter, sent: []lookup.Sent{sent}}
			return nil
		case since.Err != nil:
			return Unavailable(fmt.Errorf("item %d was sent earlier, and whether it is still there cannot be seen: %w", s.item+1, since.Err))
		case since.Gone:
			return Refuse(m.batch.ID, RuleSeal, fmt.Sprintf("item %d was sent as %s, which has been deleted since; to send it again, seal a new batch", s.item+1, it.Result.URI), s.item)
		}
	}
	c, err := m.tx.ClaimByID(it.Claim)
	if c != nil && c.Unreported(it.Position) && !m.Part.forAnother {
		m.entries = append(m.entries, reportEntry(m.batch.ID, s.item, c, it.Position, s.result))
	}
	return err
}

// findEarlier looks for a write under another batch that s repeats. If that is
// unknown, the item joins its claim. If it is sent, the item takes its result.
func (m *matcher) findEarlier(s *match) error {
	claims, err := m.equalClaims(s.key)
	if err != nil {
		return err
	}
	for _, c := range claims {
		for position, prior := range c.Writes {
			if prior.Key != s.key || m.used[claimWrite{c.ID, position}] {
				continue
			}
			e, err := m.earlierClaim(s.op, c, position, c.State)
			if err != nil {
				return err
			}
			wasDraft, err := policy.WasUnreportedDraft(m.tx, c, position)
			if err != nil {
				return err
			}
			e.mayBeResent = e.mayBeResent && e.isSameRecord
			e.awaitsChange = e.awaitsChange || c.State == ledger.Sent && m.isAboutToChange(prior.URI(m.account))
			// A draft is a write of its own, and its caller is answered from its own batch.
			if c.State == ledger.Sent && (m.batch.WasHeld(s.item) || wasDraft) {
				e.caller = hasResult
			}
			repeats, first, err := m.repeats(e, c)
			if err != nil {
				return err
			}
			if repeats {
				return m.join(s, c, position)
			}
			if first.action != 0 && s.first.action == 0 {
				s.first = first
			}
		}
	}
	if s.op.Action != operation.Delete {
		return nil
	}
	// Once a record is deleted, nothing could show that it was ever stored.
	c, err := m.tx.ClaimCreating(m.account, s.op.URI(m.account))
	if c != nil && m.searches[c.ID].attempts == 0 {
		s.first = step{action: search, claim: c}
	}
	return err
}

// isAboutToChange reports whether the batch has yet to put or delete the record at uri.
func (m *matcher) isAboutToChange(uri syntax.ATURI) bool {
	return uri != "" && slices.ContainsFunc(m.batch.Items, func(it ledger.Item) bool {
		return it.ChangedURI(m.account) == uri && !it.MayBeStored() && it.SendAt.IsZero()
	})
}

// join makes the item of s stand for the write at position in c.
func (m *matcher) join(s *match, c *ledger.Claim, position int) error {
	results, err := m.tx.ResultsOf(c)
	if err != nil {
		return err
	}
	m.used[claimWrite{c.ID, position}] = true
	s.first, s.state, s.result = step{}, c.State, results[position]
	if c.State == ledger.Sent {
		m.entries = append(m.entries, reportEntry(m.batch.ID, s.item, c, position, s.result))
		return nil
	}
	s.claim = new(*c)
	m.entries = append(m.entries, ledger.Entry{
		Type: ledger.TypeJoin, Claim: c.ID, Items: []int{s.item}, Positions: []int{position}, Results: []operation.Result{s.result},
	})
	return nil
}

// reportEntry says that an item's caller now has the result of the write at
// position in c, so that an equal request after this is a new write.
func reportEntry(batch string, item int, c *ledger.Claim, position int, result operation.Result) ledger.Entry {
	return ledger.Entry{
		Type: ledger.TypeOutcome, Batch: batch, Claim: c.ID, Items: []int{item}, Positions: []int{position},
		State: ledger.Sent, Results: []operation.Result{result}, Reason: "it went out in batch " + c.Batch,
	}
}

// notePlace notes where the post that an operation asked for really is, or will
// be, so that the later posts of its thread can be pointed there.
func (m *matcher) notePlace(asked operation.Op, s match) {
	if asked.Collection != operation.Posts || asked.Action == operation.Delete {
		return
	}
	at := batchctx.Ref{URI: syntax.ATURI(s.result.URI), CID: s.result.CID}
	hasLeft := at.URI != ""
	if !hasLeft {
		at.URI = withRKey(s.op, m.batch, s.item).URI(m.account)
	}
	m.rekeyFollowers(s.item, at.URI)
	// Until one post has moved, the request's own links stand as they are.
	if asked.RKey == "" || !hasLeft && len(m.moves) == 0 {
		return
	}
	if !hasLeft {
		at.CID, _ = s.op.CID() // It was checked when it was parsed.
	}
	m.moves[asked.URI(m.account)] = at
}

// withRKey gives a create that brings no rkey the one that its item has.
func withRKey(op operation.Op, b *ledger.Batch, item int) operation.Op {
	if op.RKey == "" {
		op.RKey = b.Operation(item).RKey
	}
	return op
}

// rekeyFollowers makes again the keys of the items that answer item parent, which
// is stored at a URI that may not be the sealed one. A reply's key names its parent.
func (m *matcher) rekeyFollowers(parent int, at syntax.ATURI) {
	b := m.batch
	planned := b.Items[parent].URI(b.Account)
	if at == planned {
		return
	}
	for i := parent + 1; i < len(b.Items); i++ {
		if it := &b.Items[i]; it.Follows != nil && *it.Follows == parent {
			op := it.Relinked(operation.Moves{planned: {URI: at}})
			m.items[i].Op, m.items[i].Key = op, op.Key(b.Account)
		}
	}
}

// explain says why an operation matches no item, by way of the nearest.
func (m *matcher) explain(s match) string {
	b := m.batch
	asked := s.op.Read(b.Account)
	if i := slices.IndexFunc(m.items, func(d ledger.Draft) bool { return d.Key == s.key }); i >= 0 {
		return fmt.Sprintf("the request holds item %d twice, and each item goes out once", i+1)
	}
	nearest, moves := -1, b.Moves()
	var differences []string
	for i := range b.Items {
		d := s.op.Differences(b.Items[i].Relinked(moves), b.Account)
		if len(d) > 0 && d[0] != "kind" && (nearest < 0 || len(d) < len(differences)) {
			nearest, differences = i, d
		}
	}
	if nearest < 0 {
		return fmt.Sprintf("the batch holds no such %s; seal it first", asked.Kind)
	}
	why := fmt.Sprintf("the request's %s matches no item: it differs from item %d in %s", asked.Kind, nearest+1, plain.List(differences))
	for _, f := range asked.Facets {
		if err := richtext.Validate(asked.Text, f); err != nil {
			return fmt.Sprintf("%s, and %v", why, err)
		}
		if slices.Contains(differences, "facets") && !richtext.IsMarkup(asked.Text, f) {
			why += fmt.Sprintf(", and %s says more than the text under it", richtext.Name(f))
		}
	}
	return why + "; send what was sealed, or seal the whole record with batchctx.Record"
}
