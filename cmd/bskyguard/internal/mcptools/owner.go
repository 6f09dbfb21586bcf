package mcptools

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// This file has the tools that say what the owner wants.

func rulesTool() *mcp.Tool {
	return &mcp.Tool{
		Name: "rules", Title: "Read the owner's rules", OutputSchema: schemaOf[rulesOutput](), Annotations: readOnly(false),
		Description: "Return the owner's policy in words: what is sent at once, delayed, held for approval or refused, with the owner's advice. " +
			"Read it before you draft. Waiting for the owner is no fault, so do not reword a draft to avoid it.",
	}
}

type rulesOutput struct {
	Rules []string `json:"rules"`
}

func (s *Server) rules(context.Context, *mcp.CallToolRequest, struct{}) (_ *mcp.CallToolResult, out rulesOutput, err error) {
	out.Rules, err = guardedxrpc.Rules(s.Client)
	return nil, out, err
}

func decisionsTool() *mcp.Tool {
	return &mcp.Tool{
		Name: "decisions", Title: "Learn from the owner's decisions", OutputSchema: schemaOf[decisionsOutput](), Annotations: readOnly(false),
		Description: "List the owner's latest rejections and edits, newest first, each with your draft, the owner's final text and the reason. " +
			"Read it before you draft, and write as the owner would.",
	}
}

type decisionsInput struct {
	Since string `json:"since,omitempty" jsonschema:"leave out those before this time, such as 2027-01-31T09:00:00Z"`
	Limit int    `json:"limit,omitempty" jsonschema:"how many, from 1 to 100; the default is 25"`
}

type decisionsOutput struct {
	Decisions []ledgerfile.Decision `json:"decisions"`
	HasOlder  bool                  `json:"hasOlder,omitempty" jsonschema:"the limit left some out"`
}

func (s *Server) decisions(ctx context.Context, _ *mcp.CallToolRequest, in decisionsInput) (_ *mcp.CallToolResult, out decisionsOutput, err error) {
	limit, err := limitOf(in.Limit)
	if err != nil {
		return nil, out, err
	}
	var since time.Time
	if text := strings.TrimSpace(in.Since); text != "" {
		if since, err = time.Parse(time.RFC3339, text); err != nil {
			return nil, out, fmt.Errorf("since is %.40q, and must be a time with its zone, such as 2027-01-31T09:00:00Z", text)
		}
	}
	all, err := s.Ledger.Decisions(ctx, s.account, since, limit+1)
	out.Decisions, out.HasOlder = append([]ledgerfile.Decision{}, all[:min(len(all), limit)]...), len(all) > limit
	return nil, out, err
}
