package fixes

import (
	"net/http"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/xrpc"
)

type bot struct{ client *xrpc.Client }

var global = new(xrpc.Client) // want `is not guarded`

func pointer() *bot {
	return &bot{client: &xrpc.Client{ // want `is not guarded`
		Host: "h",
	}}
}

func value() xrpc.Client {
	c := xrpc.Client{Host: "h"} // want `is not guarded`
	return c
}

func zero() *xrpc.Client {
	var c xrpc.Client // want `is not guarded`
	return &c
}

func login() (*atclient.APIClient, error) {
	c, err := atclient.LoginWithPassword("u", "p") // want `is not guarded`
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (b *bot) replace(hc *http.Client) {
	b.client.Client = hc // want `removes the guard`
}
