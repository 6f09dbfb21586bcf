package modeltest_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// An invariant is the short name of a promise that the test checks.
type invariant string

const (
	storedOnce   invariant = "once"    // nothing is stored twice, unless the agent asked for a further copy
	safeAdvice   invariant = "advice"  // a caller who follows the error's advice never causes a second copy
	ownRecord    invariant = "own"     // a call that returned success has its own record
	staysDeleted invariant = "deleted" // what was deleted stays deleted
	oneLike      invariant = "like"    // a like leaves exactly one record
	trueLedger   invariant = "ledger"  // the ledger agrees with the PDS
	withinBudget invariant = "budget"  // batches keep within the budget, and the budget refills
)

var only invariant

func init() {
	flag.Func("invariant", "check only this one of once, advice, own, deleted, like, ledger and budget", func(name string) error {
		if only = invariant(name); !slices.Contains([]invariant{storedOnce, safeAdvice, ownRecord, staysDeleted, oneLike, trueLedger, withinBudget}, only) {
			return fmt.Errorf("there is no invariant %q", name)
		}
		return nil
	})
}

func (m *model) broken(inv invariant, format string, args ...any) {
	if only == "" || only == inv {
		m.t.Fatalf("invariant %q is broken: %s", inv, fmt.Sprintf(format, args...))
	}
}

// requireStored checks a write that the ledger or a call has called sent.
func (m *model) requireStored(it entry) {
	m.observe()
	m.requireSeen(it)
}

func (m *model) requireSeen(it entry) {
	if it.Kind == batchctx.KindDelete {
		if slices.ContainsFunc(m.seen, func(a *artifact) bool { return a.id == it.Target && !a.gone }) {
			m.broken(staysDeleted, "%q is called sent, and the record is stored", it.name)
		}
		return
	}
	copies := m.copies(it.name)
	if it.Kind == batchctx.KindLike && len(copies) == 0 {
		return // checkLikes reports it.
	}
	// The PDS keeps one like of a subject, so one can be replaced before it is
	// seen. A person who resolves a message does not give its ID.
	anyCopy := it.Kind == batchctx.KindLike && m.content(it.name).askedAgain || it.Kind == batchctx.KindMessage && it.id == "" && m.content(it.name).resolved
	if !slices.ContainsFunc(copies, func(a *artifact) bool { return anyCopy || a.id == it.id && a.cid == it.CID }) {
		m.broken(trueLedger, "%q is called sent as %s %s, and the PDS has had %v", it.name, it.id, it.CID, copies)
	}
}

// check compares the ledger with the PDS between steps. It returns the stored
// copies that only an unknown item accounts for.
func (m *model) check() (unsettled []*artifact) {
	m.observe()
	unsettled = m.checkLedger()
	m.checkCopies()
	m.checkDeletions()
	m.checkLikes()
	return unsettled
}

func (m *model) checkLedger() (unsettled []*artifact) {
	sent, unknown, withoutID := map[string]bool{}, map[string]int{}, map[string]int{}
	for _, it := range m.ledger() {
		key := fmt.Sprint(it.batch, "/", it.Index)
		if id, ok := m.final[key]; ok && (it.State != ledgerfile.Sent || id != "" && id != it.id) {
			m.broken(trueLedger, "item %s was sent as %s, and is now %s %s", key, id, it.State, it.id)
		}
		switch it.State {
		case ledgerfile.Sent:
			m.requireSeen(it)
			if sent[it.id], m.final[key] = true, it.id; it.id == "" {
				withoutID[it.name]++
			}
		case ledgerfile.Unknown:
			unknown[it.name]++
		}
	}

	parents := map[string]bool{"": true}
	for _, r := range m.reader.Posts() {
		parents[r.URI+r.CID] = true
	}
	for _, a := range m.seen {
		parents[a.id+a.cid] = true
	}
	for _, a := range m.seen {
		if !parents[a.parent] {
			m.broken(trueLedger, "%q answers %s, which was never stored", a.name, a.parent)
		}
		switch {
		case a.gone || sent[a.id]:
		case withoutID[a.name] > 0:
			withoutID[a.name]--
		case unknown[a.name] > 0:
			unknown[a.name]--
			unsettled = append(unsettled, a)
		default:
			m.broken(trueLedger, "%q is stored as %s, and the ledger lacks it or calls it NOT SENT", a.name, a.id)
		}
	}
	return unsettled
}

// checkCopies counts deleted copies too, so that a deletion cannot hide a second one.
func (m *model) checkCopies() {
	count, most := map[[2]string]int{}, map[string]int{}
	for _, a := range m.seen {
		if a.gone && a.isLike() {
			continue
		}
		c, same := m.content(a.name), [2]string{a.name, a.parent}
		count[same]++
		most[a.name] = max(most[a.name], count[same])
		switch {
		case count[same] <= 1+c.extra:
		case c.advised:
			m.broken(safeAdvice, "%q is stored %d times, since a call that got ErrOutcomeUnknown was repeated", a.name, count[same])
		default:
			m.broken(storedOnce, "%q is stored %d times", a.name, count[same])
		}
	}
	// A copy that was allowed and can no longer arrive must not excuse a later one.
	for name, n := range most {
		c := m.content(name)
		if c.extra = max(c.extra, n-1); len(m.itemsOf(name, ledgerfile.Unknown)) == 0 {
			c.extra, c.advised = n-1, false
		}
	}
}

func (m *model) checkDeletions() {
	for _, a := range m.seen {
		switch {
		case a.deleted && !a.gone:
			m.broken(staysDeleted, "%q was deleted, and is stored again as %s", a.name, a.id)
		case !a.gone:
		case a.isLike(): // Another like may have replaced it.
			a.deleted = len(m.itemsOf(deletionOf(a.id), ledgerfile.Sent)) > 0
		case m.content(a.name).deleteAsked:
			a.deleted = true
		default:
			m.broken(trueLedger, "%q is gone from %s, and nobody deleted it", a.name, a.id)
		}
	}
}

func (m *model) checkLikes() {
	for _, it := range m.ledger() {
		if it.Kind != batchctx.KindLike || it.State != ledgerfile.Sent {
			continue
		}
		stored := slices.DeleteFunc(m.copies(it.name), func(a *artifact) bool { return a.gone })
		if len(stored) > 1 || len(stored) == 0 && !m.content(it.name).deleteAsked {
			m.broken(oneLike, "the like of %s is called sent, and the PDS has %d", it.name, len(stored))
		}
	}
}

// finish ends the faults. Settle must then find all that was stored, and
// resuming every batch must break nothing.
func (m *model) finish() {
	m.calm = true
	m.land()
	m.restart(0)
	m.settle(0)
	for _, a := range m.check() {
		// Nothing tells which of two equal messages is the one that arrived.
		if isRecord := strings.HasPrefix(a.id, "at://"); isRecord || m.content(a.name).extra == 0 {
			m.broken(trueLedger, "%q is stored as %s, and Settle left it unknown", a.name, a.id)
		}
	}
	resumed := map[string]bool{}
	for _, it := range m.readLedger() {
		if !resumed[it.batch] && it.State != ledgerfile.Sent && it.State != ledgerfile.Expired {
			resumed[it.batch] = true
			m.resumeBatch(0, it.batch)
		}
	}
	m.check()
}
