package operation

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Result is what the server made of an operation: a record, or a message. It
// is part of the ledger's format.
type Result struct {
	URI string `json:"uri,omitempty"`
	CID string `json:"cid,omitempty"`

	ID     string `json:"id,omitempty"`
	Rev    string `json:"rev,omitempty"`
	SentAt string `json:"sentAt,omitempty"`
}

// Results reads the body of a successful response to r, and returns a result for
// each operation. Where the server does not say what it stored, as for a delete,
// the result is the one at the same index of expected.
func (r Request) Results(body []byte, expected []Result) ([]Result, error) {
	var b struct {
		Result
		Results []Result `json:"results"`
		Items   []Result `json:"items"`
	}
	if len(bytes.TrimSpace(body)) > 0 {
		if err := json.Unmarshal(body, &b); err != nil {
			return nil, fmt.Errorf("the response cannot be read: %w", err)
		}
	}
	got := []Result{b.Result}
	if r.Route == ApplyWrites || r.Route == SendMessageBatch {
		got = slices.Concat(b.Results, b.Items)
	}
	results := make([]Result, len(r.Ops))
	for i := range results {
		if results[i] = expected[i]; len(got) == len(results) && got[i] != (Result{}) {
			results[i] = got[i]
		}
	}
	return results, nil
}

// Response returns the body with which the server would have reported results,
// one for each of r's operations.
func (r Request) Response(account syntax.DID, results []Result) ([]byte, error) {
	type sender struct {
		DID syntax.DID `json:"did"`
	}
	type view struct {
		Type string `json:"$type,omitempty"`
		Result
		Text   *string        `json:"text,omitzero"`
		Facets jsontext.Value `json:"facets,omitzero"`
		Sender *sender        `json:"sender,omitzero"`
	}
	views := make([]view, len(r.Ops))
	for i, op := range r.Ops {
		if op.Action == Message {
			var m struct {
				Text   string         `json:"text"`
				Facets jsontext.Value `json:"facets"`
			}
			if err := json.Unmarshal(op.Record, &m); err != nil {
				return nil, err
			}
			views[i] = view{Text: &m.Text, Facets: m.Facets, Sender: &sender{account}}
		}
		if op.Action != Delete {
			views[i].Result = results[i]
		}
		if r.Route == ApplyWrites {
			views[i].Type = writeTypes[op.Action] + "Result"
		}
	}
	switch r.Route {
	case ApplyWrites:
		return json.Marshal(map[string][]view{"results": views})
	case SendMessageBatch:
		return json.Marshal(map[string][]view{"items": views})
	default:
		return json.Marshal(views[0])
	}
}
