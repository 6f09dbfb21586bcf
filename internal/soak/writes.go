package main

import (
	"context"
	"errors"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/api/chat"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

const (
	posts   = "app.bsky.feed.post"
	likes   = "app.bsky.feed.like"
	reposts = "app.bsky.feed.repost"

	styleLabel = "style"
)

// items returns j as Seal and Send take it.
func (w *worker) items(j job) (items []batchctx.Item) {
	for _, d := range j.Deeds {
		switch d.Kind {
		case batchctx.KindPost:
			items = append(items, batchctx.Thread("", d.Texts...)...)
		case batchctx.KindReply:
			items = append(items, batchctx.Thread(d.Target.Uri, d.Texts...)...)
		case batchctx.KindLike:
			items = append(items, batchctx.Record(likes, &bsky.FeedLike{Subject: d.Target, CreatedAt: syntax.DatetimeNow().String()}))
		case batchctx.KindRepost:
			items = append(items, batchctx.Repost(d.Target.Uri))
		default:
			items = append(items, batchctx.Message(w.Convo, d.Texts[0]))
		}
	}
	for i, it := range items {
		items[i] = it.WithLabel(styleLabel, string(j.Style))
	}
	return items
}

// callIndigo makes a call for each write of j that is not in sent, and repeats
// it, with a new createdAt, after any error.
func (w *worker) callIndigo(ctx context.Context, j job, sent map[string]*atproto.RepoStrongRef) error {
	for _, d := range j.Deeds {
		var reply *bsky.FeedPost_ReplyRef
		if d.Kind == batchctx.KindReply {
			reply = &bsky.FeedPost_ReplyRef{Root: w.Root, Parent: d.Target}
		}
		for _, name := range d.names() {
			ref := sent[name]
			if ref == nil {
				err := persist(func() (err error) {
					if d.Kind == batchctx.KindMessage {
						return w.message(ctx, name)
					}
					ref, err = w.create(ctx, d, name, reply)
					return err
				})
				if err != nil {
					return err
				}
			}
			if reply == nil {
				reply = &bsky.FeedPost_ReplyRef{Root: ref}
			}
			reply.Parent = ref
		}
	}
	return nil
}

func (w *worker) create(ctx context.Context, d deed, name string, reply *bsky.FeedPost_ReplyRef) (*atproto.RepoStrongRef, error) {
	now := syntax.DatetimeNow().String()
	in := &atproto.RepoCreateRecord_Input{Repo: w.Auth.Did, Record: new(lexutil.LexiconTypeDecoder)}
	switch d.Kind {
	case batchctx.KindLike:
		in.Collection, in.Record.Val = likes, &bsky.FeedLike{Subject: d.Target, CreatedAt: now}
	case batchctx.KindRepost:
		in.Collection, in.Record.Val = reposts, &bsky.FeedRepost{Subject: d.Target, CreatedAt: now}
	default:
		in.Collection, in.Record.Val = posts, &bsky.FeedPost{Text: name, Reply: reply, CreatedAt: now}
	}
	out, err := atproto.RepoCreateRecord(ctx, w.client, in)
	if err != nil {
		return nil, err
	}
	w.tell(news{Name: name, ID: out.Uri})
	return &atproto.RepoStrongRef{Uri: out.Uri, Cid: out.Cid}, nil
}

// message asks once more after an unknown outcome, which must send no second
// message, and then leaves it unknown.
func (w *worker) message(ctx context.Context, text string) error {
	client := *w.client
	client.Headers = map[string]string{"Atproto-Proxy": "did:web:api.bsky.chat#bsky_chat"}
	for range 2 {
		out, err := chat.ConvoSendMessage(ctx, &client, &chat.ConvoSendMessage_Input{ConvoId: w.Convo, Message: &chat.ConvoDefs_MessageInput{Text: text}})
		if err == nil {
			w.tell(news{Name: text, ID: out.Id})
		}
		if !errors.Is(err, guardedxrpc.ErrOutcomeUnknown) {
			return err
		}
	}
	return nil
}
