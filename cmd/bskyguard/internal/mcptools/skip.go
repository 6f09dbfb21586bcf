package mcptools

import (
	"context"
	"fmt"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/compose"
	"github.com/bskyguard/bskyguard/internal/secret"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// maxSkipBytes bounds what one skip adds to the ledger.
const maxSkipBytes = 4096

func skipTool() *mcp.Tool {
	return &mcp.Tool{
		Name: "skip", Title: "Leave something unanswered", OutputSchema: schemaOf[skipOutput](),
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)},
		Description: "Record for the owner that you chose not to answer a post or a conversation, and why. It is then no longer open. Nothing is published. " +
			"If it needs an answer that you cannot or should not give, set ask: the owner is notified, and can answer it. " +
			"If the reason is that its author is a bot, name the author as bot, and later writes to it are refused. Only the owner can undo that.",
	}
}

type skipInput struct {
	Target string `json:"target" jsonschema:"the post's at:// URI, or the conversation's ID"`
	Reason string `json:"reason" jsonschema:"why it gets no answer, in a sentence"`
	Ask    bool   `json:"ask,omitempty" jsonschema:"ask for a person to deal with it"`
	Bot    string `json:"bot,omitempty" jsonschema:"the DID or handle of an account to mark as a bot"`
}

type skipOutput struct {
	Target string     `json:"target"`
	Asked  bool       `json:"asked,omitempty" jsonschema:"it is in the owner's inbox"`
	Bot    syntax.DID `json:"bot,omitempty" jsonschema:"the account that was marked as a bot"`
}

func (s *Server) skip(ctx context.Context, _ *mcp.CallToolRequest, in skipInput) (_ *mcp.CallToolResult, out skipOutput, err error) {
	if size := len(in.Target) + len(in.Reason); size > maxSkipBytes {
		return nil, out, fmt.Errorf("the target and the reason are %d bytes and the limit is %d; shorten the reason", size, maxSkipBytes)
	}
	secrets := secret.NewFinder(false, s.Secrets(ctx))
	if out.Target, err = s.targetOf(ctx, secrets.Blank(in.Target)); err != nil {
		return nil, out, err
	}
	if in.Bot != "" {
		if out.Bot, err = s.resolve(ctx, in.Bot); err != nil {
			return nil, out, err
		}
	}
	out.Asked = in.Ask
	return nil, out, s.Ledger.RecordSkip(ctx, ledgerfile.Skip{Account: s.account, Target: out.Target, Reason: secrets.Blank(in.Reason), Ask: in.Ask, Bot: out.Bot})
}

// targetOf spells a post as notifications does, however the model named it.
func (s *Server) targetOf(ctx context.Context, named string) (string, error) {
	if !strings.Contains(named, "/") {
		return strings.TrimSpace(named), nil
	}
	uri, err := compose.TargetURI(named)
	if err != nil || uri.Authority().IsDID() {
		return uri.String(), err
	}
	author, err := s.resolve(ctx, uri.Authority().String())
	return "at://" + author.String() + "/" + uri.Path(), err
}

func (s *Server) resolve(ctx context.Context, account string) (syntax.DID, error) {
	verdict, err := guardedxrpc.KnownBot(ctx, s.Client, account)
	if verdict.DID != "" { // It does not matter if its profile could not be read.
		return verdict.DID, nil
	}
	return "", err
}
