package bench_test

import (
	"slices"
	"testing"
	"time"
)

// A side is one of two things that are compared. prepare is not timed, and
// returns the work that is.
type side struct {
	name    string
	prepare func() (work func())
}

// ready is the prepare of work that needs none.
func ready(work func()) func() func() { return func() func() { return work } }

// compare times subject and base in pairs, taking turns to go first so that a
// machine that drifts favours neither. It reports the median time of each, the
// ratio of the medians and, since a median hides pauses, that of the totals.
func compare(b *testing.B, subject, base side) (subjectTime, baseTime time.Duration) {
	sides := [2]side{subject, base}
	var times [2][]time.Duration
	var totals [2]time.Duration
	for pair := 0; b.Loop(); pair++ {
		for _, i := range [2]int{pair % 2, 1 - pair%2} {
			took := timed(sides[i].prepare())
			times[i], totals[i] = append(times[i], took), totals[i]+took
		}
	}
	subjectTime, baseTime = median(times[0]), median(times[1])
	b.ReportMetric(0, "ns/op") // It would count both sides and their preparation.
	b.ReportMetric(subjectTime.Seconds()*1000, subject.name+"-ms")
	b.ReportMetric(baseTime.Seconds()*1000, base.name+"-ms")
	b.ReportMetric(subjectTime.Seconds()/baseTime.Seconds(), "ratio")
	b.ReportMetric(totals[0].Seconds()/totals[1].Seconds(), "total-ratio")
	return subjectTime, baseTime
}

// warm runs each side n times, for Node's compiler and the connections.
func warm(n int, sides ...side) {
	for range n {
		for _, s := range sides {
			s.prepare()()
		}
	}
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]) / 2
}
