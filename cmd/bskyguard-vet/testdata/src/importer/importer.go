package importer

import (
	"setup"

	"github.com/bluesky-social/indigo/xrpc"
)

func clients() {
	setup.Protect("bot", &xrpc.Client{})
	_ = &xrpc.Client{Client: setup.HTTP}
	_ = &xrpc.Client{Client: setup.NewHTTP()}
	setup.Describe(&xrpc.Client{}) // want `is not guarded`
}
