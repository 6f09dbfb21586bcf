package testbed

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
)

// A Fault is what a Proxy does to one request.
type Fault int

// The faults.
const (
	Pass         Fault = iota
	Drop               // close the connection, and forward nothing
	Fail               // answer 503, and forward nothing
	LoseResponse       // forward, then close the connection
	FailAfter          // forward, then answer 502
)

// Proxy starts a server on loopback that forwards to host, with the fault that
// choose picks for each request. choose is called concurrently. The caller
// closes the server.
func Proxy(host string, choose func(*http.Request) Fault) (*httptest.Server, error) {
	target, err := url.Parse(host)
	if err != nil {
		return nil, err
	}
	forward := &httputil.ReverseProxy{
		Rewrite:  func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ErrorLog: log.New(io.Discard, "", 0),
	}
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fault := choose(r)
		if fault == LoseResponse || fault == FailAfter {
			forward.ServeHTTP(httptest.NewRecorder(), r)
		}
		switch fault {
		case Pass:
			forward.ServeHTTP(w, r)
		case Drop, LoseResponse:
			panic(http.ErrAbortHandler)
		case Fail:
			http.Error(w, "unavailable", http.StatusServiceUnavailable)
		case FailAfter:
			http.Error(w, "bad gateway", http.StatusBadGateway)
		}
	})), nil
}

// Through returns a client that sends every request by way of a [Proxy] and
// leaves its URL alone. An OAuth session needs that, since it signs the URL.
func Through(proxy *httptest.Server) *http.Client {
	address := &url.URL{Scheme: "http", Host: proxy.Listener.Addr().String()}
	// On a connection that it has used before, net/http may repeat a dropped request unseen.
	return &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(address), DisableKeepAlives: true}}
}
