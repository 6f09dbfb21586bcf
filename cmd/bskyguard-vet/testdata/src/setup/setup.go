package setup

import (
	"net/http"

	"github.com/bluesky-social/indigo/xrpc"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

var HTTP = NewHTTP()

func NewHTTP() *http.Client {
	return &http.Client{Transport: guardedxrpc.NewTransport(nil)}
}

func Protect(name string, c *xrpc.Client) {
	guardedxrpc.Wrap(c)
}

func Describe(c *xrpc.Client) string { return c.Host }
