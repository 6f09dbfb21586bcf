package mcptools

import (
	"cmp"
	"context"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	defaultLimit = 25
	maxLimit     = 100 // the platform's
)

func notificationsTool() *mcp.Tool {
	return &mcp.Tool{
		Name: "notifications", Title: "List notifications and conversations", OutputSchema: schemaOf[notificationsOutput](), Annotations: readOnly(true),
		Description: "List the account's notifications, newest first, and the latest message of each recent conversation. " +
			"Leave alone an entry that is answered or has a draftWaiting, or whose author is a knownBot or has optedOut. " + notice,
	}
}

type notificationsInput struct {
	Limit  int    `json:"limit,omitempty" jsonschema:"how many, from 1 to 100; the default is 25"`
	Cursor string `json:"cursor,omitempty" jsonschema:"from an earlier result, for older notifications"`
}

type notificationsOutput struct {
	Notice        string  `json:"notice"`
	Notifications []entry `json:"notifications"`
	Cursor        string  `json:"cursor,omitempty"`
	Conversations []entry `json:"conversations,omitempty" jsonschema:"on the first page only"`
	// An app password without access to messages is common, and no reason to fail.
	ConversationsError string `json:"conversationsError,omitempty" jsonschema:"why conversations could not be listed"`
}

func (s *Server) notifications(ctx context.Context, _ *mcp.CallToolRequest, in notificationsInput) (_ *mcp.CallToolResult, out notificationsOutput, err error) {
	limit := cmp.Or(in.Limit, defaultLimit)
	if limit < 1 || limit > maxLimit {
		return nil, out, fmt.Errorf("limit must be from 1 to %d", maxLimit)
	}
	// Without priority, the account's own setting applies, and that can hide strangers.
	params := map[string]any{"limit": limit, "priority": false}
	if in.Cursor != "" {
		params["cursor"] = in.Cursor
	}
	var page struct {
		Cursor        string `json:"cursor"`
		Notifications []struct {
			postView
			Reason        string `json:"reason"`
			ReasonSubject string `json:"reasonSubject"`
		} `json:"notifications"`
	}
	if err := s.Client.Get(ctx, "app.bsky.notification.listNotifications", params, &page); err != nil {
		return nil, out, err
	}

	entries := []entry{}
	for _, n := range page.Notifications {
		e := s.postEntry(n.postView)
		if e.Reason = n.Reason; n.ReasonSubject != e.Parent {
			e.About = n.ReasonSubject
		}
		entries = append(entries, e)
	}
	if in.Cursor == "" {
		latest, err := s.conversations(ctx, limit)
		if entries = append(entries, latest...); err != nil {
			out.ConversationsError = err.Error()
		}
	}
	n := len(page.Notifications)
	out.Notice, out.Cursor, out.Notifications, out.Conversations = notice, page.Cursor, entries[:n], entries[n:]
	return nil, out, s.mark(ctx, entries)
}
