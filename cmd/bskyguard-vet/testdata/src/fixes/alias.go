package fixes

import (
	"github.com/bluesky-social/indigo/xrpc"
	guard "github.com/bskyguard/bskyguard/guardedxrpc"
)

var first = guard.Wrap(&xrpc.Client{})

var second = &xrpc.Client{} // want `is not guarded`
