package plain

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// ParseAccount reads a DID, a handle with or without @, or a profile's URL, in
// any letter case.
func ParseAccount(s string) (syntax.AtIdentifier, error) {
	// A handle copied from the Bluesky app comes wrapped in direction marks.
	name := strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
	if lower := strings.ToLower(name); !strings.HasPrefix(lower, "did:") || strings.HasPrefix(lower, "did:plc:") || strings.HasPrefix(lower, "did:web:") {
		name = lower // Other DID methods may tell letter cases apart.
	}
	name = strings.TrimPrefix(name, "at://")
	if _, profile, ok := strings.Cut(name, "/profile/"); ok {
		if u, err := url.Parse("/" + profile); err == nil {
			name = strings.Trim(u.Path, "/")
		}
	}
	account, err := syntax.ParseAtIdentifier(strings.TrimPrefix(name, "@"))
	if err != nil {
		return "", fmt.Errorf("%.80q is not a DID, a handle or a profile URL", s)
	}
	return account, nil
}
