package testbed_test

import (
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

func TestOnlyBroadScopesReadTheOtherPDSThroughTheAppView(t *testing.T) {
	hosts, ctx := testbed.NeedReference(t), t.Context()
	agent, err := testbed.SignUp(ctx, hosts.Home, "agent")
	require.NoError(t, err)
	reader, err := testbed.SignUp(ctx, hosts.Away, "reader")
	require.NoError(t, err)
	post, err := reader.Post(ctx, "Hello.", nil)
	require.NoError(t, err)
	require.NoError(t, hosts.Indexed(ctx))

	resolved, err := atproto.IdentityResolveHandle(ctx, agent.Client(), reader.Auth.Handle)
	require.NoError(t, err)
	require.Equal(t, reader.Auth.Did, resolved.Did)

	broad, err := agent.OAuth(ctx, testbed.BroadScopes()...)
	require.NoError(t, err)
	out, err := bsky.FeedGetPosts(ctx, broad.APIClient(), []string{post.Uri})
	require.NoError(t, err)
	require.Len(t, out.Posts, 1)

	narrow, err := agent.OAuth(ctx, testbed.NarrowScopes()...)
	require.NoError(t, err)
	_, err = bsky.FeedGetPosts(ctx, narrow.APIClient(), []string{post.Uri})
	require.ErrorContains(t, err, "ScopeMissingError")
}

func TestNodeRunsTheOfficialClient(t *testing.T) {
	agent, err := testbed.SignUp(t.Context(), testbed.NeedReference(t).Home, "agent")
	require.NoError(t, err)

	output, err := testbed.Node(t, `
		import { AtpAgent } from '@atproto/api'
		const [service, identifier, password] = process.argv.slice(2)
		const agent = new AtpAgent({ service })
		await agent.login({ identifier, password })
		await agent.post({ text: 'Hello.' })
	`, agent.Host, agent.Auth.Handle, agent.Password).CombinedOutput()
	require.NoError(t, err, "%s", output)

	posts, err := agent.Records(t.Context(), "app.bsky.feed.post")
	require.NoError(t, err)
	require.Len(t, posts, 1)
}
