package ledgerfile_test

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// export returns the export, and its lines by type.
func (d *desk) export(since time.Time) (string, map[string][]map[string]any) {
	d.Helper()
	var out strings.Builder
	require.NoError(d, d.owner.Export(d.Context(), &out, since))
	byType := map[string][]map[string]any{}
	for line := range strings.Lines(out.String()) {
		var fields map[string]any
		require.NoError(d, json.Unmarshal([]byte(line), &fields), line)
		byType[fields["type"].(string)] = append(byType[fields["type"].(string)], fields)
	}
	return out.String(), byType
}

func TestExport(t *testing.T) {
	d := newDesk(t)
	d.agent.LabelBot()
	d.send(nil, batchctx.Post("Too old."))
	d.wait(time.Hour)
	parent := d.reader.Post("Why Go?").URI
	sent := d.send(nil, batchctx.Reply(parent, "Why not?").WithLabel("mode", "subagent"))
	require.NoError(t, d.agents.RecordSkip(t.Context(), ledgerfile.Skip{Target: parent, Reason: "adverts", Bot: d.reader.DID}))
	refused := d.send(guardedxrpc.ErrRefused, d.reply("Hello."), batchctx.Post("Innocent."))
	_, err := d.agents.LintMessage(t.Context(), refused.Batch, "Sent!")
	require.NoError(t, err)

	_, lines := d.export(d.now())
	items := lines["item"]
	require.Len(t, items, 3)
	assert.Subset(t, items[0], map[string]any{
		"batch": sent.Batch, "account": d.agent.DID.String(), "at": "2026-01-02T04:00:00Z", "index": 0.0, "kind": "reply",
		"text": "Why not?", "length": 8.0, "target": parent, "labels": map[string]any{"mode": "subagent"},
		"state": "sent", "executed": true, "link": sent.Items[0].Link(),
		"findings": []any{map[string]any{"guard": "closing question", "lint": true, "message": "reply 1 closes with a question"}},
	})
	assert.Subset(t, items[0]["coverage"], map[string]any{"known bot": "measured", "opening": "abstained", "repost": "notApplicable"})
	assert.Subset(t, items[1], map[string]any{"state": "refused", "executed": false, "reason": refused.Items[0].Reason})
	assert.Len(t, items[1]["findings"], 1)
	assert.NotContains(t, items[2], "findings")

	assert.Equal(t, []map[string]any{{"type": "skip", "at": "2026-01-02T04:00:00Z", "target": parent, "reason": "adverts", "bot": d.reader.DID.String()}}, lines["skip"])
	require.Len(t, lines["lint"], 1)
	assert.Equal(t, "Sent!", lines["lint"][0]["text"])
	assert.Len(t, lines["lint"][0]["findings"], 1)
}

func TestExportingEntriesReadsNoneFromBeforeThePeriod(t *testing.T) {
	location := ledgertest.Postgres(t)
	l := ledgertest.Open(t, location)
	seal := func(hour, batch, account string) string {
		return `{"at":"2026-01-02T` + hour + `:00:00Z","type":"seal","batch":"` + batch + `","account":"` + account + `","drafts":[{"key":"k"}]}` + "\n"
	}
	approve := func(hour, batch string) string {
		return `{"at":"2026-01-02T` + hour + `:00:00Z","type":"approve","batch":"` + batch + `","items":[0]}` + "\n"
	}
	// A damaged entry fails whatever reads it. The clock was put back before the third approval.
	ledgertest.Import(t, l, `{"at":"2026-01-01T00:00:00Z","type":"pause","reason":"long ago"}`+"\n")
	ledgertest.Import(t, l, seal("01", "mine", "did:web:a.test")+seal("01", "theirs", "did:web:b.test")+
		approve("05", "mine")+approve("05", "theirs")+approve("02", "mine")+approve("04", "mine"))
	require.NoError(t, ledgertest.Exec(location, `ALTER TABLE guard_entries DISABLE TRIGGER append_only; UPDATE guard_entries SET checksum = 0 WHERE seq = 1`))

	export := func(hour int, account syntax.DID) string {
		var out strings.Builder
		require.NoError(t, l.ExportEntries(t.Context(), &out, time.Date(2026, 1, 2, hour, 0, 0, 0, time.UTC), account))
		return out.String()
	}
	assert.Equal(t, approve("05", "mine")+approve("05", "theirs")+approve("04", "mine"), export(4, ""))
	assert.Equal(t, approve("05", "mine")+approve("04", "mine"), export(4, "did:web:a.test"))
	assert.Empty(t, export(6, ""))
	assert.ErrorIs(t, l.ExportEntries(t.Context(), io.Discard, time.Time{}, ""), ledgerfile.ErrDamaged)
}

func TestExportKeepsTextExactAndInert(t *testing.T) {
	const text = "a\n\x1b[2J\x7f\u009b\u202e\u2028\\\x7f<日本語>"
	d := newDesk(t)
	d.send(nil, batchctx.Post(text))
	raw, lines := d.export(time.Time{})
	assert.Equal(t, text, lines["item"][0]["text"])
	assert.False(t, strings.ContainsAny(raw, "\x1b\x7f\u009b\u202e\u2028"), raw)
}

func TestExportReportsAFailedWrite(t *testing.T) {
	d := newDesk(t)
	d.send(nil, batchctx.Post("Hello."))
	r, w := io.Pipe()
	r.Close()
	assert.ErrorIs(t, d.owner.Export(t.Context(), w, time.Time{}), io.ErrClosedPipe)
}

func TestHistoryLeavesTheLedgerUsableAndStops(t *testing.T) {
	d := newDesk(t)
	first := d.send(nil, batchctx.Post("one"))
	d.send(nil, batchctx.Post("two"))
	enough := errors.New("enough")
	var seen []ledgerfile.Receipt
	err := d.owner.History(t.Context(), time.Time{}, func(r ledgerfile.Receipt) error {
		seen = append(seen, r, d.receipt(r.Batch))
		return enough
	})
	require.ErrorIs(t, err, enough)
	assert.Equal(t, []ledgerfile.Receipt{first, first}, seen)
}
