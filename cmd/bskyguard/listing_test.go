package main_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/command"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

func TestNoDraftFloodsAListing(t *testing.T) {
	d := newDesk(t)
	agent := guardedxrpc.New(d.agent.Client(), guardedxrpc.WithLedger(d.ledger), guardedxrpc.RequireApproval(),
		guardedxrpc.WithoutGuard("well-formed", "such drafts may be left from an earlier release"))
	fields, labelled := map[string]string{}, batchctx.Post("Labelled.")
	for n := range 2000 {
		fields[fmt.Sprint("field", n)] = strings.Repeat("v", 100)
		labelled = labelled.WithLabel(fmt.Sprint("l", n), "v")
	}
	for _, item := range []batchctx.Item{
		batchctx.Record("com.example.note", map[string]any{strings.Repeat("k", 4000): make([]int, 50_000)}),
		batchctx.Record("com.example.note", fields),
		batchctx.Post(strings.Repeat("line\n", 100_000)),
		labelled.WithLabel("source", strings.Repeat("s", 50_000)),
	} {
		_, err := agent.Send(t.Context(), item)
		require.Error(t, err) // It waits or is refused.
	}

	for _, args := range [][]string{{"pending"}, {"log"}, {"report", "--by", "source"}} {
		var out, errs strings.Builder
		require.Zero(t, command.Run(t.Context(), args, strings.NewReader(""), &out, &errs), errs.String())
		assert.Less(t, out.Len(), 140_000, args)
		assert.True(t, regexp.MustCompile(`not shown|WARNING: `).MatchString(out.String()), "%v does not say that it leaves something out", args)
	}
}
