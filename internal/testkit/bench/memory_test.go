package bench_test

import (
	"net/http"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/mockpds"
)

// BenchmarkLongRun has one client answer a new reader every minute for two
// weeks of the ledger's time, and compares the most memory held in each week.
func BenchmarkLongRun(b *testing.B) {
	for b.Loop() {
		s, a, ledger, now := newStage(), author{}, open(b, tempPath(b)), time.Now()
		ledger.SetClock(func() time.Time { return now })
		client, before := guard(s.client(), ledger), held()
		var most [2]float64
		for hour := range 14 * 24 {
			for range 60 {
				send(b, client, a.replies(s.posts(1))...)
				now = now.Add(time.Minute)
			}
			// What the server remembers is not the agent's memory.
			s.pds = mockpds.NewServer()
			client.Auth = s.client().Auth
			week := hour / (7 * 24)
			most[week] = max(most[week], held()-before)
		}
		b.ReportMetric(most[0], "week1-MB")
		b.ReportMetric(most[1], "week2-MB")
		b.ReportMetric(most[1]/most[0], "ratio")
	}
}

// BenchmarkUnknown measures the memory of a process that opens a ledger of 100,000
// unknown posts and sends one more.
func BenchmarkUnknown(b *testing.B) {
	const items, copies = 100, 1000
	s, a, l := newStage(), author{}, open(b, tempPath(b))
	c := s.client()
	c.Client.Transport = roundTripFunc(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodPost {
			return &http.Response{StatusCode: http.StatusBadGateway, Body: http.NoBody, Request: r}, nil
		}
		return s.pds.RoundTrip(r)
	})
	client := guardedxrpc.Wrap(c, guardedxrpc.WithLedger(l), guardedxrpc.AutoSeal(), guardedxrpc.WithRetries(0, time.Millisecond))
	for range items {
		require.ErrorIs(b, create(b.Context(), client, a.text(), nil), guardedxrpc.ErrOutcomeUnknown)
	}
	rows := rowsOf(b, l)
	path := store(b, repeat(rows, items*pace, copies*len(rows)))

	for b.Loop() {
		require.NoError(b, l.Close())
		heap, process := peak(func() {
			l = open(b, path)
			send(b, guard(s.client(), l), a.replies(s.posts(1))...)
		})
		b.ReportMetric(held(), "held-MB")
		b.ReportMetric(heap, "peak-held-MB")
		b.ReportMetric(process, "peak-process-MB")
	}
	unknown, err := l.Unsettled(b.Context())
	require.NoError(b, err)
	require.Len(b, unknown, copies)
}

// held returns the megabytes of heap that are in use after a collection.
func held() float64 {
	runtime.GC()
	runtime.GC() // A sync.Pool lasts for two.
	heap, _ := inUse()
	return heap
}

// peak returns the most that inUse gives while work runs.
func peak(work func()) (heap, process float64) {
	debug.FreeOSMemory()
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for tick := time.Tick(5 * time.Millisecond); ; {
			select {
			case <-stop:
				return
			case <-tick:
				h, p := inUse()
				heap, process = max(heap, h), max(process, p)
			}
		}
	}()
	defer func() { close(stop); <-stopped }()
	work()
	return
}

// inUse returns, in megabytes, the heap that the last collection found alive
// and all that the runtime has from the system, garbage included.
func inUse() (heap, process float64) {
	s := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(s)
	return float64(s[0].Value.Uint64()) / 1e6, float64(s[1].Value.Uint64()-s[2].Value.Uint64()) / 1e6
}
