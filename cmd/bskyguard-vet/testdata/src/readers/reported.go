package readers

import (
	"net/http"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/xrpc"
)

// Every client in this file reads, and can also be made to write.

var Exported = &xrpc.Client{} // want `is not guarded`

func reading(c *xrpc.Client) { Profile(c); Profile(Exported) }

func calls(method, nsid string, use func(*xrpc.Client), out chan *xrpc.Client) {
	writes := &xrpc.Client{} // want `is not guarded`
	reading(writes)
	defer func() { atproto.RepoCreateRecord(writes) }()

	procedure := &xrpc.Client{} // want `is not guarded`
	reading(procedure)
	bsky.GraphMuteActor(procedure)

	anyMethod := &xrpc.Client{} // want `is not guarded`
	reading(anyMethod)
	anyMethod.Do(nil, method, "", nsid)

	callback := &xrpc.Client{} // want `is not guarded`
	reading(callback)
	use(callback)

	sent := &xrpc.Client{} // want `is not guarded`
	reading(sent)
	out <- sent

	copied := &xrpc.Client{} // want `is not guarded`
	reading(copied)
	second := *copied
	atproto.RepoCreateRecord(&second)

	methodValue := &xrpc.Client{} // want `is not guarded`
	reading(methodValue)
	do := methodValue.Do
	do(nil, method, "", nsid)

	api := atclient.NewAPIClient("h") // want `is not guarded`
	api.Get(nil, "app.bsky.actor.getProfile")
	api.WithService("chat").Post(nil, "chat.bsky.convo.sendMessage")
}

type (
	bot      struct{ client, lent *xrpc.Client }
	open     struct{ Client *xrpc.Client }
	embedder struct{ *xrpc.Client }
)

func stored() []any {
	b := &bot{
		client: &xrpc.Client{}, // want `is not guarded`
		lent:   &xrpc.Client{}, // want `is not guarded`
	}
	o := open{&xrpc.Client{}}     // want `is not guarded`
	e := embedder{&xrpc.Client{}} // want `is not guarded`
	reading(b.client)
	reading(b.lent)
	reading(o.Client)
	reading(e.Client)
	return []any{b, o, e}
}

func (b *bot) Post()              { atproto.RepoCreateRecord(b.client) }
func (b *bot) HTTP() *http.Client { return b.lent.Client }

func Returned() *xrpc.Client {
	c := &xrpc.Client{} // want `is not guarded`
	reading(c)
	return c
}

func namedResult() (c *xrpc.Client) {
	c = &xrpc.Client{} // want `is not guarded`
	reading(c)
	return
}

func (*bot) dial() *xrpc.Client { return &xrpc.Client{} } // want `is not guarded`

func throughInterface(b *bot, d interface{ dial() *xrpc.Client }) {
	reading(b.dial())
	atproto.RepoCreateRecord(d.dial())
}
