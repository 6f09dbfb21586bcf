package journal

import (
	"slices"
	"time"
)

// lastingStates are those that only an entry takes an item out of, and that most
// items end in. The index counts them. Items in any other state are few and are
// counted when someone asks, apart from the expired, which are the remainder.
var lastingStates = [...]State{Sent, Refused, Rejected}

// anyState is the key under which all of a day's items are counted.
const anyState State = "any"

// A tally is what the index holds about the states of one batch.
type tally struct {
	items   int
	lasting [len(lastingStates)]int
	failed  bool
	lapses  time.Time // when its last Ready or Failed item expires
}

// tally judges states before anything has expired, since the fold has no clock.
func (b *Batch) tally() tally {
	t := tally{items: len(b.Items)}
	for i := range b.Items {
		state := b.State(i, time.Time{})
		if n := slices.Index(lastingStates[:], state); n >= 0 {
			t.lasting[n]++
		} else if state == Ready || state == Failed {
			t.failed = t.failed || state == Failed
			if expires := b.Expires(i); expires.After(t.lapses) {
				t.lapses = expires
			}
		}
	}
	return t
}

// retally brings the tables in line with b, which was tallied as was.
func (x *index) retally(b *Batch, was tally) {
	is := b.tally()
	count := func(state State, change int) {
		if change != 0 {
			k := number(b.Sealed.Truncate(day).Unix()) + name(string(state))
			n, _ := itemsByDay.get(x, k)
			itemsByDay.put(x, k, n+change)
		}
	}
	list := func(state State, before, after bool) {
		if before && !after {
			batchesByState.delete(x, b.keyIn(state))
		} else if after && !before {
			batchesByState.put(x, b.keyIn(state), b.ID)
		}
	}
	count(anyState, is.items-was.items)
	for n, state := range lastingStates {
		count(state, is.lasting[n]-was.lasting[n])
		list(state, was.lasting[n] > 0, is.lasting[n] > 0)
	}
	list(Failed, was.failed, is.failed)
	if is.lapses.Equal(was.lapses) {
		return
	}
	if !was.lapses.IsZero() {
		lapsingBatches.delete(x, moment(was.lapses)+number(b.row))
	}
	if !is.lapses.IsZero() {
		lapsingBatches.put(x, moment(is.lapses)+number(b.row), b.ID)
	}
}

// keyIn is b's key in openBatches and batchesByState.
func (b *Batch) keyIn(state State) key { return name(string(state)) + number(b.row) }

// Counts returns how many items are in each state, by the day in UTC on which
// they were sealed. It reads only the batches that are not finished.
func (tx *Tx) Counts() map[time.Time]map[State]int {
	days := map[time.Time]map[State]int{}
	add := func(sealed time.Time, state State, n int) {
		d := sealed.UTC().Truncate(day)
		if days[d] == nil {
			days[d] = map[State]int{}
		}
		if state == anyState {
			days[d][Expired] += n
		} else {
			days[d][state] += n
			days[d][Expired] -= n
		}
	}
	for k, n := range itemsByDay.ascend(tx.index, under("")) {
		for _, state := range append(lastingStates[:], anyState) {
			if k == number(k.number())+name(string(state)) {
				add(time.Unix(k.number(), 0), state, n)
			}
		}
	}
	for _, state := range openStates {
		for _, b := range tx.Open(state) {
			add(b.Sealed, state, len(b.In(tx.Now, state)))
		}
	}
	for _, id := range lapsingBatches.ascend(tx.index, under("").from(moment(tx.Now))) {
		if b := tx.index.batch(id); b != nil {
			add(b.Sealed, Ready, len(b.In(tx.Now, Ready)))
			add(b.Sealed, Failed, len(b.In(tx.Now, Failed)))
		}
	}
	return days
}

type refusalCount struct {
	Guard string
	Count int
}

func (x *index) countRefusals(e *Entry) {
	if e.Type != TypeSeal && e.Type != TypeRefusal {
		return
	}
	var counted []string
	for _, v := range Violations(e.Checks) {
		if !slices.Contains(counted, v.Guard) {
			counted = append(counted, v.Guard)
			c, _ := refusalsByGuard.get(x, hashed(v.Guard))
			refusalsByGuard.put(x, hashed(v.Guard), refusalCount{v.Guard, c.Count + 1})
		}
	}
}

// Refusals returns how many recorded refusals each guard has had a part in.
func (tx *Tx) Refusals() map[string]int {
	counts := map[string]int{}
	for _, c := range refusalsByGuard.ascend(tx.index, under("")) {
		counts[c.Guard] = c.Count
	}
	return counts
}

// Rows returns how many rows the ledger has.
func (tx *Tx) Rows() int64 { return tx.index.mark.Rows }
