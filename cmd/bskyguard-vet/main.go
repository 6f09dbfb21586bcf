// Command bskyguard-vet reports Bluesky clients and writes that bypass the guard.
//
// Run it through go vet:
//
//	go vet -vettool="$(command -v bskyguard-vet)" ./...
//
// To exempt a client that never writes, give the reason on its line or the one above:
//
//	//bskyguard:unguarded reads public profiles only
package main

import (
	"golang.org/x/tools/go/analysis/singlechecker"

	"github.com/bskyguard/bskyguard/cmd/bskyguard-vet/internal/unguarded"
)

func main() { singlechecker.Main(unguarded.Analyzer) }
