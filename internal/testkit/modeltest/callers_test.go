package modeltest_test

import (
	"maps"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// The library promises some things for a day. Clocks differ, so the test allows
// either result close to that limit.
const (
	underADay = 23 * time.Hour
	overADay  = 24*time.Hour + 30*time.Minute
)

// A content is what the test knows about all the equal writes of one name. It
// follows what callers were told, which the ledger's states do not show.
type content struct {
	extra      int  // the further copies that the agent asked for
	askedAgain bool // there has been such a request
	advised    bool // a call that got ErrOutcomeUnknown was repeated, and what that sent may yet arrive

	// waiting holds the callers who have yet to learn their write's result, by
	// batch or under "" for AutoSeal. True means that they got ErrOutcomeUnknown.
	waiting map[string]bool
	// given holds the IDs that callers were given. True means that the library
	// must know it, since its ledger worked and no other call was under way.
	given map[string]bool

	unrecorded  bool // a call succeeded after its ledger had failed
	chosenKeys  bool // the caller chooses its rkeys
	resolved    bool // a person resolved it as sent
	deleteAsked bool
}

func (m *model) content(name string) *content {
	if m.contents[name] == nil {
		m.contents[name] = &content{waiting: map[string]bool{}, given: map[string]bool{}}
	}
	return m.contents[name]
}

// A standing is how a call relates to the earlier writes of one name.
type standing struct {
	granted bool // it may store a further copy
	resumes bool // its own batch has tried the write before
	mayJoin bool // some caller was still waiting for a result
}

// grant allows a call a further copy of each write that is not a repeat.
func (m *model) grant(c *call) {
	for _, name := range c.names {
		known, st := m.content(name), c.standing[name]
		earlier := m.itemsOf(name, ledgerfile.Sent, ledgerfile.Unknown)
		st.resumes = st.resumes || slices.ContainsFunc(earlier, func(it entry) bool { return it.batch == c.batch })
		st.mayJoin = st.mayJoin || len(known.waiting) > 0
		if len(earlier) > 0 && !st.granted && !st.resumes && m.isNewWrite(c, name, earlier) {
			st.granted, known.askedAgain = true, true
			known.extra++
		}
		c.standing[name] = st
	}
}

// isNewWrite reports whether the library may take a request for a new write,
// given the equal ones that other batches have sent or may have sent.
func (m *model) isNewWrite(c *call, name string, earlier []entry) bool {
	known, isReply := m.content(name), earlier[0].Kind == batchctx.KindReply
	old := slices.ContainsFunc(earlier, func(it entry) bool {
		sealed := m.sealed[it.batch]
		return time.Since(sealed) > underADay || !sealed.After(m.lastLeap)
	})
	atOnce := c.inner && slices.Contains(m.calls[0].names, name)
	deleted := known.deleteAsked && slices.ContainsFunc(m.copies(name), func(a *artifact) bool { return a.gone })
	if known.chosenKeys || old || deleted || atOnce && !isReply {
		return true
	}
	owed := slices.ContainsFunc(earlier, func(it entry) bool { _, given := known.given[it.id]; return !given })
	if owed && slices.Contains(slices.Collect(maps.Values(known.waiting)), true) && !known.unrecorded {
		known.advised = true
		return false
	}
	unknown := slices.ContainsFunc(earlier, func(it entry) bool { return it.State == ledgerfile.Unknown })
	return (!unknown || known.unrecorded) && (!isReply || known.deleteAsked)
}

// failed notes that a caller did not get a result for a write.
func (m *model) failed(batch, name string, toldUnknown bool) {
	if known := m.content(name); toldUnknown || len(m.itemsOf(name, ledgerfile.Unknown)) > 0 {
		known.waiting[batch] = known.waiting[batch] || toldUnknown
	}
}

// succeeded notes that a caller was given a result, and checks that it is not
// another write's. Equal replies and equal likes do share one.
func (m *model) succeeded(c *call, batch string, got entry) {
	m.requireStored(got)
	known, st := m.content(got.name), c.standing[got.name]
	alone := !c.inner && !c.overlapped
	// The receipt of Resume is a history, and names what has since been deleted.
	isGone := func(a *artifact) bool { return a.id == got.id && a.gone }
	if alone && !c.isResume && got.Kind != batchctx.KindLike && slices.ContainsFunc(m.copies(got.name), isGone) {
		m.broken(ownRecord, "a call for %q got %s, which is not there", got.name, got.id)
	}
	// Tries under one chosen rkey are one write, and requireKey checks those.
	if (got.Kind == batchctx.KindPost || got.Kind == batchctx.KindMessage) && got.id != "" && alone && !st.resumes && !known.chosenKeys {
		if known.given[got.id] && !st.mayJoin {
			m.broken(ownRecord, "a new call for %q got %s, which an earlier call was given", got.name, got.id)
		}
		for _, a := range m.copies(got.name) {
			if a.id == got.id && time.Since(a.since) > overADay {
				m.broken(ownRecord, "a new call for %q got %s, which was stored %v ago", got.name, got.id, time.Since(a.since))
			}
		}
	}
	delete(known.waiting, batch)
	known.given[got.id] = known.given[got.id] || alone && !c.ledgerLost
	known.unrecorded = known.unrecorded || c.ledgerLost
	if known.resolved {
		known.given[""] = false // A resolved message has no ID in the ledger.
	}
}
