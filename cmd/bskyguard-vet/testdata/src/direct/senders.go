package direct

import (
	"context"
	"net/http"

	"github.com/bluesky-social/indigo/xrpc"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

type doer interface {
	Do(*http.Request) (*http.Response, error)
}

type agent struct {
	http *http.Client
	doer doer
}

func traced(next http.RoundTripper) http.RoundTripper { return next }

func newHTTP() *http.Client {
	return &http.Client{Transport: traced(guardedxrpc.NewTransport(nil))}
}

func newAgent() *agent { return &agent{http: newHTTP(), doer: newHTTP()} }

func (a *agent) request() (*http.Request, error) { return http.NewRequest("POST", putURL, nil) }

func (a *agent) send(req *http.Request) { a.doer.Do(req) }

func (a *agent) post(ctx context.Context) {
	a.http.Post(putURL, "", nil)
	req, _ := a.request()
	a.send(req.WithContext(ctx))
}

func transportSetLater() {
	hc := &http.Client{}
	hc.Transport = guardedxrpc.NewTransport(nil)
	hc.Post(putURL, "", nil)
}

func transportReplaced() {
	hc := newHTTP()
	hc.Transport = http.DefaultTransport
	hc.Post(putURL, "", nil) // want `putRecord is requested`
}

func clientReplaced() {
	hc := &http.Client{}
	hc.Transport = guardedxrpc.NewTransport(nil)
	hc = &http.Client{}
	hc.Post(putURL, "", nil) // want `putRecord is requested`
}

var shared = &http.Client{}

func init() { shared.Transport = guardedxrpc.NewTransport(nil) }

func transportSetElsewhere() { shared.Post(putURL, "", nil) }

func guardedSometimes(live bool) {
	hc := http.DefaultClient
	if live {
		hc = newHTTP()
	}
	hc.Post(putURL, "", nil) // want `putRecord is requested`
}

func transportSometimes(live bool) {
	hc := &http.Client{}
	if live {
		hc.Transport = guardedxrpc.NewTransport(nil)
	}
	hc.Post(putURL, "", nil) // want `putRecord is requested`
}

func throughClient(c *xrpc.Client) {
	req, _ := http.NewRequest("POST", c.Host+"/xrpc/"+createRecord, nil)
	c.Client.Do(req)
}

func notWrites(host string) {
	http.Post(host+"/xrpc/com.atproto.server.createSession", "", nil)
	http.Post(host+"/xrpc/com.atproto.repo.uploadBlob", "", nil)
	http.Post(host+"/audit?lxm="+createRecord, "", nil)
	http.NewRequest("GET", host+"/xrpc/com.atproto.server.getServiceAuth?lxm="+createRecord, nil)
	http.HandleFunc("/xrpc/"+createRecord, nil)
}
