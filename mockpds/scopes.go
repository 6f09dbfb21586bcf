package mockpds

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

// PasswordWithScopes returns a password whose sessions may do only what an
// OAuth session with those scopes may. Anything else answers them 403
// ScopeMissingError. The server reads transition:generic, transition:chat.bsky,
// and scopes such as "repo:app.bsky.feed.post?action=create", "blob:image/*"
// and "rpc:app.bsky.feed.getPosts?aud=*", whose audience it ignores.
func (a *Account) PasswordWithScopes(scopes ...string) string {
	defer a.server.lock()()
	password := rand.Text()
	a.scopedPasswords[password] = strings.Join(append([]string{scopeOAuth}, scopes...), " ")
	return password
}

// permission is one thing that a scope can grant.
type permission struct {
	resource string // repo, blob or rpc
	target   string // a collection, a MIME type or a method
	action   string // for repo: create, update or delete
}

// checkScopes passes every request but one from a session that has OAuth scopes.
func (c *call) checkScopes() error {
	if c.token == nil || c.token.kind() != scopeOAuth {
		return nil
	}
	granted := strings.Fields(c.token.Scope)
	for _, p := range c.permissions() {
		if !slices.ContainsFunc(granted, p.grantedBy) {
			return &xrpcError{http.StatusForbidden, "ScopeMissingError", fmt.Sprintf("Missing required scope %q", p)}
		}
	}
	return nil
}

// permissions returns what c needs. Its input has been checked.
func (c *call) permissions() (needed []permission) {
	collection, _ := c.input["collection"].(string)
	switch c.nsid {
	case "com.atproto.repo.createRecord":
		return []permission{{"repo", collection, "create"}}
	case "com.atproto.repo.putRecord":
		return []permission{{"repo", collection, "create"}, {"repo", collection, "update"}}
	case "com.atproto.repo.deleteRecord":
		return []permission{{"repo", collection, "delete"}}
	case "com.atproto.repo.applyWrites":
		in, _ := convert[writeInput](c.input) // The handler reports what cannot be read.
		for _, w := range in.Writes {
			_, action, _ := strings.Cut(w.Type, "#")
			needed = append(needed, permission{"repo", w.Collection, action})
		}
		return needed
	case "com.atproto.repo.uploadBlob":
		mimeType, _, _ := strings.Cut(c.header.Get("Content-Type"), ";")
		return []permission{{resource: "blob", target: mimeType}}
	}
	if c.forAppView() || strings.HasPrefix(c.nsid, "chat.bsky.") || c.nsid == createReportNSID {
		return []permission{{resource: "rpc", target: c.nsid}}
	}
	return nil
}

func (p permission) grantedBy(scope string) bool {
	chat := p.resource == "rpc" && strings.HasPrefix(p.target, "chat.bsky.")
	switch scope {
	case "transition:generic":
		return !chat
	case "transition:chat.bsky":
		return chat
	}
	if strings.Contains(p.target, "*") {
		return false // Not even blob:*/* allows an upload whose declared type is */*.
	}
	name, query, _ := strings.Cut(scope, "?")
	resource, pattern, _ := strings.Cut(name, ":")
	params, _ := url.ParseQuery(query) // A malformed parameter grants nothing.
	patterns := slices.Concat([]string{pattern}, params["collection"], params["accept"], params["lxm"])
	return resource == p.resource && (!params.Has("action") || slices.Contains(params["action"], p.action)) &&
		slices.ContainsFunc(patterns, func(pattern string) bool {
			matches, _ := path.Match(pattern, p.target)
			return matches
		})
}

// String returns the narrowest scope that grants p.
func (p permission) String() string {
	switch scope := p.resource + ":" + p.target; p.resource {
	case "repo":
		return scope + "?action=" + p.action
	case "rpc":
		return scope + "?aud=*"
	default:
		return scope
	}
}
