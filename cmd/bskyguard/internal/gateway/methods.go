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

// A method is what the gateway does with a request.
type method struct {
	nsid   string
	verb   string
	kind   Kind
	access access
	serve  func(*Gateway, http.ResponseWriter, call) error
}

// access says who may call a method.
type access int

const (
	loggedIn access = iota // the holder of an access token
	public                 // anyone, and the request goes on without the account's token
	itsOwn                 // the method checks what it needs
)

// listed is every method of com.atproto that the gateway offers, by its NSID in
// lower case. That namespace holds the account itself, and some of its queries
// list passwords or mint tokens, so nothing in it passes for being a GET.
var listed = func() map[string]method {
	const get, post = http.MethodGet, http.MethodPost
	all := map[string]method{}
	add := func(verb string, kind Kind, access access, serve func(*Gateway, http.ResponseWriter, call) error, nsids ...string) {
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
func findMethod(r *http.Request) (method, error) {
	const prefix = "/xrpc/"
	path := strings.TrimSuffix(r.URL.EscapedPath(), "/")
	lower := strings.ToLower(path)
	if lower == MCPPath {
		return method{kind: KindMCP, access: itsOwn, serve: (*Gateway).serveMCP}, nil
	} else if !strings.HasPrefix(lower, prefix) {
		return method{kind: KindOther}, fail(http.StatusNotFound, "NotFound", "this gateway serves "+prefix+" and "+MCPPath)
	}
	nsid, isQuery := path[len(prefix):], r.Method == http.MethodGet || r.Method == http.MethodHead
	m, isListed := listed[lower[len(prefix):]]
	service := r.Header.Get(lookup.ProxyHeader)
	switch _, err := syntax.ParseNSID(nsid); {
	case err != nil:
		return method{kind: KindOther}, refuse("the path does not name a method; write it plainly, as in %sapp.bsky.feed.getTimeline", prefix)
	case isVideoMethod(nsid) && !isOtherService(service):
		return method{nsid: nsid, kind: KindUpload}, refuse("%s is not served by a PDS; get a token from com.atproto.server.getServiceAuth "+
			"and call https://video.bsky.app with it, or send the video by com.atproto.repo.uploadBlob", nsid)
	case isListed && (r.Method == m.verb || isQuery && m.verb == http.MethodGet):
		return m, nil
	case isListed:
		return m, refuse("%s takes %s", m.nsid, m.verb)
	case isQuery && isServiceQuery(nsid, service):
		return method{nsid: nsid, kind: KindRead, serve: (*Gateway).read}, nil
	}
	return method{nsid: nsid, kind: KindOther}, refuse("the gateway does not offer %s; if it is needed, the account's owner can do it in the app", nsid)
}

// isOtherService reports whether Atproto-Proxy names a service that the policy has to list.
func isOtherService(service string) bool {
	return service != "" && service != appViewService && service != chatService
}

// isServiceQuery reports whether nsid, as a query, is one that the PDS passes on
// to the AppView, to chat, or to a service that the policy has to list.
func isServiceQuery(nsid, service string) bool {
	in := func(namespace string) bool { return strings.HasPrefix(strings.ToLower(nsid), namespace) }
	if isOtherService(service) {
		return !in("com.atproto.")
	}
	return in("app.bsky.") || in("chat.bsky.") && !in("chat.bsky.moderation.")
}

// checkProxy limits Atproto-Proxy, which makes the PDS call any service that it
// names with the account's signature.
func (g *Gateway) checkProxy(r *http.Request) error {
	switch named := r.Header.Values(lookup.ProxyHeader); {
	case len(named) > 1:
		return refuse("the request has more than one Atproto-Proxy header")
	case len(named) == 0, named[0] == appViewService, named[0] == chatService, slices.Contains(g.Services(), named[0]):
		return nil
	default:
		return refuse("Atproto-Proxy may name only %s, %s, and the services that the owner lists in the policy file; %.100q is none of them",
			appViewService, chatService, named[0])
	}
}
