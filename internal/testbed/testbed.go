// Package testbed runs one scenario against any PDS, the mock or the reference,
// by speaking only XRPC to it.
package testbed

import (
	"os"
	"testing"

	"github.com/bskyguard/bskyguard/mockpds"
)

// Hosts is where a scenario's accounts live. Away is another PDS, whose records
// Home reads through an AppView. The mock is both.
type Hosts struct{ Home, Away string }

// Reference returns the servers that scripts/referencepds/run started, if it did.
func Reference() (Hosts, bool) {
	h := Hosts{os.Getenv("REFERENCE_PDS_HOME"), os.Getenv("REFERENCE_PDS_AWAY")}
	return h, h.Home != "" && h.Away != ""
}

// Each runs scenario against the mock and then the reference.
func Each(t *testing.T, scenario func(*testing.T, Hosts)) {
	t.Helper()
	t.Run("mock", func(t *testing.T) {
		url := mockpds.New(t).URL()
		scenario(t, Hosts{url, url})
	})
	t.Run("reference", func(t *testing.T) {
		hosts, ok := Reference()
		if !ok {
			t.Skip("no reference PDS; run: scripts/referencepds/run go test ./...")
		}
		scenario(t, hosts)
	})
}
