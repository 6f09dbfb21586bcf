package elsewhere

import (
	"net/http"

	"endpoints"

	"github.com/bskyguard/bskyguard/guardedxrpc"
)

func builtThere(host string) {
	http.Post(endpoints.Create(host), "", nil)                              // want `createRecord is requested`
	http.Post(endpoints.Put, "", nil)                                       // want `putRecord is requested`
	http.Post(endpoints.Repo("applyWrites").String(), "", nil)              // want `applyWrites is requested`
	http.Post(endpoints.XRPC(host, "chat.bsky.convo.sendMessage"), "", nil) // want `sendMessage is requested`
	http.Post(endpoints.Login(host), "", nil)
	http.Post(endpoints.Repo("uploadBlob").String(), "", nil)
}

func sentThere() {
	endpoints.Call("com.atproto.repo.deleteRecord", "") // want `deleteRecord is requested`
	endpoints.Call("com.atproto.server.createSession", "com.atproto.repo.deleteRecord")
	endpoints.NewAPI(http.DefaultClient).Call("com.atproto.repo.createRecord") // want `createRecord is requested`
}

func guarded(host string) {
	hc := &http.Client{Transport: guardedxrpc.NewTransport(nil)}
	hc.Post(endpoints.Create(host), "", nil)
	api := endpoints.NewAPI(hc)
	api.Call("com.atproto.repo.createRecord")
}
