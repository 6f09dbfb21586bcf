package mcptools

import (
	_ "embed"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/plan"
)

// itemsSchema describes the arguments of check and send to a model. Package plan
// is what enforces them, since its messages say how to put a row right.
//
//go:embed items.schema.json
var itemsSchema jsontext.Value

// readItems returns the plan in a call's arguments. Its Lines number the rows.
func (s *Server) readItems(arguments []byte) (plan.Plan, error) {
	var in struct {
		Items jsontext.Value `json:"items"`
	}
	// An argument such as "dryRun" must not be dropped on the way to sending.
	err := json.Unmarshal(arguments, &in, json.RejectUnknownMembers(true), jsontext.AllowDuplicateNames(true))
	if err != nil || in.Items.Kind() != '[' {
		return plan.Plan{}, errors.New(`give one argument, "items", a list of rows such as [{"kind": "post", "text": "Hello."}]`)
	}
	p, err := plan.FromArray(in.Items, s.Policy.Current().Timezone)
	if err != nil {
		return p, fmt.Errorf("the items cannot be used (line 1 is the first row):\n%w", err)
	}
	return p, nil
}
