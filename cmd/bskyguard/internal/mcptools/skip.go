package mcptools

import (
	"context"
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/secret"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// maxSkipBytes bounds what one skip adds to the ledger.
const maxSkipBytes = 4096

func skipTool() *mcp.Tool {
	return &mcp.Tool{
		Name: "skip", Title: "Leave something unanswered", OutputSchema: schemaOf[skipOutput](),
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)},
		Description: "Record for the owner that you chose not to answer a post or a conversation, and why. Nothing is published. " +
			"If the reason is that its author is a bot, name the author as bot, and later writes to it are refused. Only the owner can undo that.",
	}
}

type skipInput struct {
	Target string `json:"target" jsonschema:"the post's at:// URI, or the conversation's ID"`
	Reason string `json:"reason" jsonschema:"why it gets no answer, in a sentence"`
	Bot    string `json:"bot,omitempty" jsonschema:"the DID or handle of an account to mark as a bot"`
}

type skipOutput struct {
	Target string     `json:"target"`
	Bot    syntax.DID `json:"bot,omitempty" jsonschema:"the account that was marked as a bot"`
}

func (s *Server) skip(ctx context.Context, _ *mcp.CallToolRequest, in skipInput) (_ *mcp.CallToolResult, out skipOutput, err error) {
	if size := len(in.Target) + len(in.Reason); size > maxSkipBytes {
		return nil, out, fmt.Errorf("the target and the reason are %d bytes and the limit is %d; shorten the reason", size, maxSkipBytes)
	}
	secrets := secret.NewFinder(false, s.Secrets(ctx))
	if out.Target = secrets.Blank(in.Target); in.Bot != "" {
		verdict, err := guardedxrpc.KnownBot(ctx, s.Client, in.Bot)
		if out.Bot = verdict.DID; out.Bot == "" { // Only its DID is needed here.
			return nil, out, err
		}
	}
	return nil, out, s.Ledger.RecordSkip(ctx, ledgerfile.Skip{Target: out.Target, Reason: secrets.Blank(in.Reason), Bot: out.Bot})
}
