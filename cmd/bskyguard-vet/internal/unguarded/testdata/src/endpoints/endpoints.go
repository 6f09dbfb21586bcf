package endpoints

import (
	"net/http"
	"net/url"
)

var Put = "https://pds.example/xrpc/com.atproto.repo.putRecord" // want Put:`names \[com.atproto.repo.putrecord\]`

func Create(host string) string { // want Create:`names \[com.atproto.repo.createrecord\]`
	return XRPC(host, "com.atproto.repo.createRecord")
}

func Repo(method string) *url.URL { // want Repo:`names \[com.atproto.repo.\]`
	return &url.URL{Path: "/xrpc/com.atproto.repo." + method}
}

func Login(host string) string { return XRPC(host, "com.atproto.server.createSession") }

func XRPC(host, nsid string) string { return host + "/xrpc/" + nsid }

func Call(nsid, note string) { // want Call:`posts to \[0\]`
	send(XRPC("https://pds.example", nsid))
}

func send(to string) { http.Post(to, "", nil) }

type API struct{ hc *http.Client }

func NewAPI(hc *http.Client) *API { return &API{hc} }

func (a *API) Call(nsid string) { // want Call:`posts to \[0\]`
	a.hc.Post("/xrpc/"+nsid, "", nil)
}
