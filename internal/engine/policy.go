package engine

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// usePolicyOf chooses the policy for a write under a sealed batch: the client's
// own or, where that is asked for, the one that the seal recorded.
func (e *Engine) usePolicyOf(ctx context.Context, w *write) error {
	b, err := e.Ledger.Batch(ctx, w.Batch)
	if err != nil {
		return LedgerError(w.Batch, err)
	}
	p, missingGuard, err := e.policyFor(ctx, b, w.Part.sealedPolicy)
	e.usePolicy(p)
	w.missingGuard = missingGuard
	return err
}

// policyFor returns the policy to judge b by. missingGuard says that nothing of b
// may be sent from here, because its seal names a guard in Go that this client
// does not have.
func (e *Engine) policyFor(ctx context.Context, b *ledger.Batch, sealed bool) (p *policy.Policy, missingGuard, err error) {
	if len(b.Policy) == 0 {
		return e.Policy, nil, nil // The client's own is the default, refined.
	}
	recorded, lacks, err := policy.Restore(b.Policy, e.Policy)
	if err != nil {
		return e.Policy, nil, Unavailable(err)
	}
	if lacks = recorded.Refusing(lacks); lacks != nil {
		missingGuard = Unavailable(fmt.Errorf("batch %s was sealed under %q, which is Go code that this program lacks; the agent that sealed it can send it", b.ID, lacks))
	}
	if !sealed && !e.SealedPolicy {
		return e.Policy, missingGuard, nil
	}
	e.Live.Tighten(recorded)
	p, err = e.Choice.Refine(recorded)
	if err == nil {
		err = p.LoadHouseRules(func(id string) (jsontext.Value, error) {
			record, err := e.Ledger.Note(ctx, policy.RulesNote+id)
			return jsontext.Value(record), err
		})
	}
	return p, missingGuard, Unavailable(err)
}

// keepRules gives the ledger the policy's house rules, which a seal names only by their
// hash. A client does so once for each set.
func (e *Engine) keepRules(ctx context.Context) error {
	id, record := e.Policy.HouseRulesRecord()
	if _, isKept := e.KeptRules.Load(id); id == "" || isKept {
		return nil
	}
	if err := e.Ledger.SetNote(ctx, policy.RulesNote+id, string(record)); err != nil {
		return Unavailable(err)
	}
	e.KeptRules.Store(id, true)
	return nil
}
