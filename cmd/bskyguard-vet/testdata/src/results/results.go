package results

import (
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

func direct() (*atclient.APIClient, error) {
	return guardedxrpc.WrapAPIResult(guardedxrpc.AutoSeal())(atclient.LoginWithPassword("u", "p"))
}

func kept() (*atclient.APIClient, error) {
	guard := guardedxrpc.WrapAPIResult()
	c, err := atclient.LoginWithPassword("u", "p")
	return guard(c, err)
}

func replaced(other func(*atclient.APIClient, error) (*atclient.APIClient, error), live bool) (*atclient.APIClient, error) {
	guard := other
	if live {
		guard = guardedxrpc.WrapAPIResult()
	}
	return guard(atclient.LoginWithPassword("u", "p")) // want `is not guarded`
}
