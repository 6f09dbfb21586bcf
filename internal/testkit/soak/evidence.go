package main

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// evidence is four accounts of one run. Its maps are by a write's name.
type evidence struct {
	asked  []job
	told   []news
	ledger map[string][]ledgerfile.ReceiptItem
	stored map[string][]artifact
	notes  int // stored in the race for the budget
}

// An artifact is a record or a message on the PDS.
type artifact struct {
	id, cid string
	parent  string // its URI and CID
	subject string // likewise
}

func nameOf(it ledgerfile.ReceiptItem) string { return cmp.Or(it.Text, it.Target) }

func idOf(it ledgerfile.ReceiptItem) string { return cmp.Or(it.URI.String(), it.MessageID) }

// gather ends the faults and settles the ledger, which sends nothing. It then
// reads the ledger afresh, and the PDS with no guard.
func (s *stage) gather(ctx context.Context) (evidence, error) {
	s.calm()
	e := evidence{asked: s.jobs, told: s.told, ledger: map[string][]ledgerfile.ReceiptItem{}}
	ledger, err := openLedger(ctx, s.brief.Ledger)
	if err != nil {
		return e, err
	}
	defer ledger.Close()
	if _, err := guardedxrpc.Settle(ctx, guardedxrpc.Wrap(s.agent.Client(), guardedxrpc.WithLedger(ledger))); err != nil {
		return e, err
	}
	err = ledger.History(ctx, time.Time{}, func(r ledgerfile.Receipt) error {
		for _, it := range r.Items {
			if it.Kind != batchctx.KindDelete && nameOf(it) != "" { // A note has no name.
				e.ledger[nameOf(it)] = append(e.ledger[nameOf(it)], it)
			}
		}
		return nil
	})
	if err != nil {
		return e, err
	}
	raced, err := s.agent.Records(ctx, notes)
	if err != nil {
		return e, err
	}
	e.notes = len(raced)
	e.stored, err = s.stored(ctx)
	return e, err
}

func (s *stage) stored(ctx context.Context) (map[string][]artifact, error) {
	stored := map[string][]artifact{}
	for _, collection := range []string{posts, likes, reposts} {
		records, err := s.agent.Records(ctx, collection)
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			var v struct {
				Text    string
				Subject struct{ URI, CID string }
				Reply   struct{ Parent struct{ URI, CID string } }
			}
			if err := json.Unmarshal(r.Value, &v); err != nil {
				return nil, err
			}
			if name := cmp.Or(v.Text, v.Subject.URI); r.URI != s.brief.Root.Uri {
				stored[name] = append(stored[name], artifact{r.URI, r.CID, v.Reply.Parent.URI + v.Reply.Parent.CID, v.Subject.URI + v.Subject.CID})
			}
		}
	}
	if s.mock != nil {
		for _, m := range s.mock.Messages(s.brief.Convo) {
			stored[m.Text] = append(stored[m.Text], artifact{id: m.ID})
		}
	}
	return stored, nil
}
