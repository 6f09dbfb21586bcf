package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
)

func TestWhetherACallJoinsAnEqualWrite(t *testing.T) {
	// unanswered is a claim whose only attempt has no answer, and givenUp is
	// one whose sender recorded an unclear answer.
	unanswered := func(kind batchctx.Kind, age time.Duration) *journal.Claim {
		c := claimOf(operation.Create, age)
		c.Writes[0].Kind, c.Writes[0].RKey = kind, "first"
		return c
	}
	givenUp := func(kind batchctx.Kind, age time.Duration) *journal.Claim {
		c := unanswered(kind, age)
		c.Attempts = 0 // With no attempt outstanding, it is not in flight.
		return c
	}
	post, waiting := givenUp(batchctx.KindPost, time.Minute), unanswered(batchctx.KindPost, time.Second)
	for name, tt := range map[string]struct {
		atStart, now *journal.Claim // atStart is nil if the claim is newer than the call
		rkey         string
		attended     bool
		waited       time.Duration
		want         relation
	}{
		"its caller gave up":              {atStart: post, now: post, want: same},
		"that was over a day ago":         {atStart: post, now: givenUp(batchctx.KindPost, 25*time.Hour), want: separate},
		"the caller chose the same rkey":  {atStart: post, now: post, rkey: "first", want: same},
		"the caller chose another rkey":   {atStart: post, now: post, rkey: "second", want: separate},
		"it began after this call":        {now: post, want: separate},
		"a call in this process waits":    {atStart: waiting, now: waiting, attended: true, want: separate},
		"another process may be waiting":  {atStart: waiting, now: waiting, want: undecided},
		"that process got an answer":      {atStart: waiting, now: post, want: separate},
		"that process seems to have died": {atStart: waiting, now: waiting, waited: senderGrace, want: same},
		"a reply is one write for anyone": {now: unanswered(batchctx.KindReply, 0), rkey: "second", attended: true, want: same},
	} {
		w := write{
			attended: func(string) bool { return tt.attended },
			learnt:   learnt{repeatable: map[string]*journal.Claim{"claim": tt.atStart}, waited: map[string]time.Duration{"claim": tt.waited}},
		}
		assert.Equal(t, tt.want, w.relate(operation.Op{Action: operation.Create, RKey: tt.rkey}, tt.now, 0, noon), name)
	}
}
