package exempt

import (
	"net/http"

	"github.com/bluesky-social/indigo/xrpc"
)

func placement() {
	_ = &xrpc.Client{} //bskyguard:unguarded reads profiles
	_ = &xrpc.Client{} // want `is not guarded`

	//bskyguard:unguarded reads profiles
	_ = &xrpc.Client{
		Host: "h",
	}

	//bskyguard:unguarded too far above

	_ = &xrpc.Client{} // want `is not guarded`

	//bskyguard:unguardedly another word
	_ = &xrpc.Client{} // want `is not guarded`
}

func noReason() {
	/* want `needs a reason` */ //bskyguard:unguarded
	_ = &xrpc.Client{}          // want `is not guarded`
}

func otherReports(c *xrpc.Client) {
	c.Client = nil //bskyguard:unguarded c only reads
	//bskyguard:unguarded seeds a local PDS
	http.Post("/xrpc/com.atproto.repo.createRecord", "", nil)
}

func coversTheClientsSetup() *xrpc.Client {
	c := &xrpc.Client{} //bskyguard:unguarded reads profiles
	c.Client = &http.Client{}
	c.Client.Transport = http.DefaultTransport
	return &xrpc.Client{Client: c.Client} // want `is not guarded`
}
