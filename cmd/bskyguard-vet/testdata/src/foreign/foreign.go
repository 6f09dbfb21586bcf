package foreign

import (
	"example.com/fork/xrpc"
	"example.com/unrelated"
	"github.com/bluesky-social/indigo/atproto/client"
)

func clients() {
	_ = &xrpc.Client{} // want `cannot check example.com/fork/xrpc.Client, which is from an older or forked indigo`
	_ = &xrpc.Client{}
	client.LoginWithPassword() // want `cannot check github.com/bluesky-social/indigo/atproto/client.APIClient`
	_, _ = &unrelated.Client{}, &unrelated.APIClient{}
}
