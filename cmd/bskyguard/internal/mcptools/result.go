package mcptools

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bskyguard/bskyguard/ledgerfile"
)

// messageField holds a result's sentences in its structured form.
const messageField = "message"

// result puts both the sentences and the data in each form of a result. Some
// clients show a model only the text, and others only the structured content.
func result[T any](failed bool, data T, lines []string) (*mcp.CallToolResult, error) {
	encoded, err := json.Marshal(data)
	if err != nil {
		return nil, err
	}
	var structured map[string]json.RawMessage
	if err := json.Unmarshal(encoded, &structured); err != nil {
		return nil, err
	}
	message := strings.Join(lines, "\n")
	if structured[messageField], err = json.Marshal(message); err != nil {
		return nil, err
	}
	content := []mcp.Content{&mcp.TextContent{Text: message}, &mcp.TextContent{Text: string(encoded)}}
	return &mcp.CallToolResult{IsError: failed, Content: content, StructuredContent: structured}, nil
}

// notSent is the result for a call that came to no batch.
func notSent(err error) (*mcp.CallToolResult, error) {
	message := "NOT SENT: " + strings.TrimPrefix(err.Error(), "bskyguard: ")
	return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: message}}}, nil
}

func textOf(r *mcp.CallToolResult) string {
	var lines []string
	for _, content := range r.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			lines = append(lines, text.Text)
		}
	}
	return strings.Join(lines, "\n")
}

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
	schema := mustInfer[T](options)
	schema.Properties[messageField] = &jsonschema.Schema{Type: "string", Description: "what happened, and what to do next; read this first"}
	schema.Required = nil // An error may have only its message.
	return schema
}

// mustInfer panics for a type that JSON cannot hold, as mcp.AddTool does.
func mustInfer[T any](options *jsonschema.ForOptions) *jsonschema.Schema {
	schema, err := jsonschema.For[T](options)
	if err != nil {
		panic(err)
	}
	return schema
}
