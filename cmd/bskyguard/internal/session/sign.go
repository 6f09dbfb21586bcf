package session

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/guardedxrpc"
)

// maxError is the most that is kept of an error's body.
const maxError = 64 << 10

// DoWithAuth implements [atclient.AuthMethod]. It sends req through c with the
// account's token and, if the server turned that token down, once more with a
// new one. Such a request did nothing, since a server checks the token first.
func (k *Keeper) DoWithAuth(c *http.Client, req *http.Request, _ syntax.NSID) (*http.Response, error) {
	used := k.current()
	// A body that streams cannot be sent twice, so its token is tried first.
	streams := req.Body != nil && req.Body != http.NoBody && req.GetBody == nil
	if used.Data.AccessToken == "" || streams && k.rejects(req.Context(), used) {
		var err error
		if used, err = k.renew(req.Context(), used); err != nil {
			return nil, err
		}
	}

	resp, name, err := signAndSend(c, req, used)
	if err != nil || name != "ExpiredToken" && name != "InvalidToken" && resp.StatusCode != http.StatusUnauthorized {
		return resp, err
	}
	fresh, err := k.renew(req.Context(), used)
	switch {
	case err != nil:
		return nil, err
	case fresh.Data.AccessToken == used.Data.AccessToken && name != "ExpiredToken":
		return resp, nil // The token works, but not for this: for chat, say.
	case streams:
		return nil, fmt.Errorf("%w: the account's token expired during the upload; send it again", guardedxrpc.ErrUnavailable)
	}
	if req.GetBody != nil {
		req = req.WithContext(req.Context())
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	resp, _, err = signAndSend(c, req, fresh)
	return resp, err
}

// rejects reports whether the account's PDS turns down the token of s.
func (k *Keeper) rejects(ctx context.Context, s *Session) bool {
	_, err := k.login.ask(ctx, s.PDS, getSession, s.Data.AccessToken, nil)
	return needsLogin(err)
}

// signAndSend also returns the name of an XRPC error. The body of an error is in
// memory, and has lost the token if the server quoted it.
func signAndSend(c *http.Client, req *http.Request, s *Session) (_ *http.Response, errorName string, _ error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+s.Data.AccessToken)
	resp, err := c.Do(req)
	if err != nil || resp.StatusCode < http.StatusBadRequest {
		return resp, "", err
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxError)) // The status stands even if the body was cut short.
	body = bytes.ReplaceAll(body, []byte(s.Data.AccessToken), []byte("[token]"))
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.Header.Del("Content-Length")

	var e atclient.ErrorBody
	_ = json.Unmarshal(body, &e) // A proxy's error page has no name.
	return resp, e.Name, nil
}
