package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

// claimOf returns a claim whose first attempt began age ago and has no answer.
func claimOf(action operation.Action, age time.Duration) *ledger.Claim {
	return ledger.NewClaim(&ledger.Entry{Claim: "claim", At: noon.Add(-age), Writes: []ledger.Write{{Op: operation.Op{Action: action}}}})
}

func TestNextStep(t *testing.T) {
	young, old, put := claimOf(operation.Create, time.Second), claimOf(operation.Create, time.Minute), claimOf(operation.Put, time.Minute)
	sent, ready := match{state: ledger.Sent}, match{state: ledger.Ready}
	unknown := func(c *ledger.Claim) match { return match{state: ledger.Unknown, claim: c} }
	searched := func(found evidence) map[string]evidence { return map[string]evidence{"claim": found} }
	absent := searched(evidence{attempts: 1, absent: true})

	for name, tt := range map[string]struct {
		write   write
		want    step
		givesUp error
	}{
		"all is sent":           {write: write{matches: matches{sent, sent}}, want: step{action: respond}},
		"part is not sent":      {write: write{matches: matches{sent, ready}}, want: step{action: gather}},
		"something comes first": {write: write{matches: matches{sent, {state: ledger.Sent, first: step{action: lookAfter}}}}, want: step{action: lookAfter}},
		"a sender is waiting":   {write: write{matches: matches{ready, unknown(young)}}, want: step{action: waitForSender, claim: young}},
		"a sender seems dead":   {write: write{matches: matches{unknown(old)}}, want: step{action: search, claim: old}},
		"the clock stands still": {
			write: write{matches: matches{unknown(young)}, waited: map[string]time.Duration{"claim": senderGrace}},
			want:  step{action: search, claim: young},
		},
		"nothing is stored": {write: write{matches: matches{ready, unknown(old)}, searches: absent}, want: step{action: gather, claim: old}},
		"it was tried again since the search": {
			write: write{matches: matches{unknown(old)}, searches: searched(evidence{attempts: 0, absent: true})},
			want:  step{action: search, claim: old},
		},
		"the search proved nothing": {
			write:   write{matches: matches{unknown(old)}, searches: searched(evidence{attempts: 1, reason: errors.New("no answer")})},
			givesUp: ErrOutcomeUnknown,
		},
		"the claim was lost to damage": {write: write{matches: matches{unknown(nil)}}, givesUp: ErrOutcomeUnknown},
		"the caller repeats a put":     {write: write{matches: matches{unknown(put)}, searches: absent}, want: step{action: gather, claim: put}},
		"Resume meets a put": {
			write:   write{Call: Call{Part: Part{unknown: true}}, matches: matches{unknown(put)}, searches: absent},
			givesUp: ErrOutcomeUnknown,
		},
		"the OAuth proof is spent": {write: write{Call: Call{OneAttempt: true}, attempts: 1, matches: matches{sent, ready}}, givesUp: ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := tt.write.next(noon)
			require.ErrorIs(t, err, tt.givesUp)
			require.Equal(t, tt.want, got)
		})
	}
}

// No HTTP and no platform are needed to drive a write.
func TestWhatIsRecordedBeforeAWriteLeaves(t *testing.T) {
	for name, tt := range map[string]struct {
		before   []ledger.Entry
		text     string
		approval policy.Approval
		points   int

		recorded []ledger.Type
		err      error
	}{
		"a claim":                    {text: "Hi.", points: 3, recorded: []ledger.Type{ledger.TypeSeal, ledger.TypeClaim}},
		"a refusal":                  {text: strings.Repeat("a", 301), points: 3, recorded: []ledger.Type{ledger.TypeSeal}, err: ErrRefused},
		"a draft for the owner":      {text: "Hi.", points: 3, approval: policy.ApproveAll, recorded: []ledger.Type{ledger.TypeSeal}, err: ErrAwaitingApproval},
		"nothing in a pause":         {before: []ledger.Entry{{Type: ledger.TypePause}}, text: "Hi.", points: 3, err: ErrPaused},
		"nothing that can never fit": {text: "Hi.", points: 2, err: ErrRefused},
	} {
		t.Run(name, func(t *testing.T) {
			store := sqlite.Memory()
			require.NoError(t, store.Append(t.Context(), tt.before...))
			s := &Settings{Policy: policy.Default(), Hourly: tt.points, Daily: tt.points}
			s.Policy.Approval = cmp.Or(tt.approval, policy.ApproveNone)
			e := &Engine{Settings: *s, Ledger: store, Cache: new(lookup.Cache), KeptRules: new(sync.Map)}

			op, err := operation.NewRecord(operation.Op{Action: operation.Create, Collection: operation.Posts}, []byte(`{"text":"`+tt.text+`"}`))
			require.NoError(t, err)
			var recorded []ledger.Type
			note := func() {
				require.NoError(t, store.Entries(t.Context(), func(e *ledger.Entry) error { recorded = append(recorded, e.Type); return nil }))
			}
			_, err = e.Write(t.Context(), Call{
				Request: operation.Request{Route: operation.CreateRecord, Repo: "did:web:agent.test", Ops: []operation.Op{op}},
				Deliver: func(context.Context, []byte) Delivery { note(); return Delivery{Response: &Response{Status: 200}} },
			})
			require.ErrorIs(t, err, tt.err)
			if err != nil {
				note()
			}
			require.Equal(t, fmt.Sprint(tt.recorded), fmt.Sprint(recorded[len(tt.before):]))
		})
	}
}
