package policy

import (
	"fmt"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// DefaultMaxWaiting is how many drafts a gateway lets wait for the owner. It is
// the size of the largest batch.
const DefaultMaxWaiting = 200

// Services are the values of Atproto-Proxy that a gateway passes on, besides the
// AppView's and chat's.
type Services []string

func (s Services) validate() error {
	for _, service := range s {
		did, id, _ := strings.Cut(service, "#")
		if _, err := syntax.ParseDID(did); err != nil || id == "" || strings.ContainsAny(id, "# ") {
			return fmt.Errorf(`%.100q is not a DID and a service's ID, such as "did:web:appview.example.com#bsky_appview"`, service)
		}
	}
	return nil
}
