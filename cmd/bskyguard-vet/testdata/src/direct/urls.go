package direct

import (
	"context"
	"fmt"
	web "net/http"
	"net/url"

	"github.com/bluesky-social/indigo/xrpc"
)

const createRecord = "com.atproto.repo.createRecord"

var putURL = "https://pds.example/xrpc/com.atproto.repo.putRecord"

func spellings(ctx context.Context, host string, hc *web.Client) {
	web.Post(host+"/xrpc/"+createRecord, "", nil)                                    // want `com.atproto.repo.createRecord is requested without the guard`
	hc.Post(putURL, "", nil)                                                         // want `putRecord is requested`
	hc.Post(host+"/XRPC/com.atproto.repo.applywrites/", "", nil)                     // want `applyWrites is requested`
	hc.Post(fmt.Sprintf("%s/xrpc/chat.bsky.convo.sendMessageBatch", host), "", nil)  // want `sendMessageBatch is requested`
	hc.Post(fmt.Sprintf("%s/xrpc/com.atproto.repo.%s", host, "importRepo"), "", nil) // want `importRepo is requested`

	joined, _ := url.JoinPath(host, "xrpc", "chat.bsky.convo.sendMessage")
	req, _ := web.NewRequestWithContext(ctx, web.MethodPost, joined, nil) // want `sendMessage is requested`
	web.DefaultClient.Do(req)

	literal := url.URL{Host: host, Path: "/xrpc/com.atproto.repo.deleteRecord"}
	web.NewRequest("POST", literal.String(), nil) // want `deleteRecord is requested`

	parsed, _ := url.Parse(host)
	parsed.Path = "/xrpc/" + createRecord
	web.Post(parsed.String(), "", nil) // want `createRecord is requested`

	host += "/xrpc/" + createRecord
	host += "?x=1"
	web.Post(host, "", nil) // want `createRecord is requested`
}

func call(method, nsid string) {
	req, _ := web.NewRequest(method, "https://pds.example/xrpc/"+nsid, nil) // want `createRecord is requested`
	(&web.Client{}).Do(req)
}

func callers() {
	call("GET", "com.atproto.repo.getRecord")
	call("POST", createRecord)
}

func endpoint(nsid string) string { return "https://pds.example/xrpc/" + nsid }

func loginThenPost() {
	u := endpoint("com.atproto.server.createSession")
	web.Post(u, "", nil)
	u = endpoint(createRecord)
	web.Post(u, "", nil) // want `createRecord is requested`
	u = endpoint("com.atproto.server.deleteSession")
	web.Post(u, "", nil)
}

//bskyguard:unguarded reads public profiles only
var public = &xrpc.Client{Client: &web.Client{}}

func borrowed() {
	public.Client.Post(putURL, "", nil) // want `putRecord is requested`
}
