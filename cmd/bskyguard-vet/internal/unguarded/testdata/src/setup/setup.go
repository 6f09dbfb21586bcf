package setup

import (
	"net/http"

	"github.com/bluesky-social/indigo/xrpc"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

var HTTP = NewHTTP() // want HTTP:"guarded"

func NewHTTP() *http.Client { // want NewHTTP:"guarded"
	return &http.Client{Transport: guardedxrpc.NewTransport(nil)}
}

func Protect(name string, c *xrpc.Client) { // want Protect:`guards \[1\]`
	guardedxrpc.Wrap(c)
}

func Describe(c *xrpc.Client) string { return c.Host }
