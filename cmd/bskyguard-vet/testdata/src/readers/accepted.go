package readers

import (
	"net/http"

	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/xrpc"
)

var public = &xrpc.Client{Host: "h"}

func Profile(c *xrpc.Client) error {
	return bsky.ActorGetProfile(c)
}

func reads() {
	Profile(public)
	bsky.ActorGetProfile(&xrpc.Client{})

	var zero xrpc.Client
	zero.Do(nil, http.MethodGet, "", "app.bsky.feed.getTimeline")

	api := atclient.NewAPIClient("h")
	api.WithService("chat").Get(nil, "chat.bsky.convo.getLog")
}

func logsIn() (*xrpc.AuthInfo, string) {
	c := &xrpc.Client{}
	c.Client = &http.Client{}
	c.Client.Transport = http.DefaultTransport
	c.Do(nil, xrpc.Procedure, "", "com.atproto.server.createSession")

	api, _ := atclient.LoginWithPassword("u", "p")
	return c.Auth, api.Host
}

type feed struct{ client *xrpc.Client }

func connect() (*xrpc.Client, error) { return &xrpc.Client{}, nil }

func newFeed() *feed {
	c, _ := connect()
	return &feed{client: c}
}

func (f *feed) get() *xrpc.Client { return f.client }

func (f *feed) Poll() {
	if f.client != nil {
		go func() { Profile(f.get()) }()
	}
}
