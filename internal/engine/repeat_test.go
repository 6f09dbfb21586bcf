package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
)

func TestWhetherARequestRepeatsAnEarlierOne(t *testing.T) {
	quiet, deleted := &lookup.Since{}, &lookup.Since{Changed: true, Gone: true}
	answered, followed := &lookup.Since{Answered: true}, &lookup.Since{Followed: true}
	for name, tt := range map[string]struct {
		earlier earlier
		want    verdict
	}{
		"a draft waits, for a week":          {earlier{state: ledger.AwaitingApproval, isDraft: true, age: 168 * time.Hour}, isRepeat},
		"it was refused":                     {earlier{state: ledger.Refused, caller: lacksResult}, isNew},
		"its caller gave up":                 {earlier{state: ledger.Unknown, caller: lacksResult}, isRepeat},
		"that was over a day ago":            {earlier{state: ledger.Unknown, caller: lacksResult, age: 25 * time.Hour}, isNew},
		"the caller chose another rkey":      {earlier{state: ledger.Unknown, caller: lacksResult, hasOtherKey: true}, isNew},
		"its caller is still waiting":        {earlier{state: ledger.Unknown, caller: isWaiting}, isNew},
		"another process may be waiting":     {earlier{state: ledger.Unknown, caller: mayBeWaiting}, mustWait},
		"a reply is one write for anyone":    {earlier{state: ledger.Unknown, caller: isWaiting, isUnique: true}, isRepeat},
		"its caller has the result":          {earlier{state: ledger.Sent, caller: hasResult}, isNew},
		"no result is given unseen":          {earlier{state: ledger.Sent, isDraft: true}, mustCheck},
		"a draft went out":                   {earlier{state: ledger.Sent, isDraft: true, since: quiet}, isRepeat},
		"and was deleted":                    {earlier{state: ledger.Sent, isDraft: true, isSameRecord: true, since: deleted}, isNew},
		"and its delete waits":               {earlier{state: ledger.Sent, isDraft: true, awaitsChange: true}, isNew},
		"and another post followed":          {earlier{state: ledger.Sent, isDraft: true, caller: lacksResult, since: quiet, laterPost: true}, isNew},
		"but the time in it is the same":     {earlier{state: ledger.Sent, isDraft: true, isSameRecord: true, since: quiet, laterPost: true}, isRepeat},
		"a message's answer was lost":        {earlier{state: ledger.Sent, isMessage: true, mayBeResent: true, since: quiet}, isRepeat},
		"the account wrote again":            {earlier{state: ledger.Sent, isMessage: true, mayBeResent: true, since: followed}, isNew},
		"the customer wrote again":           {earlier{state: ledger.Sent, isMessage: true, caller: lacksResult, since: answered}, isNew},
		"unknown, and told to ask again":     {earlier{state: ledger.Sent, isMessage: true, caller: lacksResult, since: followed}, isRepeat},
		"a post was rejected":                {earlier{state: ledger.Rejected, isDraft: true}, isRepeat},
		"a rejected message, a new question": {earlier{state: ledger.Rejected, isDraft: true, isMessage: true, since: answered}, isNew},
	} {
		assert.Equal(t, tt.want, tt.earlier.verdict(), name)
	}
}
