package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/xrpc"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A worker is an agent that keeps nothing but the ledger from one life to the next.
type worker struct {
	brief
	ledger *ledgerfile.Ledger
	client *xrpc.Client
	out    *json.Encoder
}

func work() error {
	ctx, in := context.Background(), json.NewDecoder(os.Stdin)
	w := worker{out: json.NewEncoder(os.Stdout)}
	err := in.Decode(&w.brief)
	if err != nil {
		return err
	}
	if w.ledger, err = ledgerfile.Open(w.Ledger); err != nil {
		return err
	}
	defer w.ledger.Close()
	w.client = guardedxrpc.Wrap(&xrpc.Client{Host: w.Host, Auth: &w.Auth},
		guardedxrpc.WithLedger(w.ledger), guardedxrpc.AutoSeal(), guardedxrpc.WithRetries(3, time.Millisecond),
		guardedxrpc.WithWriteLimits(math.MaxInt, math.MaxInt), guardedxrpc.WithGuard(guards.Loop{Max: math.MaxInt}))

	for {
		var j job
		if err := in.Decode(&j); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := w.do(ctx, j); err != nil {
			return fmt.Errorf("%s of %q: %w", j.Style, j.Deeds[0].names()[0], err)
		}
		w.tell(news{Done: true})
	}
}

// tell ignores a failure, which means that the input has ended too.
func (w *worker) tell(n news) { _ = w.out.Encode(n) }

func (w *worker) do(ctx context.Context, j job) (err error) {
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
	switch {
	case j.Style == byAutoSeal:
		return w.callIndigo(ctx, j, past.sent)
	case j.Style == bySend || past.batch != "":
		return w.send(ctx, j, past.batch)
	}
	var batch *batchctx.Batch
	if err := persist(func() (err error) { batch, err = guardedxrpc.Seal(ctx, w.client, w.items(j)...); return err }); err != nil {
		return err
	}
	return w.callIndigo(batchctx.NewContext(ctx, batch), j, nil)
}

// send sends j, or resumes its batch, until only unknown messages are left.
func (w *worker) send(ctx context.Context, j job, batch string) error {
	return persist(func() (err error) {
		var r ledgerfile.Receipt
		if batch == "" {
			r, err = guardedxrpc.Send(ctx, w.client, w.items(j)...)
			batch = r.Batch
		} else {
			r, err = guardedxrpc.Resume(ctx, w.client, batch)
		}
		finished := len(r.Items) > 0
		for _, it := range r.Items {
			if it.State == ledgerfile.Sent {
				w.tell(news{Name: nameOf(it), ID: idOf(it)})
			} else if it.State != ledgerfile.Unknown || it.Kind != batchctx.KindMessage {
				finished = false
			}
		}
		if finished {
			return nil
		}
		return cmp.Or(err, fmt.Errorf("no error, and %s", r.Summary()))
	})
}

// meddle resumes the newest batch with an unknown item, which most often is a
// request that another process has in flight. It leaves AutoSeal's alone: their
// sender would ask again for what is by then sent, which means a second copy.
func (w *worker) meddle(ctx context.Context) error {
	open, err := w.ledger.Unsettled(ctx)
	for _, r := range slices.Backward(open) {
		if r.Items[0].Labels[styleLabel] != "" {
			_, _ = guardedxrpc.Resume(ctx, w.client, r.Batch) // Its own process sees it through.
			break
		}
	}
	return err
}

// A memory is what the ledger has of a job.
type memory struct {
	batch string
	sent  map[string]*atproto.RepoStrongRef // by name
}

func (w *worker) recall(ctx context.Context, j job) (memory, error) {
	var names []string
	for _, d := range j.Deeds {
		names = append(names, d.names()...)
	}
	past := memory{sent: map[string]*atproto.RepoStrongRef{}}
	err := w.ledger.History(ctx, time.Time{}, func(r ledgerfile.Receipt) error {
		for _, it := range r.Items {
			if !slices.Contains(names, nameOf(it)) {
				continue
			}
			// A reply is asked for again blindly, for the library to catch.
			if past.batch = r.Batch; it.State == ledgerfile.Sent && it.Kind != batchctx.KindReply {
				past.sent[nameOf(it)] = &atproto.RepoStrongRef{Uri: idOf(it), Cid: it.CID}
			}
		}
		return nil
	})
	return past, err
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
