package built

import (
	"log"
	"net/http"
	"sync"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/atclient"
	rpc "github.com/bluesky-social/indigo/xrpc"
	guard "github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/mockpds"
)

type bot struct {
	client, chat *rpc.Client
	value        rpc.Client
	api          *atclient.APIClient
	byDID        map[string]*rpc.Client
}

var (
	wrapped            = guard.Wrap(&rpc.Client{})
	wrappedInInit      = &rpc.Client{}
	valueWrappedInInit rpc.Client
	pointer            *rpc.Client
)

func init() {
	guard.Wrap(wrappedInInit)
	guard.New(&valueWrappedInInit)
	pointer = new(rpc.Client)
	guard.Wrap(pointer)
}

func atOnce() {
	atproto.RepoCreateRecord(guard.New(&rpc.Client{}))
	guard.Wrap((new(rpc.Client)))
	guard.WrapAPI(atclient.NewAPIClient("h").WithService("chat"))
}

func afterLogin() (*rpc.Client, error) {
	c := &rpc.Client{}
	auth, err := atproto.ServerCreateSession(c)
	if err != nil {
		return nil, err
	}
	c.Auth = auth
	guard.Wrap(c)
	return c, nil
}

func resumeOrLogin(session string) (*atclient.APIClient, error) {
	c := atclient.ResumePasswordSession(session)
	if session == "" {
		var err error
		if c, err = atclient.LoginWithPassword("u", "p"); err != nil {
			return c, err
		}
	}
	return guard.WrapAPI(c), nil
}

func everyBranch(mode int) *rpc.Client {
	c := &rpc.Client{}
	switch mode {
	case 0:
		guard.Wrap(c)
	case 1:
		guard.Wrap(c, guard.AutoSeal())
	default:
		log.Fatal("unknown mode")
	}
	return c
}

func values(b *bot) {
	v := rpc.Client{}
	guard.Wrap(&v)

	var zero rpc.Client
	zero.Host = "h"
	guard.Wrap(&zero)

	b.value = rpc.Client{}
	guard.Wrap(&b.value)
}

func copiesOfGuarded(b *bot) {
	c := guard.Wrap(&rpc.Client{})
	b.value = *c
	var later rpc.Client
	later = *c
	b.chat = &later
	b.chat = &rpc.Client{Client: c.Client}
	b.chat = &rpc.Client{Client: b.client.Client}
	b.api = b.api.WithService("chat")
	b.api = &atclient.APIClient{Client: guard.New(&rpc.Client{}).Client.Client}
}

func template(b *bot) {
	base := rpc.Client{Host: "h"}
	mine := base
	b.client = guard.Wrap(&mine)
}

func secondName() *bot {
	c := &rpc.Client{}
	b := &bot{client: c}
	guard.Wrap(b.client)
	return b
}

func nested() {
	type app struct{ *bot }
	a := app{&bot{client: &rpc.Client{}}}
	guard.Wrap(a.client)
}

func collections(b *bot, hosts []string) []*rpc.Client {
	var all []*rpc.Client
	for _, host := range hosts {
		b.byDID[host] = &rpc.Client{Host: host}
		guard.Wrap(b.byDID[host])
		all = append(all, &rpc.Client{Host: host})
	}
	for _, c := range all {
		guard.Wrap(c)
	}
	return all
}

func closures(b *bot, once *sync.Once) {
	once.Do(func() { b.client = &rpc.Client{} })
	guard.Wrap(b.client)

	c := &rpc.Client{}
	post := func() { atproto.RepoCreateRecord(c) }
	defer atproto.RepoCreateRecord(c)
	protect := func(c *rpc.Client) { guard.Wrap(c) }
	protect(c)
	post()
}

func newBot(c *rpc.Client) *bot { return &bot{client: guard.Wrap(c)} }

func plainBot(c *rpc.Client) *bot { return &bot{client: c} }

func (b *bot) protect() { guard.Wrap(b.client) }

func protectAll(clients ...*rpc.Client) {
	for i := range clients {
		guard.Wrap(clients[i])
	}
}

func throughHelpers() {
	newBot(&rpc.Client{})
	plainBot(&rpc.Client{}).protect()
	protectAll(&rpc.Client{}, &rpc.Client{})
}

func guardedTransport() {
	hc := &http.Client{Transport: guard.NewTransport(nil)}
	atproto.RepoCreateRecord(&rpc.Client{Client: hc})

	c := &rpc.Client{}
	c.Client = hc
	atproto.RepoCreateRecord(c)

	d := &rpc.Client{Client: &http.Client{}}
	d.Client.Transport = guard.NewTransport(d.Client.Transport)
	atproto.RepoCreateRecord(d)
}

func mock(account *mockpds.Account) { atproto.RepoGetRecord(account.Client()) }
