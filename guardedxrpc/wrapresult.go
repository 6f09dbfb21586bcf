package guardedxrpc

import "github.com/bluesky-social/indigo/atproto/atclient"

// WrapAPIResult is [WrapAPI] for a constructor that returns a client and an
// error, such as [atclient.LoginWithPassword]:
//
//	api, err := guardedxrpc.WrapAPIResult(opts...)(atclient.LoginWithPassword(...))
//
// It takes two calls because Go passes a call's results on only as the whole
// of an argument list. The function that it returns hands back the error
// unchanged, guards any client that is not nil, and may be kept and used again.
func WrapAPIResult(opts ...Option) func(*atclient.APIClient, error) (*atclient.APIClient, error) {
	return func(c *atclient.APIClient, err error) (*atclient.APIClient, error) {
		if c != nil {
			WrapAPI(c, opts...)
		}
		return c, err
	}
}
