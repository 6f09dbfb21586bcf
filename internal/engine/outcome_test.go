package engine

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

func denied(status int) Delivery {
	return Delivery{Response: &Response{Status: status}, Err: &lookup.Denial{Status: status}}
}

func TestWhatAnAttemptComesTo(t *testing.T) {
	lost, absent := Delivery{Err: errors.New("EOF")}, evidence{absent: true, reason: errors.New("not there")}
	for name, tt := range map[string]struct {
		delivery Delivery
		found    evidence

		state    ledger.State
		relayed  bool
		err      error
		canRetry bool
	}{
		"accepted":                {delivery: Delivery{Response: &Response{Status: 200}}, state: ledger.Sent, relayed: true},
		"turned down":             {delivery: denied(400), state: ledger.Failed, relayed: true},
		"turned down, but stored": {delivery: denied(400), found: evidence{stored: true}, state: ledger.Sent},
		"never connected":         {delivery: Delivery{Err: errors.New("refused"), NeverConnected: true}, state: ledger.Failed, err: ErrUnavailable, canRetry: true},
		"lost, and stored":        {delivery: lost, found: evidence{stored: true}, state: ledger.Sent},
		"lost, and absent":        {delivery: lost, found: absent, state: ledger.Unknown, err: ErrOutcomeUnknown, canRetry: true},
		"lost, and no search":     {delivery: lost, found: evidence{failed: true, reason: errors.New("down")}, state: ledger.Unknown, err: ErrOutcomeUnknown},
		"a 502, and absent":       {delivery: denied(502), found: absent, state: ledger.Unknown, err: ErrOutcomeUnknown, canRetry: true},
		"a redirect":              {delivery: denied(307), found: absent, state: ledger.Unknown, err: ErrOutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			state := outcomeOf(tt.delivery, nil, tt.found, claimOf(operation.Create, 0)).State
			end := endingOf("batch", tt.delivery, tt.found, state, true)
			assert.Equal(t, tt.state, state)
			assert.Equal(t, tt.relayed, end.response != nil)
			assert.ErrorIs(t, end.err, tt.err)
			assert.Equal(t, tt.canRetry, end.canRetry)
		})
	}
}

func TestWhenACallTriesAgain(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	settings := &Settings{Retries: 2, Backoff: func(n int) time.Duration { return time.Millisecond << n }}
	call := func(action operation.Action) Call {
		return Call{Request: operation.Request{Ops: []operation.Op{{Action: operation.Create}, {Action: action}}}}
	}
	create, canRetry := call(operation.Create), ending{canRetry: true}
	throttled := func(seconds string) ending {
		return ending{response: &Response{Status: 429, Header: map[string][]string{"Retry-After": {seconds}}}}
	}
	for name, tt := range map[string]struct {
		write write
		end   ending
		wait  time.Duration // 0 for no retry
	}{
		"the first retry":         {write{Call: create}, canRetry, time.Millisecond},
		"the second":              {write{Call: create, retries: 1}, canRetry, 2 * time.Millisecond},
		"none is left":            {write{Call: create, retries: 2}, canRetry, 0},
		"it may be stored":        {write{Call: create}, ending{}, 0},
		"a delete is among them":  {write{Call: call(operation.Delete)}, canRetry, 0},
		"OAuth":                   {write{Call: Call{OneAttempt: true}}, canRetry, 0},
		"a short 429":             {write{Call: create}, throttled("3"), 3 * time.Second},
		"a 429 past the deadline": {write{Call: create}, throttled("25"), 0},
		"a 429 with no time":      {write{Call: create}, throttled(""), 0},
	} {
		wait, again := tt.write.retryAfter(ctx, tt.end, settings)
		if assert.Equal(t, tt.wait > 0, again, name) && again {
			assert.Equal(t, tt.wait, wait, name)
		}
	}
}
