package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/bskyguard/bskyguard/internal/lookup/httplookup"
)

// readIdentity is read for a query whose answer has a didDoc. The account's own
// loses its services, so that no client takes the real PDS from it.
func (g *Gateway) readIdentity(w http.ResponseWriter, c call) *apiError {
	ctx, cancel := context.WithTimeout(c.Context(), writeTimeout)
	defer cancel()
	resp, err := g.ask(ctx, c, nil)
	if err != nil {
		return failureOf(err, upstreamFailure)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, httplookup.MaxResponse))
	if err != nil {
		return failureOf(err, upstreamFailure)
	}

	var answer, doc map[string]json.RawMessage
	var id string
	if json.Unmarshal(body, &answer) == nil && json.Unmarshal(answer["didDoc"], &doc) == nil && json.Unmarshal(doc["id"], &id) == nil && g.isAccount(id) {
		doc["service"] = json.RawMessage("[]")
		// What was just unmarshalled can be marshalled.
		answer["didDoc"], _ = json.Marshal(doc)
		body, _ = json.Marshal(answer)
	}
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return relay(w, resp)
}
