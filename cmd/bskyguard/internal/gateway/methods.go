package gateway

import (
	"net/http"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// The services that Atproto-Proxy may always name.
const (
	appViewService = "did:web:api.bsky.app#bsky_appview"
	chatService    = lookup.ChatProxy
)

const createSession = "com.atproto.server.createSession"

// A method is what the gateway does with a request. Either serve or refusal is set.
type method struct {
	nsid    string
	verb    string
	kind    Kind
	access  access
	serve   func(*Gateway, http.ResponseWriter, call) *apiError
	refusal *apiError
}

// access says who may call a method.
type access int

const (
	loggedIn access = iota // the holder of an access token
	public                 // anyone, and the request goes on without the account's token
	itsOwn                 // the method checks what it needs
)

// needsToken is true even of a public method if the request has a token, or names
// a service: a PDS signs what it passes on to one.
func (m method) needsToken(r *http.Request) bool {
	if m.access == public {
		return r.Header.Get("Authorization") != "" || r.Header.Get(lookup.ProxyHeader) != ""
	}
	return m.access == loggedIn
}

// listed is every method of com.atproto that the gateway offers, by its NSID in
// lower case. That namespace holds the account itself, and some of its queries
// list passwords or mint tokens, so nothing in it passes for being a GET.
var listed = func() map[string]method {
	const get, post = http.MethodGet, http.MethodPost
	all := map[string]method{}
	add := func(verb string, kind Kind, access access, serve func(*Gateway, http.ResponseWriter, call) *apiError, nsids ...string) {
		for _, nsid := range nsids {
			all[strings.ToLower(nsid)] = method{nsid: nsid, verb: verb, kind: kind, access: access, serve: serve}
		}
	}
	add(post, KindSession, itsOwn, (*Gateway).createSession, createSession)
	add(post, KindSession, itsOwn, (*Gateway).refreshSession, "com.atproto.server.refreshSession")
	add(post, KindSession, itsOwn, (*Gateway).deleteSession, "com.atproto.server.deleteSession")
	add(get, KindRead, loggedIn, (*Gateway).getSession, "com.atproto.server.getSession")
	add(get, KindUpload, loggedIn, (*Gateway).getServiceAuth, "com.atproto.server.getServiceAuth")
	add(post, KindUpload, loggedIn, (*Gateway).upload, "com.atproto.repo.uploadBlob")
	add(get, KindRead, public, (*Gateway).readIdentity,
		"com.atproto.repo.describeRepo", "com.atproto.identity.resolveDid", "com.atproto.identity.resolveIdentity")
	add(get, KindRead, public, (*Gateway).getRecord, "com.atproto.repo.getRecord")
	add(get, KindRead, public, (*Gateway).read,
		"com.atproto.identity.resolveHandle", "com.atproto.server.describeServer",
		"com.atproto.repo.listRecords",
		"com.atproto.sync.getBlob", "com.atproto.sync.listBlobs", "com.atproto.sync.getRecord", "com.atproto.sync.getBlocks",
		"com.atproto.sync.getRepo", "com.atproto.sync.getRepoStatus", "com.atproto.sync.getLatestCommit")
	add(get, KindRead, loggedIn, (*Gateway).read,
		"com.atproto.label.queryLabels", "com.atproto.lexicon.resolveLexicon", "com.atproto.repo.listMissingBlobs")
	for _, route := range operation.Routes() {
		add(post, KindWrite, loggedIn, (*Gateway).write, string(route))
	}
	for _, nsid := range operation.Harmless() {
		switch {
		case strings.HasPrefix(nsid, "com.atproto."):
		case strings.HasSuffix(nsid, "registerPush"):
			// Its body names a service for the PDS to call with the account's
			// signature, which would get round the limit on Atproto-Proxy.
		case isVideoMethod(nsid):
			add(post, KindUpload, loggedIn, (*Gateway).upload, nsid)
		default:
			add(post, KindSetting, loggedIn, (*Gateway).write, nsid)
		}
	}
	return all
}()

// findMethod reads a path as the PDS does: in any letter case, with one trailing
// slash, and with nothing unescaped. Whatever it does not recognise is refused,
// and the PDS never sees the agent's own path.
func findMethod(r *http.Request) method {
	const prefix = "/xrpc/"
	path := strings.TrimSuffix(r.URL.EscapedPath(), "/")
	switch lower := strings.ToLower(path); {
	case lower == MCPPath:
		return method{kind: KindMCP, access: itsOwn, serve: (*Gateway).serveMCP}
	case lower == prefix+"_health":
		return method{kind: KindRead, access: itsOwn, serve: (*Gateway).health}
	case !strings.HasPrefix(lower, prefix):
		return method{kind: KindOther, refusal: &apiError{status: http.StatusNotFound, Name: "NotFound", Message: "this gateway serves " + prefix + " and " + MCPPath}}
	}
	nsid := path[len(prefix):]
	if _, err := syntax.ParseNSID(nsid); err != nil {
		return method{kind: KindOther, refusal: refused("the path does not name a method; write it plainly, as in %sapp.bsky.feed.getTimeline", prefix)}
	}

	m, ok := listed[strings.ToLower(nsid)]
	service := r.Header.Get(lookup.ProxyHeader)
	switch {
	case isVideoMethod(nsid) && (service == "" || service == appViewService):
		m = method{nsid: nsid, kind: KindUpload, refusal: refused("%s is not served by a PDS; get a token from com.atproto.server.getServiceAuth "+
			"and call https://video.bsky.app with it, or send the video by com.atproto.repo.uploadBlob", nsid)}
	case ok && r.Method != m.verb && (r.Method != http.MethodHead || m.verb != http.MethodGet):
		m.refusal = refused("%s takes %s", m.nsid, m.verb)
	case ok:
	case (r.Method == http.MethodGet || r.Method == http.MethodHead) && isServiceQuery(nsid, service):
		m = method{nsid: nsid, kind: KindRead, serve: (*Gateway).read}
	default:
		m = method{nsid: nsid, kind: KindOther, refusal: refused("the gateway does not offer %s; if it is needed, the account's owner can do it in the app", nsid)}
	}
	return m
}

// isServiceQuery reports whether nsid, as a query, is one that the PDS passes on
// to the AppView, to chat, or to a service that the policy has to list.
func isServiceQuery(nsid, service string) bool {
	in := func(namespace string) bool { return strings.HasPrefix(strings.ToLower(nsid), namespace) }
	if service != "" && service != appViewService && service != chatService {
		return !in("com.atproto.")
	}
	return in("app.bsky.") || in("chat.bsky.") && !in("chat.bsky.moderation.")
}

// checkProxy limits Atproto-Proxy, which makes the PDS call any service that it
// names with the account's signature.
func (g *Gateway) checkProxy(r *http.Request) *apiError {
	switch named := r.Header.Values(lookup.ProxyHeader); {
	case len(named) > 1:
		return refused("the request has more than one Atproto-Proxy header")
	case len(named) == 0, named[0] == appViewService, named[0] == chatService, slices.Contains(g.Services(), named[0]):
		return nil
	default:
		return refused("Atproto-Proxy may name only %s, %s, and the services that the owner lists in the policy file; %.100q is none of them",
			appViewService, chatService, named[0])
	}
}

// health answers the probe that some clients make of a PDS.
func (*Gateway) health(w http.ResponseWriter, _ call) *apiError {
	writeJSON(w, http.StatusOK, map[string]string{"version": "bskyguard"})
	return nil
}
