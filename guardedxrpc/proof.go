package guardedxrpc

import (
	"net/http"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/lookup"
)

// prove sends a lookup or an upload with a new proof from the OAuth session. If the
// server wants a new nonce or token, its challenge becomes the answer to the write, so
// the session renews itself once and for both.
func (t *Transport) prove(query *http.Request) (*http.Response, error) {
	if t.signer == nil || t.signer.Auth == nil {
		return nil, lookup.ErrUnsigned
	}
	session, ok := t.signer.Auth.(interface {
		NewHostDPoP(method, url string) (string, error)
	})
	if !ok {
		_, method, _ := cutXRPC(query.URL.Path)
		return t.signer.Auth.DoWithAuth(t.signer.Client, query, syntax.NSID(method))
	}
	address := *query.URL
	address.RawQuery = ""
	proof, err := session.NewHostDPoP(query.Method, address.String())
	if err != nil {
		return nil, err
	}
	query.Header.Set("DPoP", proof)
	return (&http.Client{Transport: t.direct, CheckRedirect: noRedirects}).Do(query)
}
