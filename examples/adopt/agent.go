package main

import (
	"context"
	"fmt"
	"io"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
)

// An agent thanks whoever replies to it. It was written for bare indigo, and
// nothing in this file knows of the guard.
type agent struct {
	client *xrpc.Client
	log    io.Writer
}

func (a agent) login(handle, password string) error {
	s, err := atproto.ServerCreateSession(context.TODO(), a.client, &atproto.ServerCreateSession_Input{Identifier: handle, Password: password})
	if err != nil {
		return err
	}
	a.client.Auth = &xrpc.AuthInfo{AccessJwt: s.AccessJwt, RefreshJwt: s.RefreshJwt, Handle: s.Handle}
	return nil
}

func (a agent) thankEveryone() error {
	inbox, err := bsky.NotificationListNotifications(context.TODO(), a.client, "", 50, false, []string{"reply"}, "")
	if err != nil {
		return err
	}
	for _, n := range inbox.Notifications {
		if err := a.thank(n); err != nil {
			fmt.Fprintf(a.log, "  could not answer %s: %v\n", n.Author.Handle, err)
		}
	}
	return nil
}

func (a agent) thank(n *bsky.NotificationListNotifications_Notification) error {
	_, err := atproto.RepoCreateRecord(context.TODO(), a.client, &atproto.RepoCreateRecord_Input{
		Repo:       a.client.Auth.Handle,
		Collection: "app.bsky.feed.post",
		Record: &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{
			Text:      "Thank you, " + n.Author.Handle + ".",
			CreatedAt: syntax.DatetimeNow().String(),
			Reply: &bsky.FeedPost_ReplyRef{
				Root:   n.Record.Val.(*bsky.FeedPost).Reply.Root,
				Parent: &atproto.RepoStrongRef{Uri: n.Uri, Cid: n.Cid},
			},
		}},
	})
	return err
}
