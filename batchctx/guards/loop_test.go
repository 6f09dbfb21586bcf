package guards_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

func TestALoopStopsAfterThirtyTexts(t *testing.T) {
	w := newWorld(t)
	w.sends(w.repliesOf(20)...)
	w.wait(time.Minute)
	w.sends(w.repliesOf(slices.Repeat([]int{20}, 29)...)...)
	w.wait(29 * time.Minute)
	next := w.repliesOf(20)
	v := w.refuses("loop", next...)
	assert.Contains(t, v.Message, "would be text 31 to "+w.reader.DID.String())
	assert.Equal(t, start.Add(time.Hour), v.Clears.UTC())

	w.sends(batchctx.Reply(w.pds.Account("other.test").Post("And me?").URI, "You too."))
	w.wait(30*time.Minute - time.Second)
	w.refuses("loop", next...)
	w.wait(time.Second)
	w.sends(next...)
	w.refuses("loop", w.repliesOf(20)...)
}

func TestALoopCountsMessagesAndTheBatchItself(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.Loop{Max: 2}))
	v := w.refuses("loop", w.repliesOf(20, 30, 40)...)
	assert.Equal(t, []int{2}, v.Items)
	assert.Zero(t, v.Clears, "waiting does not help")

	// These leave in two requests, and the first must not count twice.
	w.sends(w.reply("Hello."), batchctx.Message(w.convo(w.reader), "And in private."))
	w.refuses("loop", w.reply("Once more."))
}
