package reader

import (
	"context"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/xrpc"

	"github.com/bskyguard/bskyguard/guardedxrpc"
)

func logInAndRead(ctx context.Context, host string, in *atproto.ServerCreateSession_Input) error {
	c := &xrpc.Client{Host: host}
	session, err := atproto.ServerCreateSession(ctx, c, in)
	if err != nil {
		return err
	}
	c.Auth = &xrpc.AuthInfo{AccessJwt: session.AccessJwt}
	_, err = atproto.RepoGetRecord(ctx, c, "", "app.bsky.actor.profile", session.Did, "self")
	return err
}

func Guarded(ctx context.Context, host string) (*atclient.APIClient, error) {
	return guardedxrpc.WrapAPIResult()(atclient.LoginWithPasswordHost(ctx, host, "", "", "", nil))
}
