package engine

import (
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
)

// A Prospect is what a seal would make of one item.
type Prospect struct {
	batchctx.Write
	State  ledger.State // Refused, AwaitingApproval, Scheduled or Ready
	SendAt time.Time
	IsGate bool
}

// ProspectsOf returns those of the newest items of b, a batch that [Engine.Check] returned.
func ProspectsOf(b *ledger.Batch, results []batchctx.Result) (all []Prospect) {
	isRefused := len(ledger.Violations(results)) > 0
	now := b.Items[len(b.Items)-1].Added
	for _, w := range b.Views(slices.DeleteFunc(b.All(), func(i int) bool { return !b.Items[i].Added.Equal(now) })) {
		p := Prospect{Write: w, State: b.State(w.Index, now), IsGate: b.IsGate(w.Index)}
		if isRefused {
			p.State = ledger.Refused
		} else if due := b.Due(w.Index); due.After(now) {
			p.SendAt = due
		}
		all = append(all, p)
	}
	return all
}

// ProspectsInstead returns what e's policy would have made of the recorded batch b
// when it was sealed. results are that policy's, for writes.
func (e *Engine) ProspectsInstead(tx *ledger.Tx, b *ledger.Batch, writes []batchctx.Write, results []batchctx.Result) (all []Prospect, err error) {
	holds, err := e.holdsOf(tx, b, writes, results, b.Auto != "")
	if err != nil {
		return nil, err
	}
	isRefused := len(ledger.Violations(results)) > 0
	for _, w := range writes {
		h := holds[w.Index]
		p := Prospect{Write: w, State: ledger.Ready, SendAt: e.firstTime(*h, b.Sealed), IsGate: b.IsGate(w.Index)}
		switch {
		case isRefused:
			p.State, p.SendAt = ledger.Refused, time.Time{}
		case h.Ask:
			p.State = ledger.AwaitingApproval
		case !p.SendAt.IsZero():
			p.State = ledger.Scheduled
		}
		all = append(all, p)
	}
	return all, nil
}
