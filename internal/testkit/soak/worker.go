package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/xrpc"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A worker is an agent that keeps nothing but the ledger from one life to the next.
type worker struct {
	brief
	ledger *ledgerfile.Ledger
	client *xrpc.Client
	remote bool         // client goes to the gateway, for the job in hand
	missed atomic.Bool  // an answer of the gateway's, in this job
	skew   atomic.Int64 // of ledger's clock, as a time.Duration

	// The second client has its own handle on the ledger, and the true time.
	secondLedger *ledgerfile.Ledger
	second       *xrpc.Client

	mu      sync.Mutex
	out     *json.Encoder
	ids     map[string]string // by name, where this job's writes were sent
	deleted map[string]bool   // by URI
}

func work() error {
	ctx, in := context.Background(), json.NewDecoder(os.Stdin)
	w := &worker{out: json.NewEncoder(os.Stdout), deleted: map[string]bool{}}
	err := in.Decode(&w.brief)
	if err != nil {
		return err
	}
	if w.ledger, err = openLedger(ctx, w.Ledger); err != nil {
		return err
	}
	defer w.ledger.Close()
	if w.secondLedger, err = openLedger(ctx, w.Ledger); err != nil {
		return err
	}
	defer w.secondLedger.Close()
	w.ledger.SetClock(func() time.Time { return time.Now().Add(time.Duration(w.skew.Load())) })
	w.client, w.second = w.connect(w.ledger), w.connect(w.secondLedger)

	for {
		var j job
		if err := in.Decode(&j); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := w.do(ctx, j); err != nil {
			return fmt.Errorf("%s of %q: %w", routes()[j.Route].name, j.Deeds[0].names()[0], err)
		}
		w.tell(news{Done: true})
	}
}

const (
	noRepeatGuard  = "some posts are asked for twice, and the guard would hide any other duplicate"
	noHourlyGuards = "a round has more writes than an hour allows"
)

func (w *worker) connect(ledger *ledgerfile.Ledger, opts ...guardedxrpc.Option) *xrpc.Client {
	return guardedxrpc.Wrap(&xrpc.Client{Host: w.Host, Auth: &w.Auth}, append([]guardedxrpc.Option{
		guardedxrpc.WithLedger(ledger), guardedxrpc.AutoSeal(), guardedxrpc.WithRetries(w.Retries, time.Millisecond),
		guardedxrpc.WithWriteLimits(math.MaxInt, math.MaxInt), guardedxrpc.WithoutGuard("repeat", noRepeatGuard),
		guardedxrpc.WithoutGuard("loop", noHourlyGuards), guardedxrpc.WithoutGuard("rate", noHourlyGuards),
	}, opts...)...)
}

// tell ignores a failure, which means that the input has ended too.
func (w *worker) tell(n news) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ids[n.Name] = n.ID
	_ = w.out.Encode(n)
}

func (w *worker) do(ctx context.Context, j job) (err error) {
	w.ids = map[string]string{}
	w.skew.Store(int64(j.Skew))
	if j.Race {
		w.race(ctx)
		return nil
	}
	if j.Meddle {
		if err := w.meddle(ctx); err != nil {
			return err
		}
	}
	var past memory
	if j.Again {
		if past, err = w.recall(ctx, j); err != nil {
			return err
		}
	}
	spare, err := w.sealSpares(ctx, j)
	if err != nil {
		return err
	}
	if err := routes()[j.Route].do(w, ctx, j, past); err != nil {
		return err
	}
	for _, d := range j.Deeds {
		if d.deleted() {
			if err := w.delete(ctx, w.ids[d.Texts[0]]); err != nil {
				return err
			}
		}
	}
	if spare == nil {
		return nil
	}
	return persist(func() error { _, err := guardedxrpc.Resume(ctx, w.client, spare.ID()); return err })
}

// sealSpares seals a second batch of what j asks for twice, or returns nil. It
// is sealed first and sent last, which is the order that makes the PDS keep
// neither of two identical likes.
func (w *worker) sealSpares(ctx context.Context, j job) (batch *batchctx.Batch, err error) {
	var items []batchctx.Item
	for _, d := range j.Deeds {
		if d.Twice {
			items = append(items, batchctx.Record(w.reaction(d)).WithLabel(spareLabel, "yes"))
		}
	}
	if items != nil {
		err = persist(func() (err error) { batch, err = guardedxrpc.Seal(ctx, w.client, items...); return err })
	}
	return batch, err
}

// A memory is what the ledger has of a job.
type memory struct {
	batch string
	sent  map[string]*atproto.RepoStrongRef // by name, and by rkey
}

func (w *worker) recall(ctx context.Context, j job) (memory, error) {
	var names []string
	for _, d := range j.Deeds {
		names = append(names, d.names()...)
	}
	past := memory{sent: map[string]*atproto.RepoStrongRef{}}
	err := w.ledger.History(ctx, time.Time{}, func(r ledgerfile.Receipt) error {
		for _, it := range r.Items {
			if !slices.Contains(names, nameOf(it)) || it.Labels[spareLabel] != "" {
				continue
			}
			// A reply is asked for again blindly, for the library to catch.
			if past.batch = r.Batch; it.State == ledgerfile.Sent && it.Kind != batchctx.KindReply {
				ref := &atproto.RepoStrongRef{Uri: idOf(it), Cid: it.CID}
				past.sent[nameOf(it)], past.sent[it.URI.RecordKey().String()], w.ids[nameOf(it)] = ref, ref, ref.Uri
			}
		}
		return nil
	})
	return past, err
}

// persist is like the function of that name, and lets the second client act
// whenever an outcome is unknown.
func (w *worker) persist(j job, try func() error) error {
	return persist(func() error {
		err := try()
		if errors.Is(err, guardedxrpc.ErrOutcomeUnknown) {
			w.interfere(context.Background(), j) // The call's own context may hold its batch.
		}
		return err
	})
}

// persist calls try until it succeeds. No job gives a guard cause to refuse.
func persist(try func() error) (err error) {
	for range 100 {
		if err = try(); err == nil || errors.Is(err, guardedxrpc.ErrRefused) {
			break
		}
	}
	return err
}
