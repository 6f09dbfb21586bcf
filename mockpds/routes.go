package mockpds

import (
	"net/http"
	"strings"
)

// route is one XRPC method. Its handler runs under the server's lock, after
// the rest has been checked.
type route struct {
	nsid    string
	verb    string
	auth    func(*call) error    // nil needs no token
	params  fields               // of a query
	input   fields               // of a procedure with a JSON body
	binary  bool                 // the body is raw bytes
	maxBody int                  // 0 means maxJSON
	charges func(*call) []charge // besides the limit on every request
	handle  func(*call) (output any, err error)
}

// buildRoutes returns every method, by its NSID in lower case.
func (s *Server) buildRoutes() map[string]route {
	routes := map[string]route{}
	for verb, list := range map[string][]route{http.MethodGet: s.queries(), http.MethodPost: s.procedures()} {
		for _, r := range list {
			r.verb = verb
			routes[strings.ToLower(r.nsid)] = r
		}
	}
	return routes
}

func (s *Server) queries() []route {
	actor, str, limit := param(isActor), param(anyString), intParam(1, 100)
	flag, depth := param(oneOf("true", "false")), intParam(0, 1000)
	return []route{
		{nsid: "com.atproto.server.getSession", handle: s.getSession, auth: s.needAccess},
		{nsid: "com.atproto.identity.resolveHandle", handle: s.resolveHandle,
			params: fields{"handle": param(isHandle)}},
		{nsid: "com.atproto.repo.describeRepo", handle: s.describeRepo,
			params: fields{"repo": actor}},
		{nsid: getRecordNSID, handle: s.getRecord,
			params: fields{"repo": actor, "collection": param(isNSID), "rkey": param(isRecordKey), "cid?": param(isCID)}},
		{nsid: "com.atproto.repo.listRecords", handle: s.listRecords,
			params: fields{"repo": actor, "collection": param(isNSID), "limit?": limit, "cursor?": str, "reverse?": flag}},
		{nsid: "com.atproto.sync.getLatestCommit", handle: s.getLatestCommit,
			params: fields{"did": param(isDID)}},
		{nsid: "com.atproto.sync.getRepo", handle: s.getRepo,
			params: fields{"did": param(isDID), "since?": str}},
		{nsid: "com.atproto.sync.getBlob", handle: s.getBlob,
			params: fields{"did": param(isDID), "cid": param(isCID)}},

		{nsid: "app.bsky.actor.getProfile", handle: s.getProfile, auth: s.needViewer,
			params: fields{"actor": actor}},
		{nsid: getProfilesNSID, handle: s.getProfiles, auth: s.needViewer,
			params: fields{"actors": array(25, isActor)}},
		{nsid: getPostsNSID, handle: s.getPosts, auth: s.needViewer,
			params: fields{"uris": array(25, isATURI)}},
		{nsid: "app.bsky.feed.getPostThread", handle: s.getPostThread, auth: s.needViewer,
			params: fields{"uri": param(isATURI), "depth?": depth, "parentHeight?": depth}},
		{nsid: "app.bsky.feed.getAuthorFeed", handle: s.getAuthorFeed, auth: s.needViewer,
			params: fields{"actor": actor, "limit?": limit, "cursor?": str, "filter?": str}},
		{nsid: "app.bsky.graph.getRelationships", handle: s.getRelationships, auth: s.needViewer,
			params: fields{"actor": actor, "others?": array(30, isActor)}},
		{nsid: "app.bsky.notification.getUnreadCount", handle: s.getUnreadCount, auth: s.needAccess},
		{nsid: "app.bsky.notification.listNotifications", handle: s.listNotifications, auth: s.needAccess,
			params: fields{"limit?": limit, "cursor?": str}},

		{nsid: "chat.bsky.convo.getConvo", handle: s.getConvo, auth: s.needChat,
			params: fields{"convoId": str}},
		{nsid: "chat.bsky.convo.getConvoForMembers", handle: s.getConvoForMembers, auth: s.needChat,
			params: fields{"members": array(10, isDID)}},
		{nsid: "chat.bsky.convo.getConvoMembers", handle: s.getConvoMembers, auth: s.needChat,
			params: fields{"convoId": str, "limit?": limit, "cursor?": str}},
		{nsid: "chat.bsky.convo.listConvos", handle: s.listConvos, auth: s.needChat,
			params: fields{"limit?": limit, "cursor?": str}},
		{nsid: "chat.bsky.convo.getMessages", handle: s.getMessages, auth: s.needChat,
			params: fields{"convoId": str, "limit?": limit, "cursor?": str}},
	}
}

func (s *Server) procedures() []route {
	send := fields{"convoId": anyString, "message": messageInput}
	writes := array(unlimited, union(map[string]fields{
		createOp: {"collection": isNSID, "rkey?": isRecordKey, "value": isObject},
		updateOp: {"collection": isNSID, "rkey": isRecordKey, "value": isObject},
		deleteOp: {"collection": isNSID, "rkey": isRecordKey},
	}))
	reported := union(map[string]fields{
		"com.atproto.admin.defs#repoRef": {"did": isDID},
		"com.atproto.repo.strongRef":     {"uri": isATURI, "cid": isCID},
	})
	return []route{
		{nsid: "com.atproto.server.createAccount", handle: withInput(s.createAccount), charges: signUpCharges,
			input: fields{"handle": isHandle, "email?": anyString, "password?": anyString}},
		{nsid: "com.atproto.server.createSession", handle: withInput(s.createSession), charges: loginCharges,
			input: fields{"identifier": anyString, "password": anyString}},
		{nsid: "com.atproto.server.refreshSession", handle: s.refreshSession, auth: s.needRefresh},
		{nsid: "com.atproto.server.deleteSession", handle: s.deleteSession, auth: s.needRefresh},

		{nsid: "com.atproto.repo.createRecord", handle: withInput(s.createRecord), auth: s.needAccess,
			charges: writeCharges(createPoints), maxBody: maxWrite,
			input: fields{"repo": isActor, "collection": isNSID, "rkey?": isRecordKey, "record": isObject, "validate?": boolean, "swapCommit?": isCID}},
		{nsid: "com.atproto.repo.putRecord", handle: withInput(s.putRecord), auth: s.needAccess,
			charges: writeCharges(updatePoints), maxBody: maxWrite,
			input: fields{"repo": isActor, "collection": isNSID, "rkey": isRecordKey, "record": isObject, "validate?": boolean, "swapCommit?": isCID, "swapRecord?": nullable(isCID)}},
		{nsid: "com.atproto.repo.deleteRecord", handle: withInput(s.deleteRecord), auth: s.needAccess,
			charges: writeCharges(deletePoints),
			input:   fields{"repo": isActor, "collection": isNSID, "rkey": isRecordKey, "swapCommit?": isCID, "swapRecord?": isCID}},
		{nsid: "com.atproto.repo.applyWrites", handle: withInput(s.applyWrites), auth: s.needAccess,
			charges: applyWritesCharges, maxBody: maxWrite,
			input: fields{"repo": isActor, "writes": writes, "validate?": boolean, "swapCommit?": isCID}},
		{nsid: "com.atproto.repo.uploadBlob", handle: s.uploadBlob, auth: s.needAccess, charges: uploadCharges, binary: true},

		{nsid: "app.bsky.notification.updateSeen", handle: withInput(s.updateSeen), auth: s.needAccess,
			input: fields{"seenAt": isDatetime}},
		{nsid: "app.bsky.graph.muteActor", handle: withInput(s.muteActor), auth: s.needAccess, input: fields{"actor": isActor}},
		{nsid: "app.bsky.graph.unmuteActor", handle: withInput(s.unmuteActor), auth: s.needAccess, input: fields{"actor": isActor}},
		{nsid: createReportNSID, handle: withInput(s.createReport), auth: s.needAccess,
			input: fields{"reasonType": anyString, "reason?": text(2000, 20_000), "subject": reported}},

		{nsid: "chat.bsky.convo.sendMessage", handle: withInput(s.sendMessage), auth: s.needChat, input: send},
		{nsid: "chat.bsky.convo.sendMessageBatch", handle: withInput(s.sendMessageBatch), auth: s.needChat, maxBody: maxBlob,
			input: fields{"items": array(100, send.check)}},
		{nsid: "chat.bsky.convo.updateRead", handle: withInput(s.updateRead), auth: s.needChat,
			input: fields{"convoId": anyString, "messageId?": anyString}},
	}
}
