package nofix

import (
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/xrpc"
)

func nameTaken(guardedxrpc string) *xrpc.Client {
	return &xrpc.Client{Host: guardedxrpc} // want `is not guarded`
}

func errorUnchecked() (*atclient.APIClient, error) {
	c, err := atclient.LoginWithPassword("u", "p") // want `is not guarded`
	return c, err
}

func noRoom(get func() *xrpc.Client) {
	if c := (xrpc.Client{}); c.Host == "" { // want `is not guarded`
	}
	get().Client = nil     // want `removes the guard`
	_ = []*xrpc.Client{{}} // want `is not guarded`
}
