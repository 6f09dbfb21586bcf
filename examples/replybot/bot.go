package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/bluesky-social/indigo/api/bsky"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

// maxRounds bounds what a model that cannot satisfy the guards may cost.
const maxRounds = 3

// A model drafts an answer. objections is what the guards said of its earlier
// drafts of that answer.
type model func(question string, objections []string) string

type bot struct {
	client *guardedxrpc.Client
	draft  model
	log    io.Writer
}

type question struct {
	uri, text, answer string
	objections        []string
}

// answerUnread answers every unread reply and mention, as one batch.
func (b bot) answerUnread(ctx context.Context) error {
	questions, newest, err := b.unread(ctx)
	if err != nil || newest == "" {
		return err
	}
	if len(questions) > 0 {
		batch, err := b.seal(ctx, questions)
		if err != nil {
			return err
		}
		receipt, err := b.client.Resume(ctx, batch.ID())
		fmt.Fprintln(b.log, receipt)
		if err != nil {
			return err
		}
	}
	return bsky.NotificationUpdateSeen(ctx, b.client, &bsky.NotificationUpdateSeen_Input{SeenAt: newest})
}

// unread returns what people have asked, oldest first, and the time of the
// newest unread notification.
func (b bot) unread(ctx context.Context) (questions []question, newest string, err error) {
	inbox, err := bsky.NotificationListNotifications(ctx, b.client, "", 50, false, []string{"reply", "mention"}, "")
	if err != nil {
		return nil, "", err
	}
	for _, n := range slices.Backward(inbox.Notifications) {
		post, ok := n.Record.Val.(*bsky.FeedPost)
		if n.IsRead || !ok {
			continue
		}
		newest = n.IndexedAt

		// The guard would refuse the reply anyway. Asking saves a model call.
		verdict, err := b.client.KnownBot(ctx, n.Author.Did)
		if err != nil {
			return nil, "", err
		}
		if verdict.Bot {
			fmt.Fprintf(b.log, "skipping %s, a bot\n", n.Author.Handle)
			continue
		}
		questions = append(questions, question{uri: n.Uri, text: post.Text})
	}
	return questions, newest, nil
}

// seal drafts the answers, and redrafts those that a refusal names.
func (b bot) seal(ctx context.Context, questions []question) (*batchctx.Batch, error) {
	for round := 1; ; round++ {
		items := make([]batchctx.Item, len(questions))
		for i := range questions {
			q := &questions[i]
			if q.answer == "" {
				q.answer = b.draft(q.text, q.objections)
			}
			items[i] = batchctx.Reply(q.uri, q.answer)
		}

		batch, err := b.client.Seal(ctx, items...)
		refusal, refused := errors.AsType[*guardedxrpc.RefusedError](err)
		if !refused || round == maxRounds {
			return batch, err
		}
		for _, v := range refusal.Violations {
			fmt.Fprintf(b.log, "draft %d refused: %s\n", round, v)
			for _, i := range v.Items {
				questions[i].answer = ""
				questions[i].objections = append(questions[i].objections, v.String())
			}
		}
	}
}
