package main

import (
	"context"
	"errors"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/api/chat"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

const (
	posts   = "app.bsky.feed.post"
	likes   = "app.bsky.feed.like"
	reposts = "app.bsky.feed.repost"

	routeLabel = "route"
	spareLabel = "spare"
)

// items returns j as Seal and Send take it.
func (w *worker) items(j job) (items []batchctx.Item) {
	for _, d := range j.Deeds {
		switch d.Kind {
		case batchctx.KindPost:
			items = append(items, batchctx.Thread("", d.Texts...)...)
		case batchctx.KindReply:
			items = append(items, batchctx.Thread(d.Target.Uri, d.Texts...)...)
		case batchctx.KindLike, batchctx.KindRepost:
			if d.Kind == batchctx.KindRepost && !d.Twice {
				items = append(items, batchctx.Repost(d.Target.Uri))
			} else {
				items = append(items, batchctx.Record(w.reaction(d)))
			}
		default:
			items = append(items, batchctx.Message(w.Convo, d.Texts[0]))
		}
	}
	for i, it := range items {
		items[i] = it.WithLabel(routeLabel, routes()[j.Route].name)
	}
	return items
}

// createdAt is new for each try, unless a repeat is to have the same bytes.
func (w *worker) createdAt(d deed) string {
	if d.Twice || w.remote {
		return w.Began
	}
	return syntax.DatetimeNow().String()
}

// reaction returns the record of a like or a repost.
func (w *worker) reaction(d deed) (collection string, record lexutil.CBOR) {
	at := w.createdAt(d)
	if d.Kind == batchctx.KindLike {
		return likes, &bsky.FeedLike{Subject: d.Target, CreatedAt: at}
	}
	return reposts, &bsky.FeedRepost{Subject: d.Target, CreatedAt: at}
}

// callIndigo makes a call for each write of j that is not in sent, and repeats
// it after any error.
func (w *worker) callIndigo(ctx context.Context, j job, sent map[string]*atproto.RepoStrongRef) error {
	for _, d := range j.Deeds {
		if d.RKeys != nil {
			if err := w.createUnderKeys(ctx, j, d, sent); err != nil {
				return err
			}
			continue
		}
		var reply *bsky.FeedPost_ReplyRef
		if d.Kind == batchctx.KindReply {
			reply = &bsky.FeedPost_ReplyRef{Root: w.Root, Parent: d.Target}
		}
		for _, name := range d.names() {
			ref := sent[name]
			if ref == nil {
				err := w.persist(j, func() (err error) {
					if d.Kind == batchctx.KindMessage {
						return w.message(ctx, j, name)
					}
					ref, err = w.create(ctx, d, name, nil, reply)
					return err
				})
				// A repeat is refused, and gets no URI, once the second client has deleted the post.
				isDeleted := errors.Is(err, guardedxrpc.ErrRefused) && w.deleted[w.ids[name]]
				if err != nil && !isDeleted {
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

// createUnderKeys asks for one post under each of its rkeys at once.
func (w *worker) createUnderKeys(ctx context.Context, j job, d deed, sent map[string]*atproto.RepoStrongRef) error {
	var g errgroup.Group
	j.Deeds = []deed{d} // The second client deletes nothing from these goroutines.
	for _, rkey := range d.RKeys {
		if sent[rkey] == nil {
			g.Go(func() error {
				return w.persist(j, func() error { _, err := w.create(ctx, d, d.Texts[0], &rkey, nil); return err })
			})
		}
	}
	return g.Wait()
}

func (w *worker) create(ctx context.Context, d deed, name string, rkey *string, reply *bsky.FeedPost_ReplyRef) (*atproto.RepoStrongRef, error) {
	in := &atproto.RepoCreateRecord_Input{Repo: w.Auth.Did, Rkey: rkey, Record: new(lexutil.LexiconTypeDecoder)}
	if d.Texts == nil {
		in.Collection, in.Record.Val = w.reaction(d)
	} else {
		in.Collection, in.Record.Val = posts, &bsky.FeedPost{Text: name, Reply: reply, CreatedAt: w.createdAt(d)}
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
func (w *worker) message(ctx context.Context, j job, text string) error {
	client := *w.client
	client.Headers = map[string]string{"Atproto-Proxy": "did:web:api.bsky.chat#bsky_chat"}
	for range 2 {
		// A message has no createdAt to tell a repeat by, so an agent that may have
		// missed a gateway's answer looks before it asks again.
		if w.remote && w.missed.Load() {
			if said, err := w.said(ctx, &client, text); said || err != nil {
				return err
			}
		}
		out, err := chat.ConvoSendMessage(ctx, &client, &chat.ConvoSendMessage_Input{ConvoId: w.Convo, Message: &chat.ConvoDefs_MessageInput{Text: text}})
		if err == nil {
			w.tell(news{Name: text, ID: out.Id})
		}
		if !errors.Is(err, guardedxrpc.ErrOutcomeUnknown) {
			return err
		}
		w.interfere(context.Background(), j)
	}
	return nil
}
