package gateway

import (
	"encoding/json"
	"net/http"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A draftRecord is a draft that waits, in the shape of getRecord's answer.
type draftRecord struct {
	URI   syntax.ATURI    `json:"uri"`
	CID   string          `json:"cid"`
	Value json.RawMessage `json:"value"`
	Guard struct {
		State ledgerfile.State `json:"state"`
		Batch string           `json:"batch"`
	} `json:"bskyguard"`
}

// getRecord shows the agent its own draft at the address that it was given, since a
// client library reads a post back to reply to it. Anyone else gets the PDS's answer.
func (g *Gateway) getRecord(w http.ResponseWriter, c call) *apiError {
	query := c.URL.Query()
	if bearer(c.Request) == "" || !g.isAccount(query.Get("repo")) {
		return g.read(w, c)
	}
	did, _ := g.Login.Account()
	uri := syntax.ATURI("at://" + did.String() + "/" + query.Get("collection") + "/" + query.Get("rkey"))
	receipt, i, found, err := g.Ledger.Draft(c.Context(), uri)
	if err != nil || !found || receipt.Items[i].FutureURI == "" { // Reads go on while the ledger is down.
		return g.read(w, c)
	}

	item := receipt.Items[i]
	draft := draftRecord{URI: uri, Value: item.Draft.Record}
	draft.Guard.State, draft.Guard.Batch = item.State, receipt.Batch
	draft.CID, err = operation.Op{Action: operation.Create, Record: []byte(draft.Value)}.CID()
	if wanted := query.Get("cid"); err != nil || wanted != "" && wanted != draft.CID {
		return g.read(w, c)
	}
	writeJSON(w, http.StatusOK, draft)
	return nil
}
