package mockpds_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestDifferentialScopes(t *testing.T) {
	scopes := []string{"atproto", "repo:" + posts + "?action=create", "repo:" + likes, "blob:image/*", "rpc:app.bsky.actor.getProfiles?aud=*"}
	const missing = "403 ScopeMissingError"
	check := func(t *testing.T, p *peer) {
		p.useKeys(0)
		for _, c := range []wireCase{
			expect("create", ok, create(posts, "$K1", hello)),
			expect("create elsewhere", missing, create(notes, "a", hello)),
			expect("put", missing, put(posts, "$K2", hello)),
			expect("delete", missing, remove(posts, "$K1")),
			expect("any action", ok, put(likes, "$K1", someLike)),
			expect("apply", ok, apply(op("create", posts, "$K3", saying("3")), op("delete", likes, "$K1", ""))),
			expect("apply a delete", missing, apply(op("create", posts, "$K4", saying("4")), op("delete", posts, "$K1", ""))),
			expect("upload", ok, upload("image/gif", gif)),
			expect("upload text", missing, upload("text/plain", "hello")),
			expect("upload under any image type", missing, upload("image/*", gif)),
			expect("getRecord", ok, get(posts, "$K1")),
			expect("getProfiles", ok, query("", "").at("/xrpc/app.bsky.actor.getProfiles?actors=$DID")),
			expect("getPosts", missing, query("", "").at("/xrpc/app.bsky.feed.getPosts?uris=at://$DID/"+posts+"/$K1")),
		} {
			assert.Equal(t, c.want, p.send(t, c.steps[0]).Outcome, c.name)
		}
	}
	t.Run("mock", func(t *testing.T) {
		pds := mockpds.New(t)
		agent := pds.Account("agent.test")
		p := &peer{url: pds.URL(), vars: map[string]string{}}
		require.Equal(t, ok, p.send(t, login(agent.Handle, agent.PasswordWithScopes(scopes...))).Outcome)
		require.Equal(t, ok, p.send(t, procedure("server.refreshSession", "").as("$REFRESH")).Outcome)
		check(t, p)
	})
	t.Run("reference", func(t *testing.T) {
		agent, err := testbed.SignUp(t.Context(), reference(t, false), "agent")
		require.NoError(t, err)
		session, err := agent.OAuth(t.Context(), scopes...)
		require.NoError(t, err)
		t.Cleanup(http.DefaultClient.CloseIdleConnections)
		p := &peer{url: session.Data.HostURL, vars: map[string]string{"DID": agent.Auth.Did}}
		p.do = func(r *http.Request) (*http.Response, error) { return session.DoWithAuth(http.DefaultClient, r, "") }
		check(t, p)
	})
}
