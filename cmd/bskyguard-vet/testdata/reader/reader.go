// Package reader has one client, which is exempt.
package reader

import "github.com/bluesky-social/indigo/xrpc"

//bskyguard:unguarded reads public profiles only
var public = &xrpc.Client{Host: "https://appview.example"}
