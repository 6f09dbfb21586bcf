package mcptools

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/plan"
)

// itemsSchema describes the arguments of check and send to a model. Package plan
// is what enforces them, since its messages say how to put a row right.
//
//go:embed items.schema.json
var itemsSchema json.RawMessage

// readItems returns the plan in a call's arguments. Its Lines number the rows.
func readItems(arguments json.RawMessage) (plan.Plan, error) {
	var in struct {
		Items []json.RawMessage `json:"items"`
	}
	// An argument such as "dryRun" must not be dropped on the way to sending.
	d := json.NewDecoder(bytes.NewReader(arguments))
	d.DisallowUnknownFields()
	if d.Decode(&in) != nil || len(in.Items) == 0 {
		return plan.Plan{}, errors.New(`give one argument, "items", a list of rows such as [{"kind": "post", "text": "Hello."}]`)
	}
	var lines bytes.Buffer
	for _, row := range in.Items {
		_ = json.Compact(&lines, row) // It has just been read as JSON.
		lines.WriteByte('\n')
	}
	p, err := plan.Read(&lines)
	if err != nil {
		return p, fmt.Errorf("the items cannot be used (line 1 is the first row):\n%w", err)
	}
	return p, nil
}
