package mcptools

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bskyguard/bskyguard/ledgerfile"
)

// maxListed keeps a long list of batches from filling a model's context.
const maxListed = 50

func statusTool() *mcp.Tool {
	return &mcp.Tool{
		Name: "status", Title: "See what became of a batch", OutputSchema: schemaOf[statusOutput](), Annotations: readOnly(false),
		Description: "Return the receipt of a batch as it now stands: sent, with a link; awaiting approval; rejected, with the owner's reason; and so on. " +
			"With no batch, list those that await the owner or whose outcome is unknown.",
	}
}

type statusInput struct {
	Batch string `json:"batch,omitempty" jsonschema:"the ID that send returned"`
}

type statusOutput struct {
	Batches []ledgerfile.Receipt `json:"batches" jsonschema:"oldest first"`
	LeftOut int                  `json:"leftOut,omitempty" jsonschema:"how many older batches are not shown"`
	Paused  bool                 `json:"paused" jsonschema:"the owner has stopped all writes"`
}

func (s *Server) status(ctx context.Context, _ *mcp.CallToolRequest, in statusInput) (*mcp.CallToolResult, any, error) {
	var out statusOutput
	var lines []string
	if id := strings.TrimSpace(in.Batch); id != "" {
		r, err := s.Ledger.Receipt(ctx, id)
		if err == nil && r.Account != s.account {
			err = fmt.Errorf("batch %q: %w", id, ledgerfile.ErrNoBatch) // A ledger can serve several accounts.
		}
		if err != nil {
			return nil, nil, err
		}
		out.Batches = []ledgerfile.Receipt{r}
	} else {
		all, err := s.unfinished(ctx)
		if err != nil {
			return nil, nil, err
		}
		out.LeftOut = max(len(all)-maxListed, 0)
		out.Batches = all[out.LeftOut:]
		lines = append(lines, fmt.Sprintf("Batches that await the owner or have an unknown outcome: %d.", len(all)))
	}
	pause, err := s.Ledger.PausedFor(ctx, s.account)
	if err != nil {
		return nil, nil, err
	}
	if out.Paused = pause != nil; out.Paused {
		lines = append(lines, "The owner has paused all writes.")
	}
	for _, r := range out.Batches {
		lines = append(lines, r.String())
	}
	r, err := result(false, out, lines)
	return r, nil, err
}

// unfinished returns the account's batches that wait or are unknown, oldest first.
func (s *Server) unfinished(ctx context.Context) ([]ledgerfile.Receipt, error) {
	pending, err := s.Ledger.Pending(ctx)
	if err != nil {
		return nil, err
	}
	unsettled, err := s.Ledger.Unsettled(ctx)
	all := append(append([]ledgerfile.Receipt{}, pending...), unsettled...)
	all = slices.DeleteFunc(all, func(r ledgerfile.Receipt) bool { return r.Account != s.account })
	slices.SortFunc(all, func(a, b ledgerfile.Receipt) int { return strings.Compare(a.Batch, b.Batch) }) // An ID begins with its time.
	return slices.CompactFunc(all, func(a, b ledgerfile.Receipt) bool { return a.Batch == b.Batch }), err
}
