package replaced

import (
	"net/http"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

type bot struct{ client *xrpc.Client }

type logging struct{ http.RoundTripper }

func wrappedBefore(hc *http.Client) *xrpc.Client {
	c := guardedxrpc.Wrap(&xrpc.Client{})
	c.Client = hc // want `assigning c.Client removes the guard: call guardedxrpc.Wrap afterwards`
	return c
}

func everyKind(b *bot, api *atclient.APIClient, g *guardedxrpc.Client, embeds struct{ *atclient.APIClient }) {
	b.client.Client = nil            // want `assigning b.client.Client removes the guard`
	api.Client = http.DefaultClient  // want `assigning api.Client removes the guard: call guardedxrpc.WrapAPI`
	g.Client.Client = &http.Client{} // want `assigning g.Client.Client removes the guard`
	embeds.Client = nil              // want `assigning embeds.Client removes the guard`
}

func transport(c *xrpc.Client) {
	c.Client.Transport = &http.Transport{} // want `assigning c.Client.Transport removes the guard`
}

func writeInBetween(c *xrpc.Client) {
	c.Client = nil // want `can be used to write`
	atproto.RepoCreateRecord(c)
	guardedxrpc.Wrap(c)
}

func middlewareIsNoGuard() *xrpc.Client {
	c := &xrpc.Client{Client: &http.Client{}}        // want `is not guarded`
	c.Client.Transport = logging{c.Client.Transport} // want `removes the guard`
	return c
}

func wrappedAfter(b *bot, slow bool) {
	b.client = &xrpc.Client{}
	if slow {
		b.client.Client = &http.Client{Timeout: time.Minute}
	}
	guardedxrpc.Wrap(b.client)
}

func embeddedWrappedAfter(e struct{ *atclient.APIClient }) {
	e.Client = nil
	guardedxrpc.WrapAPI(e.APIClient)
}

func keepsTheGuard(c, chat *xrpc.Client) {
	chat.Client = c.Client
	c.Client.Timeout = time.Minute
	c.Client.Transport = logging{c.Client.Transport}
	c.Client = &http.Client{Transport: c.Client.Transport}
	c.Client = &http.Client{Transport: guardedxrpc.NewTransport(nil)}

	slow := *c.Client
	slow.Timeout = time.Hour
	c.Client = &slow
}

func unrelatedField(other *struct{ Client *http.Client }) { other.Client = nil }
