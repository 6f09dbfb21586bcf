package gateway

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/bluesky-social/indigo/api/atproto"
)

const videoService = "did:web:video.bsky.app"

// isVideoMethod reports whether nsid is the video service's. A PDS does not pass
// such a request on, so a client sends it there itself.
func isVideoMethod(nsid string) bool {
	return strings.HasPrefix(strings.ToLower(nsid), "app.bsky.video.")
}

func refuseVideoMethod(nsid string) *apiError {
	return refused("%s is not served by a PDS; get a token from com.atproto.server.getServiceAuth and call https://video.bsky.app with it, or send the video by com.atproto.repo.uploadBlob", nsid)
}

// getServiceAuth lets the PDS mint only the tokens that uploading a video takes.
// A token for any other method, or for none, would let the agent act as the
// account without the gateway.
func (g *Gateway) getServiceAuth(w http.ResponseWriter, c call) *apiError {
	params := c.URL.Query()
	aud, lxm := params.Get("aud"), params.Get("lxm")
	isUpload := lxm == "com.atproto.repo.uploadBlob"
	named := webDID("//" + strings.TrimPrefix(strings.ReplaceAll(aud, "%3A", ":"), "did:web:"))
	switch {
	case len(params["aud"]) != 1 || len(params["lxm"]) != 1:
		return refused("getServiceAuth is only for uploading video, and takes one aud and one lxm")
	case aud == videoService && (isUpload || isVideoMethod(lxm)):
	case isUpload && (named == webDID(g.Login.PDS()) || named == webDID("//"+c.Host)):
		aud = g.pdsDID(c.Context()) // The video service will store the video there, and the agent takes the gateway for it.
	default:
		return refused("getServiceAuth is only for uploading video: with lxm com.atproto.repo.uploadBlob and this server as aud, or a method of app.bsky.video and aud %s", videoService)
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

// pdsDID returns the DID that the PDS accepts as a token's audience: the one that
// it gives for itself or, if it gives none, the usual one.
func (g *Gateway) pdsDID(ctx context.Context) string {
	if server, err := atproto.ServerDescribeServer(ctx, g.Client); err == nil && server.Did != "" {
		return server.Did
	}
	return webDID(g.Login.PDS())
}

// webDID returns the usual DID of a PDS at a URL, which has no port.
func webDID(server string) string {
	u, err := url.Parse(server)
	if err != nil {
		return ""
	}
	return "did:web:" + strings.ToLower(u.Hostname())
}
