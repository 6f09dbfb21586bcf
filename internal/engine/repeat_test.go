package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
)

func TestWhetherARequestRepeatsAnEarlierOne(t *testing.T) {
	quiet, deleted := &lookup.Since{}, &lookup.Since{Changed: true, Gone: true}
	answered, followed := &lookup.Since{Answered: true}, &lookup.Since{Followed: true}
	for name, tt := range map[string]struct {
		earlier earlier
		want    verdict
	}{
		"a draft waits, for a week":          {earlier{state: journal.AwaitingApproval, isDraft: true, age: 168 * time.Hour}, isRepeat},
		"it was refused":                     {earlier{state: journal.Refused, caller: lacksResult}, isNew},
		"its caller gave up":                 {earlier{state: journal.Unknown, caller: lacksResult}, isRepeat},
		"that was over a day ago":            {earlier{state: journal.Unknown, caller: lacksResult, age: 25 * time.Hour}, isNew},
		"the caller chose another rkey":      {earlier{state: journal.Unknown, caller: lacksResult, hasOtherKey: true}, isNew},
		"its caller is still waiting":        {earlier{state: journal.Unknown, caller: isWaiting}, isNew},
		"another process may be waiting":     {earlier{state: journal.Unknown, caller: mayBeWaiting}, mustWait},
		"a reply is one write for anyone":    {earlier{state: journal.Unknown, caller: isWaiting, isUnique: true}, isRepeat},
		"its caller has the result":          {earlier{state: journal.Sent, caller: hasResult}, isNew},
		"no result is given unseen":          {earlier{state: journal.Sent, isDraft: true}, mustCheck},
		"a draft went out":                   {earlier{state: journal.Sent, isDraft: true, since: quiet}, isRepeat},
		"and was deleted":                    {earlier{state: journal.Sent, isDraft: true, isSameRecord: true, since: deleted}, isNew},
		"and another post followed":          {earlier{state: journal.Sent, isDraft: true, caller: lacksResult, since: quiet, laterPost: true}, isNew},
		"but the time in it is the same":     {earlier{state: journal.Sent, isDraft: true, isSameRecord: true, since: quiet, laterPost: true}, isRepeat},
		"a message's answer was lost":        {earlier{state: journal.Sent, isMessage: true, mayBeResent: true, since: quiet}, isRepeat},
		"the account wrote again":            {earlier{state: journal.Sent, isMessage: true, mayBeResent: true, since: followed}, isNew},
		"the customer wrote again":           {earlier{state: journal.Sent, isMessage: true, caller: lacksResult, since: answered}, isNew},
		"unknown, and told to ask again":     {earlier{state: journal.Sent, isMessage: true, caller: lacksResult, since: followed}, isRepeat},
		"a post was rejected":                {earlier{state: journal.Rejected, isDraft: true}, isRepeat},
		"a rejected message, a new question": {earlier{state: journal.Rejected, isDraft: true, isMessage: true, since: answered}, isNew},
	} {
		assert.Equal(t, tt.want, tt.earlier.verdict(), name)
	}
}
