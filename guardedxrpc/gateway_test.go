package guardedxrpc_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/bluesky-social/indigo/atproto/atcrypto"
	"github.com/bluesky-social/indigo/atproto/auth/oauth"
	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const tokenEndpoint = "/oauth/token"

// A gateway puts OAuth in front of the mock: opaque tokens, nonces, and proofs
// that are good for one request. A proof that is used again, or for another
// request, is rejected and fails the test. Signatures are not verified.
type gateway struct {
	w           *world
	url, bearer string

	mu                     sync.Mutex
	nonce, access, refresh string
	used                   map[string]bool
	challenges, refreshes  int
}

type dpopProof struct {
	jwt.RegisteredClaims
	Method    string `json:"htm"`
	URL       string `json:"htu"`
	Nonce     string `json:"nonce"`
	TokenHash string `json:"ath"`
}

// newGateway returns a gateway and the agent's session, which has yet to learn
// a nonce.
func newGateway(w *world) (*gateway, *oauth.ClientSession) {
	g := &gateway{
		w: w, bearer: "Bearer " + w.agent.Client().Auth.AccessJwt,
		nonce: rand.Text(), access: rand.Text(), refresh: rand.Text(), used: map[string]bool{},
	}
	server := httptest.NewServer(g)
	w.Cleanup(server.Close)
	g.url = server.URL

	key, err := atcrypto.GeneratePrivateKeyP256()
	require.NoError(w, err)
	return g, &oauth.ClientSession{
		Client: server.Client(), DPoPPrivateKey: key,
		// Without a UserAgent, indigo's WithService panics.
		Config: &oauth.ClientConfig{ClientID: "https://agent.test/client.json", UserAgent: "agent"},
		Data: &oauth.ClientSessionData{
			AccountDID: w.agent.DID, AccessToken: g.access, RefreshToken: g.refresh,
			HostURL: g.url, AuthServerURL: g.url, AuthServerTokenEndpoint: g.url + tokenEndpoint,
		},
		PersistSessionCallback: func(context.Context, *oauth.ClientSessionData) {},
	}
}

// lapse expires the access token and changes the nonce.
func (g *gateway) lapse() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.access, g.nonce = rand.Text(), rand.Text()
}

// counts returns how many requests for the PDS had a stale nonce, and how many
// times the tokens were refreshed.
func (g *gateway) counts() (challenges, refreshes int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.challenges, g.refreshes
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" || r.Header.Get("DPoP") != "" {
		if !g.admit(w, r) {
			return
		}
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", g.bearer)
	}
	g.w.pds.ServeHTTP(w, r)
}

// admit answers r itself, unless it may go on to the PDS.
func (g *gateway) admit(w http.ResponseWriter, r *http.Request) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	w.Header().Set("DPoP-Nonce", g.nonce)

	var proof dpopProof
	_, _, err := jwt.NewParser().ParseUnverified(r.Header.Get("DPoP"), &proof)
	reused := g.used[proof.ID]
	g.used[proof.ID] = true
	switch {
	case err != nil || reused || proof.Method != r.Method || proof.URL != g.url+r.URL.Path:
		g.w.Errorf("%s %s has no proof of its own (used before: %t)", r.Method, r.URL.Path, reused)
		g.deny(w, http.StatusUnauthorized, "invalid_dpop_proof")
	case r.URL.Path == tokenEndpoint:
		g.issue(w, r, proof)
	case proof.Nonce != g.nonce:
		g.challenges++
		g.deny(w, http.StatusUnauthorized, "use_dpop_nonce")
	case r.Header.Get("Authorization") != "DPoP "+g.access || proof.TokenHash != oauth.S256CodeChallenge(g.access):
		g.deny(w, http.StatusUnauthorized, "invalid_token")
	default:
		return true
	}
	return false
}

func (g *gateway) issue(w http.ResponseWriter, r *http.Request, proof dpopProof) {
	switch {
	case proof.Nonce != g.nonce:
		g.deny(w, http.StatusBadRequest, "use_dpop_nonce")
	case r.PostFormValue("refresh_token") != g.refresh:
		g.deny(w, http.StatusBadRequest, "invalid_grant")
	default:
		g.access, g.refresh = rand.Text(), rand.Text()
		g.refreshes++
		assert.NoError(g.w, json.NewEncoder(w).Encode(oauth.TokenResponse{AccessToken: g.access, RefreshToken: g.refresh}))
	}
}

func (*gateway) deny(w http.ResponseWriter, status int, name string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("WWW-Authenticate", fmt.Sprintf("DPoP error=%q", name))
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error":%q}`, name)
}
