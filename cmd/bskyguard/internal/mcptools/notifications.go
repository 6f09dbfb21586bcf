package mcptools

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

const (
	defaultLimit = 25
	maxLimit     = 100 // the platform's
	// maxPages bounds how far one call looks for what is open.
	maxPages = 20
	// lookBack is how many of a conversation's messages are searched for one that has no answer.
	lookBack = 10
)

type notificationsInput struct {
	Open   bool   `json:"open,omitempty" jsonschema:"list only what still needs an answer, however old"`
	Limit  int    `json:"limit,omitempty" jsonschema:"how many, from 1 to 100; the default is 25"`
	Cursor string `json:"cursor,omitempty" jsonschema:"from an earlier result, for older notifications"`
}

type notificationsOutput struct {
	Notice        string  `json:"notice"`
	Notifications []entry `json:"notifications"`
	Cursor        string  `json:"cursor,omitempty"`        // there may be more, even if this list is empty
	Conversations []entry `json:"conversations,omitempty"` // on the first page only
	// An app password without access to messages is common, and no reason to fail.
	ConversationsError string `json:"conversationsError,omitempty"` // why conversations could not be listed
}

func (s *Server) notifications(ctx context.Context, in notificationsInput, _ *summary) (out notificationsOutput, err error) {
	limit, err := limitOf(in.Limit)
	if err != nil {
		return out, err
	}
	s.look(ctx)
	list := s.readPage
	if in.Open {
		list = s.readOpen
	}
	out.Notice = notice
	if out.Notifications, out.Cursor, err = list(ctx, s.listNotifications, limit, in.Cursor); err != nil || in.Cursor != "" {
		return out, err
	}
	if out.Conversations, _, err = list(ctx, s.listConversations, limit, ""); err != nil {
		out.ConversationsError = err.Error()
	}
	return out, nil
}

func limitOf(asked int) (int, error) {
	if asked < 0 || asked > maxLimit {
		return 0, fmt.Errorf("limit must be from 1 to %d", maxLimit)
	}
	return cmp.Or(asked, defaultLimit), nil
}

// A listing returns one page of entries from the platform, and the cursor of the next.
type listing func(ctx context.Context, params map[string]any) (entries []entry, next string, _ error)

func (s *Server) listNotifications(ctx context.Context, params map[string]any) ([]entry, string, error) {
	params["priority"] = false // Otherwise the account's own setting applies, and that can hide strangers.
	var page struct {
		Cursor        string
		Notifications []struct {
			postView
			Reason, ReasonSubject string
		}
	}
	if err := s.Client.Get(ctx, "app.bsky.notification.listNotifications", params, &page); err != nil {
		return nil, "", err
	}
	entries := []entry{}
	for _, n := range page.Notifications {
		e := s.postEntry(n.postView)
		if e.Reason = n.Reason; n.ReasonSubject != e.Parent {
			e.About = n.ReasonSubject
		}
		entries = append(entries, e)
	}
	return entries, page.Cursor, nil
}

func pageParams(limit int, cursor string) map[string]any {
	if cursor == "" {
		return map[string]any{"limit": limit}
	}
	return map[string]any{"limit": limit, "cursor": cursor}
}

func (s *Server) readPage(ctx context.Context, list listing, limit int, cursor string) ([]entry, string, error) {
	entries, next, err := list(ctx, pageParams(limit, cursor))
	if err != nil {
		return nil, "", err
	}
	return entries, next, s.mark(ctx, entries)
}

// readOpen stops at no date, since a backdated post is listed under the date that it
// claims. Its own cursor is a page's, and the last entry that it has given of that page.
func (s *Server) readOpen(ctx context.Context, list listing, limit int, cursor string) ([]entry, string, error) {
	page, given, _ := strings.Cut(cursor, "|")
	open, seen := []entry{}, map[string]bool{}
	for range maxPages {
		entries, next, err := list(ctx, pageParams(maxLimit, page))
		if err != nil {
			return nil, "", err
		}
		start := 1 + slices.IndexFunc(entries, func(e entry) bool { return e.target() == given })
		for i, e := range entries {
			if i < start || !e.asks() || seen[e.target()] {
				continue
			}
			seen[e.target()] = true
			if err := s.markEntry(ctx, &e); err != nil {
				return nil, "", err
			}
			if !e.Open {
				continue
			}
			if len(open) == limit {
				return open, page + "|" + open[limit-1].target(), nil
			}
			open = append(open, e)
		}
		if next == "" || next == page {
			return open, "", nil
		}
		page = overlapping(page, next)
	}
	return open, page, nil
}

// overlapping returns the cursor to read after page, given the platform's next. That is a
// time, and leaves out the rest of the entries that have the same one. A millisecond later
// takes them in, unless they fill a page.
func overlapping(page, next string) string {
	t, err := syntax.ParseDatetimeTime(next)
	later := t.Add(time.Millisecond).UTC().Format("2006-01-02T15:04:05.000Z")
	if err != nil || later == page {
		return next
	}
	return later
}

// listConversations gives one message of each conversation.
func (s *Server) listConversations(ctx context.Context, params map[string]any) (entries []entry, next string, err error) {
	var page struct {
		Cursor string
		Convos []convoView
	}
	err = s.askChat(ctx, "chat.bsky.convo.listConvos", params, &page)
	for _, c := range page.Convos {
		recent, err := s.recentEntries(ctx, c)
		if err != nil {
			return nil, "", err
		}
		if len(recent) > 0 {
			unanswered := slices.IndexFunc(recent, func(e entry) bool { return !e.Answered })
			entries = append(entries, recent[max(unanswered, 0)])
		}
	}
	return entries, page.Cursor, err
}

// recentEntries returns c's last message. If that had to wait, those before it follow,
// since one of them may have come meanwhile.
func (s *Server) recentEntries(ctx context.Context, c convoView) ([]entry, error) {
	held, err := s.Ledger.HeldMessages(ctx, s.account, c.ID)
	if _, wasHeld := held[c.LastMessage.ID]; !wasHeld {
		return s.messageEntries(c, held, []messageView{c.LastMessage}), err
	}
	s.recentMu.Lock()
	defer s.recentMu.Unlock()
	if known := s.recent[c.ID]; len(known) == 0 || known[0].ID != c.LastMessage.ID {
		s.recent[c.ID], err = s.latestMessages(ctx, c.ID, lookBack)
	}
	return s.messageEntries(c, held, s.recent[c.ID]), err
}
