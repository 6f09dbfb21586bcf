package engine

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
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
		"all is sent":           {write: write{matches: matches{sent, sent}}, want: step{action: answer}},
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
