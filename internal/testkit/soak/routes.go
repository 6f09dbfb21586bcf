package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A route is one way for an agent's writes to reach the engine.
type route struct {
	name string
	// choosesKeys means that the agent can name a new record's rkey, and make
	// equal calls without sealing them first.
	choosesKeys bool
	// sendsAtOnce means that all the posts of a job go in one request.
	sendsAtOnce bool
	// remote means that the writes go by way of a gateway, which is killed too.
	remote bool
	// do sees a job through, whatever errors it meets. past is what the ledger
	// has of the job from a process that was killed.
	do func(w *worker, ctx context.Context, j job, past memory) error
}

// routes lists every route. The plan spreads jobs evenly over them, and the
// audit is the same for all, so a further one needs only a row here.
func routes() []route {
	return []route{
		{name: "Send", do: (*worker).bySend, sendsAtOnce: true},
		{name: "Seal", do: (*worker).bySeal},
		{name: "AutoSeal", do: (*worker).byAutoSeal, choosesKeys: true},
		{name: "Gateway", do: (*worker).byGateway, choosesKeys: true, remote: true},
	}
}

func (w *worker) byAutoSeal(ctx context.Context, j job, past memory) error {
	return w.callIndigo(ctx, j, past.sent)
}

// bySeal seals the job, and then makes an indigo call for each write.
func (w *worker) bySeal(ctx context.Context, j job, past memory) error {
	if past.batch != "" {
		return w.bySend(ctx, j, past)
	}
	var batch *batchctx.Batch
	if err := persist(func() (err error) { batch, err = guardedxrpc.Seal(ctx, w.client, w.items(j)...); return err }); err != nil {
		return err
	}
	// If another process resumed the batch, an unknown post may have left in one
	// request with others. The error then says to resume the batch.
	if err := w.callIndigo(batchctx.NewContext(ctx, batch), j, nil); !errors.Is(err, guardedxrpc.ErrOutcomeUnknown) {
		return err
	}
	return w.bySend(ctx, j, memory{batch: batch.ID()})
}

// bySend sends j, or resumes its batch, until only unknown messages are left.
func (w *worker) bySend(ctx context.Context, j job, past memory) error {
	batch := past.batch
	return w.persist(j, func() (err error) {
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
