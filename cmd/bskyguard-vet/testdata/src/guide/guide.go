package guide

import (
	"io"
	"net/http"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

func connect(host string) (*xrpc.Client, error) {
	c := &xrpc.Client{Host: host}
	c.Client = &http.Client{Timeout: time.Minute}
	guardedxrpc.Wrap(c, guardedxrpc.AutoSeal())

	auth, err := atproto.ServerCreateSession(c)
	c.Auth = auth
	return c, err
}

func post(host string, body io.Reader) (*http.Response, error) {
	hc := &http.Client{Transport: guardedxrpc.NewTransport(http.DefaultTransport, guardedxrpc.AutoSeal())}
	return hc.Post(host+"/xrpc/com.atproto.repo.createRecord", "application/json", body)
}

func reader() *xrpc.Client {
	//bskyguard:unguarded has no session and reads public profiles only
	public := &xrpc.Client{Host: "https://public.api.bsky.app"}
	return public
}
