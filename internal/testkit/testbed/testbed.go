// Package testbed runs one scenario against any PDS, the mock or the reference,
// by speaking only XRPC to it.
package testbed

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/bskyguard/bskyguard/mockpds"
)

// Hosts is where a scenario's accounts live. Away is another PDS, whose records
// Home reads through an AppView. The mock is both, and has no AppView URL.
type Hosts struct{ Home, Away, AppView string }

// Reference returns the servers that scripts/referencenet/run started, if it did.
func Reference() (Hosts, bool) {
	h := Hosts{os.Getenv("REFERENCE_PDS_HOME"), os.Getenv("REFERENCE_PDS_AWAY"), os.Getenv("REFERENCE_APPVIEW")}
	return h, h.Home != "" && h.Away != ""
}

// NeedReference is [Reference] for a test, which it skips if there are no servers.
func NeedReference(tb testing.TB) Hosts {
	tb.Helper()
	hosts, ok := Reference()
	if !ok {
		tb.Skip("no reference network; run: scripts/referencenet/run go test ./...")
	}
	return hosts
}

// Indexed waits until the AppView has seen everything written so far on either
// PDS, which takes up to a second. The mock needs no waiting.
func (h Hosts) Indexed(ctx context.Context) error {
	if h.AppView == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	if err := browse(ctx, new(http.Client), h.AppView+"/_indexed", nil, nil, nil); err != nil {
		return fmt.Errorf("waiting for the AppView's index: %w", err)
	}
	return nil
}

// Each runs scenario against the mock and then the reference.
func Each(t *testing.T, scenario func(*testing.T, Hosts)) {
	t.Helper()
	t.Run("mock", func(t *testing.T) {
		url := mockpds.New(t).URL()
		scenario(t, Hosts{Home: url, Away: url})
	})
	t.Run("reference", func(t *testing.T) { scenario(t, NeedReference(t)) })
}

// BroadScopes is what a typical OAuth client asks for: everything but chat.
func BroadScopes() []string { return []string{"atproto", "transition:generic"} }

// NarrowScopes lets an OAuth client write records and upload blobs. The AppView's
// methods answer it 403 ScopeMissingError.
func NarrowScopes() []string { return []string{"atproto", "repo:*", "blob:*/*"} }

// EachLogin is [Each] with a password, for which scopes is nil, and then runs
// scenario against the reference with broad and with narrow OAuth scopes.
func EachLogin(t *testing.T, scenario func(t *testing.T, hosts Hosts, scopes []string)) {
	t.Helper()
	Each(t, func(t *testing.T, hosts Hosts) { scenario(t, hosts, nil) })
	t.Run("reference with broad OAuth", func(t *testing.T) { scenario(t, NeedReference(t), BroadScopes()) })
	t.Run("reference with narrow OAuth", func(t *testing.T) { scenario(t, NeedReference(t), NarrowScopes()) })
}
