package gateway

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// read streams the answer to a query.
func (g *Gateway) read(w http.ResponseWriter, c call) error { return g.forward(w, c, nil) }

// upload streams a blob to the PDS.
func (g *Gateway) upload(w http.ResponseWriter, c call) error {
	if c.ContentLength > maxUploadBytes {
		return &http.MaxBytesError{Limit: maxUploadBytes}
	}
	if err := g.uploads.Acquire(c.Context(), 1); err != nil {
		return err
	}
	defer g.uploads.Release(1)

	body := io.NopCloser(http.MaxBytesReader(w, c.Body, maxUploadBytes))
	err := g.forward(w, c, body)
	if err != nil && answerTo(err, KindUpload).status < http.StatusInternalServerError {
		// Many clients read no answer until they have sent all, and would see only a broken pipe.
		_, _ = io.Copy(io.Discard, body)
	}
	return err
}

// write hands a record, a message or a setting to the guard.
func (g *Gateway) write(w http.ResponseWriter, c call) error {
	body, err := c.readBody(w, maxWriteBytes)
	if err != nil {
		return err
	}
	// The guard takes a request's word for whose it is, because a PDS refuses
	// another account's repo. But a draft is recorded before any PDS sees it.
	var in struct {
		Repo string `json:"repo"`
	}
	_ = json.Unmarshal(body, &in, jsontext.AllowDuplicateNames(true)) // The guard refuses a write that cannot be parsed.
	if in.Repo != "" && !g.isAccount(in.Repo) {
		return refuse("the gateway writes only to its own account; set repo to %s", g.did)
	}
	return g.forward(w, c, bytes.NewReader(body))
}

// forward sends c on and relays the answer.
func (g *Gateway) forward(w http.ResponseWriter, c call, body io.Reader) error {
	resp, err := g.ask(c, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return relay(w, resp)
}

// ask is the gateway's one way to the PDS, and goes through the guard. It builds
// a new request, so that nothing of the agent's gets there unless it is named here.
func (g *Gateway) ask(c call, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(c.Context(), c.Method, g.Client.Host+"/xrpc/"+c.nsid, body)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = c.URL.RawQuery
	if body != nil && req.GetBody == nil {
		req.ContentLength = c.ContentLength
	}
	for name, values := range c.Header {
		switch name {
		case "Accept", "Accept-Language", "Atproto-Accept-Labelers", "Atproto-Proxy", "Content-Encoding", "Content-Type",
			"If-Modified-Since", "If-None-Match", "Range", "User-Agent", "X-Bsky-Topics":
			req.Header[name] = values
		}
	}
	if bearer(c.Request) == "" { // Only a public query gets this far without one.
		return g.Client.Client.Do(req)
	}
	return g.Client.Auth.DoWithAuth(g.Client.Client, req, syntax.NSID(c.nsid))
}

// relay passes on an answer, less any header that could lead a client to the PDS
// or to its way of logging in.
func relay(w http.ResponseWriter, resp *http.Response) error {
	if resp.StatusCode/100 == 3 && resp.StatusCode != http.StatusNotModified {
		return fail(http.StatusBadGateway, "UpstreamFailure", "the PDS answered with a redirect, which the gateway does not follow")
	}
	for name, values := range resp.Header {
		switch name {
		case "Accept-Ranges", "Cache-Control", "Content-Disposition", "Content-Encoding", "Content-Language", "Content-Range",
			"Content-Security-Policy", "Content-Type", "Etag", "Last-Modified", "Retry-After", "X-Content-Type-Options":
			w.Header()[name] = values
		default:
			if strings.HasPrefix(name, "Ratelimit-") || strings.HasPrefix(name, "Atproto-") {
				w.Header()[name] = values
			}
		}
	}
	if resp.ContentLength > 0 {
		w.Header().Set("Content-Length", strconv.FormatInt(resp.ContentLength, 10))
	}
	w.WriteHeader(resp.StatusCode)
	if _, err := io.Copy(w, resp.Body); err != nil {
		panic(http.ErrAbortHandler) // It drops the connection, so that half an answer cannot pass for a whole one.
	}
	return nil
}

// readIdentity is read for a query whose answer has a didDoc. The account's own
// loses its services, so that no client takes the real PDS from it.
func (g *Gateway) readIdentity(w http.ResponseWriter, c call) error {
	resp, err := g.ask(c, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, lookup.MaxResponse))
	if err != nil {
		return err
	}

	var answer, doc map[string]jsontext.Value
	var id string
	if json.Unmarshal(body, &answer) == nil && json.Unmarshal(answer["didDoc"], &doc) == nil && json.Unmarshal(doc["id"], &id) == nil && g.isAccount(id) {
		doc["service"] = jsontext.Value("[]")
		// What was just unmarshalled can be marshalled.
		answer["didDoc"], _ = json.Marshal(doc)
		body, _ = json.Marshal(answer)
	}
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return relay(w, resp)
}

// getRecord shows the agent its own draft at the address that it was given, since a
// client library reads a post back to reply to it. Anyone else gets the PDS's answer.
func (g *Gateway) getRecord(w http.ResponseWriter, c call) error {
	query := c.URL.Query()
	if bearer(c.Request) == "" || !g.isAccount(query.Get("repo")) {
		return g.read(w, c)
	}
	uri := syntax.ATURI("at://" + g.did.String() + "/" + query.Get("collection") + "/" + query.Get("rkey"))
	receipt, i, found, err := g.Ledger.Draft(c.Context(), uri)
	if err != nil || !found || receipt.Items[i].FutureURI == "" { // Reads go on while the ledger is down.
		return g.read(w, c)
	}

	item := receipt.Items[i]
	cid, err := operation.Op{Action: operation.Create, Record: []byte(item.Draft.Record)}.CID()
	if wanted := query.Get("cid"); err != nil || wanted != "" && wanted != cid {
		return g.read(w, c)
	}
	writeJSON(w, http.StatusOK, struct {
		URI   syntax.ATURI      `json:"uri"`
		CID   string            `json:"cid"`
		Value jsontext.Value    `json:"value"`
		Guard map[string]string `json:"bskyguard"`
	}{uri, cid, jsontext.Value(item.Draft.Record), map[string]string{"state": string(item.State), "batch": receipt.Batch}})
	return nil
}

const videoService = "did:web:video.bsky.app"

// isVideoMethod reports whether nsid is the video service's. A PDS passes such a
// request on only to a service that it names, so clients send it there themselves.
func isVideoMethod(nsid string) bool {
	return strings.HasPrefix(strings.ToLower(nsid), "app.bsky.video.")
}

// getServiceAuth lets the PDS mint only the tokens that uploading a video takes.
// A token for any other method, or for none, would let the agent act as the
// account without the gateway.
func (g *Gateway) getServiceAuth(w http.ResponseWriter, c call) error {
	params := c.URL.Query()
	aud, lxm := params.Get("aud"), params.Get("lxm")
	isUpload := lxm == "com.atproto.repo.uploadBlob"
	named := webDID("//" + strings.TrimPrefix(strings.ReplaceAll(aud, "%3A", ":"), "did:web:"))
	switch {
	case aud == videoService && (isUpload || isVideoMethod(lxm)):
	case isUpload && (named == webDID(g.Login.PDS()) || named == webDID("//"+c.Host)):
		// The video service will store the video on the PDS, and the agent takes the gateway for that.
		server, err := atproto.ServerDescribeServer(c.Context(), g.Client)
		if err != nil {
			return err
		}
		aud = server.Did
	default:
		return refuse("getServiceAuth is only for uploading video: with lxm com.atproto.repo.uploadBlob and this server as aud, or a method of app.bsky.video and aud %s", videoService)
	}

	// The PDS gets what was checked, since it reads a query string in its own way.
	checked := url.Values{"aud": {aud}, "lxm": {lxm}}
	if params.Has("exp") {
		checked.Set("exp", params.Get("exp"))
	}
	c.Request = c.Clone(c.Context())
	c.URL.RawQuery = checked.Encode()
	return g.read(w, c)
}

// webDID returns the usual DID of a PDS at a URL, which has no port.
func webDID(server string) string {
	u, err := url.Parse(server)
	if err != nil {
		return ""
	}
	return "did:web:" + strings.ToLower(u.Hostname())
}
