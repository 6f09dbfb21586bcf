package modeltest_test

import (
	"context"
	"encoding/json"
	"os"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// An artifact is a record or a message on the PDS.
type artifact struct{ name, parent, id, cid string }

// An entry is an item of the ledger, in the terms of an artifact.
type entry struct {
	ledgerfile.ReceiptItem
	batch, name, id string
}

func (m *model) item(batch string, it ledgerfile.ReceiptItem) entry {
	name := it.Text
	if it.Kind == batchctx.KindLike {
		name = it.Target
	}
	return entry{it, batch, name, it.URI.String() + it.MessageID}
}

// A view is the ledger's entries when its file had a size. Time alone changes
// them only by expiring some.
type view struct {
	size  int64
	items []entry
}

// ledger reads the file again only if it has grown.
func (m *model) ledger() []entry {
	info, err := os.Stat(m.path)
	require.NoError(m.t, err)
	if info.Size() != m.view.size {
		m.view = view{info.Size(), m.readLedger()}
	}
	return m.view.items
}

func (m *model) readLedger() (items []entry) {
	require.NoError(m.t, m.owner.History(context.Background(), time.Time{}, func(r ledgerfile.Receipt) error {
		for _, it := range r.Items {
			item := m.item(r.Batch, it)
			if _, ok := m.firstSent[item.name]; !ok && it.State == ledgerfile.Sent {
				m.firstSent[item.name] = time.Now()
			}
			items = append(items, item)
		}
		return nil
	}))
	return items
}

func (m *model) stored() (copies []artifact) {
	for _, r := range append(m.agent.Posts(), m.agent.Records(likes)...) {
		var v struct {
			Text    string
			Subject struct{ URI string }
			Reply   struct{ Parent struct{ URI, CID string } }
		}
		require.NoError(m.t, json.Unmarshal(r.Value, &v))
		copies = append(copies, artifact{v.Text + v.Subject.URI, v.Reply.Parent.URI + v.Reply.Parent.CID, r.URI, r.CID})
	}
	for _, msg := range m.pds.Messages(m.convo) {
		copies = append(copies, artifact{name: msg.Text, id: msg.ID})
	}
	return copies
}
