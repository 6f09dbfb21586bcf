package guardedxrpc

import (
	"net/http"
	"slices"
	"strings"

	"github.com/bskyguard/bskyguard/internal/operation"
)

const xrpcPath = "/xrpc/"

// classify returns the route of a write that is to be guarded, "" for a request
// that passes, or a refusal. Like the PDS, it ignores letter case and one
// trailing slash.
func (t *Transport) classify(req *http.Request) (operation.Route, error) {
	_, nsid, ok := cutXRPC(req.URL.EscapedPath())
	if !ok || req.URL.Opaque != "" {
		if _, _, hidden := cutXRPC(req.URL.Opaque + req.URL.Path); hidden || strings.Contains(req.URL.Opaque, "%") {
			return "", badRequest("its URL is opaque or escapes /xrpc/, so a server could read it otherwise; write the path plainly")
		}
		return "", nil
	}
	nsid = strings.TrimSuffix(nsid, "/")

	switch route := guardedRoute(nsid); {
	case route != "" && req.Method != http.MethodPost:
		return "", badRequest("%s takes POST, not %q", route, req.Method)
	case route != "" && req.Response != nil:
		return "", badRequest("a redirect to %s is not followed", route)
	case route != "":
		return route, nil
	case t.allowed[strings.ToLower(nsid)], passedAbove(req), slices.ContainsFunc(operation.Harmless(), func(s string) bool { return strings.EqualFold(s, nsid) }):
		return "", nil
	}
	return "", badRequest("the guard cannot check the procedure %.320q; to let it pass unchecked, add guardedxrpc.AllowProcedure(%.320[1]q)", nsid)
}

// cutXRPC cuts a path around its first "/xrpc/", in any letter case.
func cutXRPC(path string) (before, after string, found bool) {
	for i := 0; i+len(xrpcPath) <= len(path); i++ {
		if end := i + len(xrpcPath); strings.EqualFold(path[i:end], xrpcPath) {
			return path[:i], path[end:], true
		}
	}
	return path, "", false
}

func guardedRoute(nsid string) operation.Route {
	for _, route := range operation.Routes() {
		if strings.EqualFold(string(route), nsid) {
			return route
		}
	}
	return ""
}
