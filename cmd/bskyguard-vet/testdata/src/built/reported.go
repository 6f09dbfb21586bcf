package built

import (
	"net/http"
	"sync"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/auth/oauth"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

var global = &xrpc.Client{} // want `xrpc.Client is not guarded: pass it to guardedxrpc.Wrap,`

var globalValue xrpc.Client // want `xrpc.Client is not guarded`

type alias = xrpc.Client

func everyWayToBuild(sess *oauth.ClientSession) {
	_ = &xrpc.Client{}                              // want `xrpc.Client is not guarded`
	_ = xrpc.Client{}                               // want `xrpc.Client is not guarded`
	_ = &alias{}                                    // want `xrpc.Client is not guarded`
	_ = new(xrpc.Client)                            // want `xrpc.Client is not guarded`
	_ = []*xrpc.Client{{Host: "h"}}                 // want `xrpc.Client is not guarded`
	_ = &xrpc.Client{Client: http.DefaultClient}    // want `xrpc.Client is not guarded`
	_ = &atclient.APIClient{}                       // want `atclient.APIClient is not guarded: pass it to guardedxrpc.WrapAPI,`
	_ = atclient.NewAPIClient("h")                  // want `APIClient is not guarded`
	_ = atclient.NewAdminClient("h", "p")           // want `APIClient is not guarded`
	_ = atclient.ResumePasswordSession("s")         // want `APIClient is not guarded`
	_, _ = atclient.LoginWithPassword("u", "p")     // want `APIClient is not guarded`
	_, _ = atclient.LoginWithPasswordHost("h", "p") // want `APIClient is not guarded`
	_ = sess.APIClient()                            // want `APIClient is not guarded`
	_ = guardedxrpc.Client{Client: &xrpc.Client{}}  // want `xrpc.Client is not guarded`

	var c xrpc.Client // want `xrpc.Client is not guarded`
	atproto.RepoCreateRecord(&c)
}

func secondClientAfterLogin() *xrpc.Client {
	c := guardedxrpc.Wrap(&xrpc.Client{})
	auth, _ := atproto.ServerCreateSession(c)
	c = &xrpc.Client{Auth: auth} // want `is not guarded`
	return c
}

func (b *bot) rebuildInPlace() {
	*b.client = xrpc.Client{} // want `is not guarded`
}

func otherFieldGuarded() *bot {
	b := &bot{
		client: &xrpc.Client{},
		chat:   &xrpc.Client{}, // want `is not guarded`
	}
	guardedxrpc.Wrap(b.client)
	return b
}

func otherBotGuarded(a, b *bot) {
	a.client = &xrpc.Client{} // want `is not guarded`
	guardedxrpc.Wrap(b.client)
}

func variableReused(b *bot) {
	c := &xrpc.Client{} // want `is not guarded`
	b.chat = c
	c = &xrpc.Client{}
	b.client = guardedxrpc.Wrap(c)
}

func guardedInOtherBranch(b *bot, fresh bool) {
	if fresh {
		b.client = &xrpc.Client{} // want `is not guarded`
	} else {
		guardedxrpc.Wrap(b.client)
	}
}

func guardedSometimes(live bool) *bot {
	c := &xrpc.Client{} // want `can be returned on line \d+ without the guard`
	if live {
		guardedxrpc.Wrap(c)
	}
	return &bot{client: c}
}

func writesFirst() {
	c := &xrpc.Client{} // want `can be used to write on line \d+ without the guard`
	atproto.RepoCreateRecord(c)
	guardedxrpc.Wrap(c)
}

func writesFirstByName() {
	c := atclient.NewAPIClient("h") // want `can be used to write`
	c.LexDo("chat.bsky.convo.sendMessage")
	guardedxrpc.WrapAPI(c)
}

func (b *bot) post() { atproto.RepoCreateRecord(b.client) }

func writesFirstInMethod() {
	b := &bot{client: &xrpc.Client{}} // want `can be used to write`
	b.post()
	guardedxrpc.Wrap(b.client)
}

func copiedFirst(b *bot) {
	c := &xrpc.Client{}
	b.value = *c                            // want `xrpc.Client is copied before it is guarded`
	b.chat = &xrpc.Client{Client: c.Client} // want `is not guarded`
	guardedxrpc.Wrap(c)

	api := atclient.NewAPIClient("h")
	b.api = api.WithService("chat") // want `APIClient is copied before it is guarded`
	guardedxrpc.WrapAPI(api)
}

func onlyCopyGuarded(b *bot) {
	b.api = atclient.NewAPIClient("h") // want `is not guarded`
	guardedxrpc.WrapAPI(b.api.WithService("chat"))
}

func inClosure(b *bot, once *sync.Once) {
	once.Do(func() {
		b.client = &xrpc.Client{} // want `is not guarded`
	})
}

func rebuiltLater(b *bot) {
	reconnect := func() {
		b.client = &xrpc.Client{} // want `is not guarded`
	}
	guardedxrpc.Wrap(b.client)
	reconnect()
}

func constructor() *xrpc.Client {
	return &xrpc.Client{} // want `is not guarded`
}

type link struct {
	next   *link
	client *xrpc.Client
}

func recurse(c *xrpc.Client) { recurse(c) }

func cycles() {
	l := &link{client: &xrpc.Client{}} // want `is not guarded`
	api := atclient.NewAPIClient("h")  // want `is not guarded`
	for {
		recurse(l.client)
		l = &link{next: l}
		api = api.WithService("chat")
	}
}
