package modeltest_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// grant allows a further copy where the agent is asking for one: of a post,
// like or message that is known to be sent, or of a reply after a day.
func (m *model) grant(c *call) {
	items := m.ledger()
	for _, name := range c.names {
		var unknown, own, reply bool
		for _, it := range items {
			if it.name == name {
				unknown = unknown || it.State == ledgerfile.Unknown
				own = own || it.batch == c.batch && it.State == ledgerfile.Sent
				reply = it.Kind == batchctx.KindReply
			}
		}
		first, sent := m.firstSent[name]
		if sent && !own && !c.granted[name] && (reply && time.Since(first) > 23*time.Hour || !reply && !unknown) {
			c.granted[name] = true
			m.extra[name]++
		}
	}
}

func (m *model) requireStored(it entry) { m.requireAmong(m.stored(), it) }

func (m *model) requireAmong(copies []artifact, it entry) {
	replaced := strings.HasPrefix(it.name, "at://") && m.extra[it.name] > 0 // The PDS keeps one like of a subject.
	if !slices.ContainsFunc(copies, func(c artifact) bool { return c.name == it.name && (replaced || c.id == it.id && c.cid == it.CID) }) {
		m.t.Fatalf("%q is called sent as %s %s, and the PDS has %v", it.name, it.id, it.CID, copies)
	}
}

// check returns the copies that only an unknown item accounts for.
func (m *model) check() (unclaimed []artifact) {
	copies, sent, unknown := m.stored(), map[string]bool{}, map[string]int{}
	for _, it := range m.ledger() {
		key := fmt.Sprint(it.batch, "/", it.Index)
		if id, ok := m.final[key]; ok && id != it.id {
			m.t.Fatalf("item %s was sent as %s, and is now %s %s", key, id, it.State, it.id)
		}
		switch it.State {
		case ledgerfile.Sent:
			m.requireAmong(copies, it)
			sent[it.id], m.final[key] = true, it.id
		case ledgerfile.Unknown:
			unknown[it.name]++
		}
	}

	parents := map[string]bool{"": true}
	for _, r := range append(m.agent.Posts(), m.reader.Posts()...) {
		parents[r.URI+r.CID] = true
	}
	count := map[[2]string]int{}
	for _, c := range copies {
		same := [2]string{c.name, c.parent}
		if count[same]++; count[same] > 1+m.extra[c.name] {
			m.t.Fatalf("%q is stored %d times", c.name, count[same])
		}
		if !parents[c.parent] {
			m.t.Fatalf("%q answers %s, which is not stored", c.name, c.parent)
		}
		if !sent[c.id] {
			if unknown[c.name]--; unknown[c.name] < 0 {
				m.t.Fatalf("%q is stored as %s, and the ledger lacks it or calls it NOT SENT", c.name, c.id)
			}
			unclaimed = append(unclaimed, c)
		}
	}
	return unclaimed
}

// finish ends the faults. Settle must then find all that was stored, and
// resuming every batch must break nothing.
func (m *model) finish() {
	m.calm = true
	m.land()
	m.restart(0)
	m.settle(0)
	require.Empty(m.t, m.check(), "Settle left these unknown")
	resumed := map[string]bool{}
	for _, it := range m.readLedger() {
		if !resumed[it.batch] && it.State != ledgerfile.Sent && it.State != ledgerfile.Expired {
			resumed[it.batch] = true
			m.resumeBatch(0, it.batch)
		}
	}
	m.check()
}
