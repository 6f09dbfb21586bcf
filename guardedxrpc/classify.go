package guardedxrpc

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/bskyguard/bskyguard/internal/operation"
)

const xrpcPath = "/xrpc/"

// harmless is the procedures that put nothing in front of another person.
var harmless = []string{
	"com.atproto.server.createAccount",
	"com.atproto.server.createSession",
	"com.atproto.server.deleteSession",
	"com.atproto.server.refreshSession",

	"com.atproto.repo.uploadBlob",
	"app.bsky.video.uploadVideo",

	"app.bsky.actor.putPreferences",
	"app.bsky.bookmark.createBookmark",
	"app.bsky.bookmark.deleteBookmark",
	"app.bsky.draft.createDraft",
	"app.bsky.draft.deleteDraft",
	"app.bsky.draft.updateDraft",
	"app.bsky.graph.muteActor",
	"app.bsky.graph.muteActorList",
	"app.bsky.graph.muteThread",
	"app.bsky.graph.unmuteActor",
	"app.bsky.graph.unmuteActorList",
	"app.bsky.graph.unmuteThread",
	"app.bsky.notification.putActivitySubscription",
	"app.bsky.notification.putPreferences",
	"app.bsky.notification.putPreferencesV2",
	"app.bsky.notification.registerPush",
	"app.bsky.notification.unregisterPush",
	"app.bsky.notification.updateSeen",
	"chat.bsky.convo.acceptConvo",
	"chat.bsky.convo.deleteMessageForSelf",
	"chat.bsky.convo.muteConvo",
	"chat.bsky.convo.unmuteConvo",
	"chat.bsky.convo.updateAllRead",
	"chat.bsky.convo.updateRead",
}

// classify returns the route of a write that is to be guarded, "" for a request
// that passes, or a refusal. Like the PDS, it ignores letter case and one
// trailing slash.
func (t *Transport) classify(req *http.Request) (operation.Route, error) {
	_, nsid, ok := cutXRPC(req.URL.EscapedPath())
	if !ok || req.URL.Opaque != "" {
		if _, _, hidden := cutXRPC(req.URL.Opaque + req.URL.Path); hidden || strings.Contains(req.URL.Opaque, "%") {
			return "", refuse("", ruleRequest, "its URL is opaque or escapes /xrpc/, so a server could read it otherwise; write the path plainly")
		}
		return "", nil
	}
	nsid = strings.TrimSuffix(nsid, "/")

	switch route := guardedRoute(nsid); {
	case route != "" && req.Method != http.MethodPost:
		return "", refuse("", ruleRequest, fmt.Sprintf("%s takes POST, not %q", route, req.Method))
	case route != "" && req.Response != nil:
		return "", refuse("", ruleRequest, fmt.Sprintf("a redirect to %s is not followed", route))
	case route != "":
		return route, nil
	case t.allowed[strings.ToLower(nsid)], passedAbove(req), slices.ContainsFunc(harmless, func(s string) bool { return strings.EqualFold(s, nsid) }):
		return "", nil
	}
	return "", refuse("", ruleRequest, fmt.Sprintf("the guard cannot check the procedure %.320q; to let it pass unchecked, add guardedxrpc.AllowProcedure(%.320[1]q)", nsid))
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
