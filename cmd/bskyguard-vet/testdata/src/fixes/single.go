package fixes

import "github.com/bluesky-social/indigo/atproto/atclient"

var api = atclient.NewAPIClient("h") // want `is not guarded`
