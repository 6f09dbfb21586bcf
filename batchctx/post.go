package batchctx

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/markup"
)

// WithImage returns the post with one more image, of at most ten; five or more make
// a gallery. data is a JPEG, PNG, WebP or GIF file, and is copied at once. alt
// describes it to those who cannot see it.
//
// The seal removes the file's metadata, such as where a photo was taken, and
// leaves its pixels and orientation as they are. What remains may be 2,000,000
// bytes. A post with an image needs no text.
func (i Item) WithImage(data []byte, alt string) Item {
	return i.withPost("WithImage", func(s *draft.Spec) {
		s.Embed.Images = append(slices.Clip(s.Embed.Images), draft.Image{Data: string(data), Alt: alt})
	})
}

// WithQuote returns the post or message quoting a post, which is named as a
// reply's parent is. A post may have images or a card as well.
func (i Item) WithQuote(post string) Item {
	return i.withText("WithQuote", func(s *draft.Spec) {
		if s.Embed.Quote = strings.TrimSpace(post); s.Embed.Quote == "" {
			s.Err = errors.New("WithQuote needs the post that it quotes")
		}
	})
}

// WithCard returns the post with a preview of the web page at uri. The page is
// not fetched. A post cannot have both a card and images.
func (i Item) WithCard(uri, title, description string) Item {
	return i.withPost("WithCard", func(s *draft.Spec) {
		s.Embed.Card = &draft.Card{URI: strings.TrimSpace(uri), Title: title, Description: description}
	})
}

// WithThumbnail returns the post with a picture on its card. data is treated as
// in [Item.WithImage], but the limit is 1,000,000 bytes.
func (i Item) WithThumbnail(data []byte) Item {
	return i.withPost("WithThumbnail", func(s *draft.Spec) { s.Embed.Thumbnail = &draft.Image{Data: string(data)} })
}

// WithLangs returns the post marked as written in up to three languages, such
// as "ja" or "pt-BR". Readers' apps filter and translate by them.
func (i Item) WithLangs(langs ...string) Item {
	return i.withPost("WithLangs", func(s *draft.Spec) { s.Langs = slices.Clone(langs) })
}

// A Replier is a group of people who may reply to a post.
type Replier string

// The repliers.
const (
	Mentioned Replier = "mentioned" // those whom the post mentions
	Following Replier = "following" // those whom the account follows
	Followers Replier = "followers" // those who follow the account
)

// WithReplies returns the top-level post closed to replies from all but who, and from
// everyone if that is empty. Its threadgate leaves in the same request, and is one more
// item at the end of the batch.
func (i Item) WithReplies(who ...Replier) Item {
	return i.withPost("WithReplies", func(s *draft.Spec) {
		s.Replies = []string{}
		for _, group := range who {
			s.Replies = append(s.Replies, string(group))
		}
	})
}

// WithShortLinks returns the post or message with each link shown as the
// official app shows it, as in "example.com/a/very/long/...". The link still
// leads to the whole address, and only what is shown counts toward the length.
func (i Item) WithShortLinks() Item {
	return i.withText("WithShortLinks", func(s *draft.Spec) { s.ShortLinks = true })
}

// Split is a [Thread] of as many posts as text needs. It cuts at the end of a
// sentence if it can, then at the end of a word, and between graphemes only in
// a run that is too long for one post. The parts, joined, are exactly text, and
// no link, tag, mention or grapheme is cut.
func Split(parent, text string) []Item {
	return item(draft.Spec{Form: draft.Text, Target: parent, Text: text}).Split()
}

// Split is like the function [Split], for a post or reply that has more than a
// text. Its images, card, quote and gate go on the first part, and all else on every
// part. After [Item.WithShortLinks], links count as they are shown.
func (i Item) Split() []Item {
	s := draft.Item(i.withPost("Split", func(s *draft.Spec) {
		if s.Thread != nil {
			s.Err = errors.New("a part of a thread cannot be split; split the whole text")
		}
	})).Spec()
	if s.Err != nil || s.Form != draft.Text {
		return []Item{item(s)}
	}
	texts := markup.Split(s.Text, s.ShortLinks)
	s.Thread = &draft.Thread{Len: len(texts)}
	items := make([]Item, len(texts))
	for s.Position, s.Text = range texts {
		items[s.Position] = item(s)
		s.Target, s.Embed, s.Replies = "", draft.Embed{}, nil
	}
	return items
}

// withText applies a change that a post or a [Message] can take.
func (i Item) withText(method string, change func(*draft.Spec)) Item {
	if s := draft.Item(i).Spec(); s.Form == draft.Message && s.Record == nil {
		change(&s)
		return item(s)
	}
	return i.withPost(method, change)
}

// withPost applies a change that only a post can take. The zero Item is left
// to be reported as what it is.
func (i Item) withPost(method string, change func(*draft.Spec)) Item {
	s := draft.Item(i).Spec()
	if s.Form == draft.Text {
		change(&s)
	} else if s.Form != 0 && s.Err == nil {
		s.Err = fmt.Errorf("%s is for an item made by Post, Reply, Thread or Split", method)
	}
	return item(s)
}
