package engine

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/sqlite"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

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
			e := &Engine{Settings: s, Ledger: store, Cache: new(lookup.Cache), KeptRules: new(sync.Map)}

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
