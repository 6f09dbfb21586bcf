package guards_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

// asksAboutBots stands for a user's guard that builds on a built-in one.
type asksAboutBots struct{ guards.KnownBot }

func (asksAboutBots) Name() string { return "mine" }

type declares struct {
	asksAboutBots
	needs batchctx.Need
}

func (g declares) Needs() batchctx.Need { return g.needs }

func TestAFactIsFetchedOnlyIfAGuardNeedsIt(t *testing.T) {
	off := guardedxrpc.WithoutGuard("known bot", "a test")
	for name, c := range map[string]struct {
		opts    []guardedxrpc.Option
		fetched bool
	}{
		"by default":               {nil, true},
		"with the guard off":       {[]guardedxrpc.Option{off}, false},
		"with the guard observed":  {[]guardedxrpc.Option{off, guardedxrpc.Observe(guards.KnownBot{})}, true},
		"a guard that is silent":   {[]guardedxrpc.Option{off, guardedxrpc.WithGuard(asksAboutBots{})}, true},
		"a guard that needs it":    {[]guardedxrpc.Option{off, guardedxrpc.WithGuard(declares{needs: batchctx.NeedBots})}, true},
		"a guard that needs other": {[]guardedxrpc.Option{off, guardedxrpc.Observe(declares{needs: batchctx.NeedParents})}, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.opts...)
			w.sends(batchctx.Record(follows, object{"subject": w.reader.DID, "createdAt": createdAt}))
			assert.Equal(t, c.fetched, len(w.pds.Requests()) > 1, "%v", w.pds.Requests())
		})
	}
}

func TestAGuardThatAsksForAFactItDidNotDeclareFailsClosed(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithoutGuard("known bot", "a test"), guardedxrpc.WithGuard(declares{}))
	w.unavailable(batchctx.Record(follows, object{"subject": w.reader.DID, "createdAt": createdAt}))
}
