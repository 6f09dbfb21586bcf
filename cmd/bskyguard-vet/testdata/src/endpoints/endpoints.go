package endpoints

import (
	"net/http"
	"net/url"
)

var Put = "https://pds.example/xrpc/com.atproto.repo.putRecord"

func Create(host string) string {
	return XRPC(host, "com.atproto.repo.createRecord")
}

func Repo(method string) *url.URL {
	return &url.URL{Path: "/xrpc/com.atproto.repo." + method}
}

func Login(host string) string { return XRPC(host, "com.atproto.server.createSession") }

func XRPC(host, nsid string) string { return host + "/xrpc/" + nsid }

func Call(nsid, note string) {
	send(XRPC("https://pds.example", nsid))
}

func send(to string) { http.Post(to, "", nil) }

type API struct{ hc *http.Client }

func NewAPI(hc *http.Client) *API { return &API{hc} }

func (a *API) Call(nsid string) {
	a.hc.Post("/xrpc/"+nsid, "", nil)
}
