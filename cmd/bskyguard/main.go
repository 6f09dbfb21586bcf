// Bskyguard is the owner's side of a guarded agent: it approves and edits drafts,
// pauses the agent, undoes its writes, and prints receipts and reports. It also
// guards an agent in any language: as its PDS, by MCP, or by sending its plans.
//
// Run "bskyguard help" for the commands. README.md lists the pages of the manual.
package main

import (
	"os"
	_ "time/tzdata" // for a policy's timezone, on a machine that has no zone files

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/command"
)

func main() { os.Exit(command.Main()) }
