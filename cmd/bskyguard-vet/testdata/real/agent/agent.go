// Package agent builds a client in each way that indigo offers, and guards none.
package agent

import (
	"context"
	"net/http"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/auth/oauth"
	"github.com/bluesky-social/indigo/xrpc"
)

func clients(ctx context.Context, host string, sess *oauth.ClientSession, c *atclient.APIClient) {
	_ = &xrpc.Client{Host: host}                                            // reported
	_ = atclient.NewAPIClient(host)                                         // reported
	_ = atclient.NewAdminClient(host, "")                                   // reported
	_ = atclient.ResumePasswordSession(atclient.PasswordSessionData{}, nil) // reported
	_, _ = atclient.LoginWithPassword(ctx, nil, "", "", "", nil)            // reported
	_, _ = atclient.LoginWithPasswordHost(ctx, host, "", "", "", nil)       // reported
	_ = sess.APIClient()                                                    // reported

	_ = c.WithService("did:web:api.bsky.chat#bsky_chat")
	c.Client = http.DefaultClient // reported
}

func readsAndWrites(ctx context.Context, host string) {
	c := &xrpc.Client{Host: host} // reported
	_, _ = atproto.ServerGetSession(ctx, c)
	_, _ = atproto.RepoPutRecord(ctx, c, nil)
}
