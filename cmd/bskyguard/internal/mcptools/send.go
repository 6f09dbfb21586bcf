package mcptools

import (
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func checkTool() *mcp.Tool {
	return &mcp.Tool{
		Name: "check", Title: "Check drafts", InputSchema: itemsSchema, OutputSchema: schemaOf[checked](), Annotations: readOnly(true),
		Description: "Say whether each draft would be sent, delayed, held for the owner or refused, and record and publish nothing. " +
			"If they would be refused, the error says which rule each breaks and how to redraft. " +
			"send runs the same guards, so you need not check first.",
	}
}

// checked is the result of check.
type checked struct {
	Refused    bool                   `json:"refused"`
	Items      []guardedxrpc.Prospect `json:"items,omitempty" jsonschema:"what send would do with each: ready means that it would go at once"`
	Violations []batchctx.Violation   `json:"violations,omitempty" jsonschema:"why send would refuse; items count from 0"`
	Lints      []batchctx.Violation   `json:"lints,omitempty" jsonschema:"advice that stops nothing"`
}

func (s *Server) check(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	p, err := s.readItems(req.Params.Arguments)
	if err != nil {
		return notSent(err)
	}
	forecast, err := guardedxrpc.DryRun(ctx, s.Client, p.Items...)
	out := checked{Items: forecast.Items, Violations: violationsOf(err)}
	if out.Refused = out.Violations != nil; err != nil && !out.Refused {
		return notSent(err)
	}
	lines := []string{"NOT SENT: this was only a check. The guards pass " + plain.Count(len(p.Items), "item") + "."}
	if out.Refused {
		lines = append([]string{"NOT SENT: send would refuse this. Redraft it."}, describe("Refused", out.Violations)...)
	}
	for _, item := range out.Items {
		lines = append(lines, fmt.Sprintf("%d. %s: %s.", item.Index+1, item.Kind, item))
	}
	for _, r := range forecast.Results {
		if r.Observed {
			out.Lints = append(out.Lints, forModel(r.Violations)...)
		}
	}
	return result(out.Refused, out, append(lines, describe("Advice", out.Lints)...))
}

func sendTool() *mcp.Tool {
	return &mcp.Tool{
		Name: "send", Title: "Send posts, replies and messages", InputSchema: itemsSchema, OutputSchema: schemaOf[sent](),
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(true)},
		Description: "Publish a batch of posts, replies, direct messages or other writes as the account, and return its receipt. " +
			"If a guard refuses one item, none is sent, and the error says how to redraft. " +
			`Only an item in the state "sent" is published. One that is "awaiting_approval" is NOT SENT: ` +
			`it goes out by itself if the owner approves, as a "scheduled" one does at its time, so do not send it again. ` + "status tells you what became of it.",
	}
}

// sent is the result of send.
type sent struct {
	ledgerfile.Receipt
	Violations []batchctx.Violation `json:"violations,omitempty" jsonschema:"why the batch was refused; items count from 0"`
}

func (s *Server) send(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	p, err := s.readItems(req.Params.Arguments)
	if err != nil {
		return notSent(err)
	}
	r, err := guardedxrpc.Send(ctx, s.Client, p.Items...)
	if r.Batch == "" {
		return notSent(err)
	}

	out, lines := sent{Receipt: r}, []string{r.String()}
	if r.Count(ledgerfile.Refused) > 0 {
		out.Violations = violationsOf(err)
		lines = append(lines, "Redraft what was refused, and send it as a new batch. If it cannot be put right, skip what it answers.")
	}
	if r.Count(ledgerfile.AwaitingApproval) > 0 {
		lines = append(lines, "What awaits approval goes out by itself if the owner approves. Do not send it again.")
	}
	if r.Count(ledgerfile.Scheduled) > 0 {
		lines = append(lines, "What is scheduled goes out by itself when it is due, unless the owner stops it. Do not send it again.")
	}
	if r.Count(ledgerfile.Unknown) > 0 {
		lines = append(lines, "What is unknown may have been published. Do not write it anew; ask status in a minute or two.")
	}
	if r.Count(ledgerfile.Ready)+r.Count(ledgerfile.Failed) > 0 && err != nil {
		lines = append(lines, err.Error(), "What is ready or failed will not go out by itself. Send only those items again, later.")
	}
	done := r.Count(ledgerfile.Sent) + r.Count(ledgerfile.AwaitingApproval) + r.Count(ledgerfile.Scheduled)
	return result(err != nil && done < len(r.Items), out, lines)
}

func violationsOf(err error) []batchctx.Violation {
	if refusal, ok := errors.AsType[*guardedxrpc.RefusedError](err); ok {
		return forModel(refusal.Violations)
	}
	return nil
}

// forModel leaves out what a finding says only to the owner.
func forModel(violations []batchctx.Violation) (all []batchctx.Violation) {
	for _, v := range violations {
		v.Owner, v.Marks = nil, nil
		all = append(all, v)
	}
	return all
}

func describe(heading string, violations []batchctx.Violation) (lines []string) {
	for _, v := range violations {
		lines = append(lines, plain.Line(heading+": "+v.String()))
	}
	return lines
}
