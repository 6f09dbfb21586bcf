package testbed

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"

	"github.com/bluesky-social/indigo/atproto/auth/oauth"
	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
)

// OAuth signs the account in through a reference PDS's own OAuth server, making
// the requests that a browser would. The mock has no such server.
//
// The session spells its host localhost:PORT, whatever a.Host says: that is the
// PDS's name for itself, and it rejects a DPoP proof made for any other.
func (a *Account) OAuth(ctx context.Context, scopes ...string) (*oauth.ClientSession, error) {
	jar, err := cookiejar.New(nil)
	if err != nil {
		return nil, err
	}
	browser := &http.Client{Jar: jar}

	// indigo's resolver takes only https URLs.
	var server oauth.AuthServerMetadata
	if err := browse(ctx, browser, a.Host+"/.well-known/oauth-authorization-server", nil, nil, &server); err != nil {
		return nil, err
	}

	// Nothing listens at the callback: the code is read from the consent response.
	config := oauth.NewLocalhostConfig("http://127.0.0.1/callback", scopes)
	directory := identity.NewMockDirectory()
	app := &oauth.ClientApp{Client: &http.Client{}, Dir: directory, Config: &config, Store: oauth.NewMemStore()}
	request, err := app.SendAuthRequest(ctx, &server, scopes, a.Auth.Handle)
	if err != nil {
		return nil, err
	}

	page, err := url.Parse(server.AuthorizationEndpoint)
	if err != nil {
		return nil, err
	}
	page.RawQuery = url.Values{"client_id": {config.ClientID}, "request_uri": {request.RequestURI}}.Encode()
	did, callback, err := authorize(ctx, browser, page, a.Auth.Handle, a.Password)
	if err != nil {
		return nil, err
	}

	// Given the DID, ProcessCallback asks the directory and not the resolver.
	request.AccountDID = &did
	directory.Insert(identity.Identity{
		DID:      did,
		Handle:   syntax.HandleInvalid,
		Services: map[string]identity.ServiceEndpoint{"atproto_pds": {Type: "AtprotoPersonalDataServer", URL: server.Issuer}},
	})
	if err := app.Store.SaveAuthRequestInfo(ctx, *request); err != nil {
		return nil, err
	}
	data, err := app.ProcessCallback(ctx, callback)
	if err != nil {
		return nil, err
	}
	return app.ResumeSession(ctx, did, data.SessionID)
}

// authorize opens the page, signs in and consents. It returns the account and the callback's query.
func authorize(ctx context.Context, browser *http.Client, page *url.URL, handle, password string) (syntax.DID, url.Values, error) {
	navigate := http.Header{"Sec-Fetch-Site": {"none"}, "Sec-Fetch-Mode": {"navigate"}, "Sec-Fetch-Dest": {"document"}}
	if err := browse(ctx, browser, page.String(), navigate, nil, nil); err != nil {
		return "", nil, err
	}

	origin := page.Scheme + "://" + page.Host
	api := origin + "/@atproto/oauth-provider/~api"
	header := http.Header{
		"Sec-Fetch-Site": {"same-origin"},
		"Sec-Fetch-Mode": {"same-origin"},
		"Origin":         {origin},
		"Referer":        {page.String()},
		"Content-Type":   {"application/json"},
	}
	for _, cookie := range browser.Jar.Cookies(page) {
		if cookie.Name == "csrf-token" {
			header.Set("X-CSRF-Token", cookie.Value)
		}
	}

	var signedIn struct{ Account struct{ DID syntax.DID } }
	credentials := map[string]any{"locale": "en", "username": handle, "password": password, "remember": true}
	if err := browse(ctx, browser, api+"/sign-in", header, credentials, &signedIn); err != nil {
		return "", nil, err
	}
	did := signedIn.Account.DID

	var consent struct{ URL string }
	if err := browse(ctx, browser, api+"/consent", header, map[string]any{"did": did}, &consent); err != nil {
		return "", nil, err
	}
	redirect, err := url.Parse(consent.URL)
	if err != nil {
		return "", nil, err
	}
	return did, redirect.Query(), nil
}

// browse posts in as JSON, or gets when in is nil, and decodes the answer unless out is nil.
func browse(ctx context.Context, client *http.Client, target string, header http.Header, in, out any) error {
	method, body := http.MethodGet, new(bytes.Buffer)
	if in != nil {
		method = http.MethodPost
		if err := json.NewEncoder(body).Encode(in); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, target, body)
	if err != nil {
		return err
	}
	if header != nil {
		req.Header = header.Clone()
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s: %s: %.300s", method, req.URL.Path, resp.Status, answer)
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(answer, out)
}
