package command

import "fmt"

// announce says where serve listens and, for a demo, how to try it.
func (a *app) announce(out serving, set serveSettings) {
	if a.demo != nil {
		out.Identifier, out.Ledger = a.demo.Shop.Handle, hidePasswords(a.location)
		out.AgentPassword, out.OwnerPassword = printable(envAgentPassword, set.agentPassword), printable(envOwnerPassword, set.ownerPassword)
	}
	if a.json {
		a.printJSON(out)
		return
	}
	var table [][]string
	for _, row := range [][]string{
		{"Agent's PDS", out.URL}, {"MCP", out.MCP}, {"Identifier", out.Identifier}, {"Agent's password", out.AgentPassword},
		{"Owner's page", out.Owner}, {"Owner's password", out.OwnerPassword},
	} {
		if row[1] != "" {
			table = append(table, row)
		}
	}
	a.printTable(table)
	if a.demo != nil {
		a.printLines("", demoHelp(out, a.demo.Questions[0].URI))
	}
}

// printable returns a password that the demo made up, and of one that came from
// the environment only the variable's name.
func printable(variable, password string) string {
	if env(variable) != "" {
		return "$" + variable
	}
	return password
}

func demoHelp(out serving, question string) string {
	return fmt.Sprintf(`
This is a demo: the account is on a mock PDS, and all of it is gone when you stop.
Some drafts wait on the owner's page already. Draft one more, as an agent would:

  curl %s -H "Authorization: Bearer %s" -H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream' -d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"send","arguments":{"items":[{"kind":"reply","parent":"%s","text":"Try 70 degrees, for one minute."}]}}}'

Then decide on it, with the owner's password:

  %s`, out.MCP, out.AgentPassword, question, out.Owner)
}
