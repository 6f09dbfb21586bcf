// Package reader has clients that are exempt, guarded, or only log in and read.
package reader

import "github.com/bluesky-social/indigo/xrpc"

//bskyguard:unguarded reads public profiles only
var public = &xrpc.Client{Host: "https://appview.example"}
