package guardedxrpc_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
)

// This file is what an agent written for bare indigo does.

const (
	posts    = "app.bsky.feed.post"
	reposts  = "app.bsky.feed.repost"
	likes    = "app.bsky.feed.like"
	profiles = "app.bsky.actor.profile"
)

func post(text string) *bsky.FeedPost {
	return &bsky.FeedPost{Text: text, CreatedAt: syntax.DatetimeNow().String()}
}

// reply answers a post that starts a thread.
func reply(parent *atproto.RepoStrongRef, text string) *bsky.FeedPost {
	p := post(text)
	p.Reply = &bsky.FeedPost_ReplyRef{Root: parent, Parent: parent}
	return p
}

func repost(subject *atproto.RepoStrongRef) *bsky.FeedRepost {
	return &bsky.FeedRepost{Subject: subject, CreatedAt: syntax.DatetimeNow().String()}
}

func create(ctx context.Context, c lexutil.LexClient, repo fmt.Stringer, record lexutil.CBOR) (*atproto.RepoCreateRecord_Output, error) {
	collection := posts
	switch record.(type) {
	case *bsky.FeedRepost:
		collection = reposts
	case *bsky.FeedLike:
		collection = likes
	case *bsky.GraphFollow:
		collection = "app.bsky.graph.follow"
	}
	return atproto.RepoCreateRecord(ctx, c, &atproto.RepoCreateRecord_Input{
		Repo: repo.String(), Collection: collection, Record: &lexutil.LexiconTypeDecoder{Val: record},
	})
}

// prose returns n graphemes, which open and close unlike those of any other n.
func prose(n int) string {
	word := fmt.Sprintf("w%d", n)
	return word + " " + strings.Repeat("a", n-2*len(word)-2) + " " + word
}
