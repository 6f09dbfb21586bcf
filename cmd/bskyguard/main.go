// Bskyguard is the owner's side of a guarded agent: it approves drafts, reads
// receipts and reports, and records bots. It also checks and sends plans, so
// that an agent in any language gets the same guards.
//
// Run "bskyguard help" for the commands. docs/cli.md is the manual.
package main

import (
	"os"

	"github.com/bskyguard/bskyguard/internal/command"
)

func main() { os.Exit(command.Main()) }
