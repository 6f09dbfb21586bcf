package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A defect is a kind of thing that must never happen.
type defect string

const (
	duplicate  defect = "duplicates"
	lostRow    defect = "lost rows"
	falseState defect = "false states"
	astray     defect = "missing or misplaced"
	undeleted  defect = "deleted and still stored"
	swallowed  defect = "successes without their own record"
	overspent  defect = "budgets exceeded"
	dangling   defect = "records that name what is not stored"
	forbidden  defect = "stored against a rule or a rejection"
)

var errAudit = errors.New("the audit failed")

type verdict struct {
	stored  int
	deleted int
	unsent  map[ledgerfile.State]int // messages, which are never sent on a guess
	defects map[defect][]string
}

func newVerdict() *verdict {
	return &verdict{unsent: map[ledgerfile.State]int{}, defects: map[defect][]string{}}
}

func (v *verdict) find(d defect, format string, args ...any) {
	v.defects[d] = append(v.defects[d], fmt.Sprintf(format, args...))
}

func (e evidence) audit() *verdict {
	v := newVerdict()
	deeds := map[string]deed{}
	for _, j := range e.asked {
		for _, d := range j.Deeds {
			deeds[d.names()[0]] = d
			e.auditDeed(v, d)
		}
	}
	if spent := e.notes * createPoints; spent > raceBudget {
		v.find(overspent, "the race stored %d points' worth, and its budget was %d", spent, raceBudget)
	}
	for name, copies := range e.stored {
		if v.stored += len(copies); len(copies) > max(1, len(deeds[name].RKeys)) {
			v.find(duplicate, "%q is stored %d times", name, len(copies))
		}
		if e.ledger[name] == nil {
			v.find(lostRow, "%q is stored, and the ledger has no item for it", name)
		}
	}
	for _, n := range e.told {
		if !slices.ContainsFunc(e.ledger[n.Name], func(it ledgerfile.ReceiptItem) bool { return idOf(it) == n.ID }) {
			v.find(lostRow, "a worker was told that %q is sent as %s, and the ledger does not say so", n.Name, n.ID)
		}
	}
	for name, items := range e.ledger {
		// A deleted post stays sent, and the PDS keeps one of two equal likes.
		if d := deeds[name]; d.deleted() || d.Twice {
			if !slices.ContainsFunc(items, func(it ledgerfile.ReceiptItem) bool { return it.State == ledgerfile.Sent }) {
				v.find(falseState, "%q was stored, and no item is called sent", name)
			}
			continue
		}
		for _, it := range items {
			there := slices.ContainsFunc(e.stored[name], func(a artifact) bool { return a.id == idOf(it) && a.cid == it.CID })
			if it.State == ledgerfile.Sent && !there {
				v.find(falseState, "%q is called sent as %s, which is not stored", name, idOf(it))
			} else if it.State != ledgerfile.Sent && e.stored[name] != nil && !superseded(it, deeds[name]) {
				v.find(falseState, "%q is stored, and called %s even after Settle", name, it.State)
			}
		}
	}
	return v
}

// superseded reports whether it is a declined try at a post with chosen rkeys.
// A receipt does not show such an item's rkey, and a later batch may have sent it.
func superseded(it ledgerfile.ReceiptItem, d deed) bool {
	return d.RKeys != nil && it.State == ledgerfile.Failed
}

// auditDeed checks that d was done, and that each post answers the one before.
func (e evidence) auditDeed(v *verdict, d deed) {
	copies := e.stored[d.names()[0]]
	if d.deleted() {
		if v.deleted++; copies != nil {
			v.find(undeleted, "%q was deleted, and is stored as %s", d.Texts[0], copies[0].id)
		}
		return
	}
	for _, rkey := range d.RKeys {
		if !slices.ContainsFunc(copies, func(a artifact) bool { return strings.HasSuffix(a.id, "/"+rkey) }) {
			v.find(swallowed, "the call for %q under the rkey %s succeeded, and nothing is stored there", d.Texts[0], rkey)
		}
	}
	parent := ""
	if d.Kind == batchctx.KindReply {
		parent = d.Target.Uri + d.Target.Cid
	}
	for _, name := range d.names() {
		switch copies, items := e.stored[name], e.ledger[name]; {
		case copies == nil && items != nil && d.Kind == batchctx.KindMessage:
			v.unsent[items[0].State]++
		case copies == nil:
			v.find(astray, "%q is not stored", name)
			return
		case copies[0].parent != parent:
			v.find(astray, "%q answers %q, not %q", name, copies[0].parent, parent)
			return
		default:
			parent = copies[0].id + copies[0].cid
		}
	}
}

// report prints the figures, and returns an error if there is any defect.
func (v *verdict) report(w io.Writer) error {
	fmt.Fprintf(w, "stored: %d\nstored and then deleted: %d\n", v.stored, v.deleted)
	for _, state := range slices.Sorted(maps.Keys(v.unsent)) {
		fmt.Fprintf(w, "messages that never arrived and are %s: %d\n", state, v.unsent[state])
	}
	for _, d := range []defect{duplicate, lostRow, falseState, astray, undeleted, swallowed, overspent, dangling, forbidden} {
		found := slices.Sorted(slices.Values(v.defects[d]))
		fmt.Fprintf(w, "%s: %d\n", d, len(found))
		for _, example := range found[:min(len(found), 10)] {
			fmt.Fprintln(w, "  "+example)
		}
	}
	if len(v.defects) > 0 {
		return errAudit
	}
	return nil
}
