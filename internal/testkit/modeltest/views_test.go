package modeltest_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// An artifact is a record or a message that the PDS has, or once had.
type artifact struct {
	name, parent, id, cid string
	since                 time.Time
	gone                  bool // it is not stored at present
	deleted               bool // a deletion through the ledger has removed it
}

func (a *artifact) String() string { return a.id + " " + a.cid }

func (a *artifact) isLike() bool { return strings.Contains(a.id, likes) }

// An entry is an item of the ledger, in the terms of an artifact.
type entry struct {
	ledgerfile.ReceiptItem
	batch, name, id string
}

func deletionOf(uri string) string { return "delete " + uri }

func (m *model) item(batch string, it ledgerfile.ReceiptItem) entry {
	name := it.Text
	switch it.Kind {
	case batchctx.KindLike:
		name = it.Target
	case batchctx.KindDelete:
		return entry{it, batch, deletionOf(it.Target), ""}
	}
	return entry{it, batch, name, it.URI.String() + it.MessageID}
}

// A view is the ledger's entries when its file had a size. Time alone changes
// them only by expiring some.
type view struct {
	version int64
	items   []entry
}

// ledger returns the agent's items. It reads them again only if something was recorded.
func (m *model) ledger() []entry {
	version, err := m.owner.Version(context.Background())
	require.NoError(m.t, err)
	if version != m.view.version {
		m.view = view{version, m.readLedger()}
	}
	return m.view.items
}

func (m *model) readLedger() (items []entry) {
	require.NoError(m.t, m.owner.History(context.Background(), time.Time{}, func(r ledgerfile.Receipt) error {
		if r.Account != m.agent.DID {
			return nil
		}
		if _, ok := m.sealed[r.Batch]; !ok {
			m.sealed[r.Batch] = time.Now()
		}
		for _, it := range r.Items {
			items = append(items, m.item(r.Batch, it))
		}
		return nil
	}))
	return items
}

// itemsOf returns the items with a name that are in one of the states.
func (m *model) itemsOf(name string, states ...ledgerfile.State) (items []entry) {
	for _, it := range m.ledger() {
		if it.name == name && slices.Contains(states, it.State) {
			items = append(items, it)
		}
	}
	return items
}

// copies returns what the PDS has been seen to store under a name.
func (m *model) copies(name string) []*artifact {
	return slices.DeleteFunc(slices.Clone(m.seen), func(a *artifact) bool { return a.name != name })
}

// observe brings m.seen up to date with the PDS.
func (m *model) observe() {
	byID := map[string]*artifact{}
	for _, a := range m.seen {
		a.gone, byID[a.id+a.cid] = true, a
	}
	isNew := func(key string) bool {
		if byID[key] != nil {
			byID[key].gone = false
		}
		return byID[key] == nil
	}
	for _, r := range append(m.agent.Posts(), m.agent.Records(likes)...) {
		if !isNew(r.URI + r.CID) {
			continue
		}
		var v struct {
			Text    string
			Subject struct{ URI string }
			Reply   struct{ Parent struct{ URI, CID string } }
		}
		require.NoError(m.t, json.Unmarshal(r.Value, &v))
		m.seen = append(m.seen, &artifact{name: v.Text + v.Subject.URI, parent: v.Reply.Parent.URI + v.Reply.Parent.CID, id: r.URI, cid: r.CID, since: time.Now()})
	}
	for _, msg := range m.pds.Messages(m.convo) {
		if isNew(msg.ID) && !m.byHand[msg.ID] {
			m.seen = append(m.seen, &artifact{name: msg.Text, id: msg.ID, since: time.Now()})
		}
	}
}
