package mcptools

import (
	"encoding/json"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/bskyguard/bskyguard/ledgerfile"
)

// schemaOf returns the schema of a tool's result.
func schemaOf[T any]() *jsonschema.Schema {
	var states []any
	for _, state := range ledgerfile.States() {
		states = append(states, string(state))
	}
	options := &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[ledgerfile.State](): {Type: "string", Enum: states},
		reflect.TypeFor[json.RawMessage]():  {Type: "object"},
	}}
	// An item's JSON has more than its fields.
	item := mustInfer[ledgerfile.ReceiptItem](options)
	item.AdditionalProperties = nil
	options.TypeSchemas[reflect.TypeFor[ledgerfile.ReceiptItem]()] = item
	return mustInfer[T](options)
}

// mustInfer panics for a type that JSON cannot hold, as mcp.AddTool does.
func mustInfer[T any](options *jsonschema.ForOptions) *jsonschema.Schema {
	schema, err := jsonschema.For[T](options)
	if err != nil {
		panic(err)
	}
	return schema
}
