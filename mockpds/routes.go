package mockpds

import (
	"net/http"
	"strings"
)

// The methods that have a rule of their own outside their handlers.
const (
	createAccountNSID = "com.atproto.server.createAccount"
	createSessionNSID = "com.atproto.server.createSession"
	deleteSessionNSID = "com.atproto.server.deleteSession"
	putRecordNSID     = "com.atproto.repo.putRecord"
	applyWritesNSID   = "com.atproto.repo.applyWrites"
	uploadBlobNSID    = "com.atproto.repo.uploadBlob"
	getRecordNSID     = "com.atproto.repo.getRecord"
	createReportNSID  = "com.atproto.moderation.createReport"
	getPostsNSID      = "app.bsky.feed.getPosts"
	getProfilesNSID   = "app.bsky.actor.getProfiles"
	muteActorNSID     = "app.bsky.graph.muteActor"
)

// route is one XRPC method. Its handler runs under the server's lock, after
// the rest has been checked.
type route struct {
	nsid    string
	verb    string
	auth    func(*call) error // nil needs no token
	params  fields            // of a query
	input   fields            // of a procedure with a JSON body
	binary  bool              // the body is raw bytes
	maxBody int               // 0 means maxJSON
	op      string            // what a write of one record does
	handle  func(*call) (output any, err error)
}

// routes holds every method, by its NSID in lower case.
var routes = func() map[string]*route {
	all := map[string]*route{}
	for verb, list := range map[string][]route{http.MethodGet: queries(), http.MethodPost: procedures()} {
		for _, r := range list {
			r.verb = verb
			all[strings.ToLower(r.nsid)] = &r
		}
	}
	return all
}()

func queries() []route {
	actor, str, limit := param(isActor), param(anyString), intParam(1, 100)
	flag, depth := param(oneOf("true", "false")), intParam(0, 1000)
	return []route{
		{nsid: "com.atproto.server.getSession", handle: (*call).getSession, auth: needAccess},
		{nsid: "com.atproto.identity.resolveHandle", handle: (*call).resolveHandle,
			params: fields{"handle": param(isHandle)}},
		{nsid: "com.atproto.repo.describeRepo", handle: (*call).describeRepo,
			params: fields{"repo": actor}},
		{nsid: getRecordNSID, handle: (*call).getRecord,
			params: fields{"repo": actor, "collection": param(isNSID), "rkey": param(isRecordKey), "cid?": param(isCID)}},
		{nsid: "com.atproto.repo.listRecords", handle: (*call).listRecords,
			params: fields{"repo": actor, "collection": param(isNSID), "limit?": limit, "cursor?": str, "reverse?": flag}},
		{nsid: "com.atproto.sync.getLatestCommit", handle: (*call).getLatestCommit,
			params: fields{"did": param(isDID)}},
		{nsid: "com.atproto.sync.getRepo", handle: (*call).getRepo,
			params: fields{"did": param(isDID), "since?": str}},
		{nsid: "com.atproto.sync.getBlob", handle: (*call).getBlob,
			params: fields{"did": param(isDID), "cid": param(isCID)}},

		{nsid: "app.bsky.actor.getProfile", handle: (*call).getProfile, auth: needViewer,
			params: fields{"actor": actor}},
		{nsid: getProfilesNSID, handle: (*call).getProfiles, auth: needViewer,
			params: fields{"actors": array(25, isActor)}},
		{nsid: getPostsNSID, handle: (*call).getPosts, auth: needViewer,
			params: fields{"uris": array(25, isATURI)}},
		{nsid: "app.bsky.feed.getPostThread", handle: (*call).getPostThread, auth: needViewer,
			params: fields{"uri": param(isATURI), "depth?": depth, "parentHeight?": depth}},
		{nsid: "app.bsky.feed.getAuthorFeed", handle: (*call).getAuthorFeed, auth: needViewer,
			params: fields{"actor": actor, "limit?": limit, "cursor?": str, "filter?": str}},
		{nsid: "app.bsky.graph.getRelationships", handle: (*call).getRelationships, auth: needViewer,
			params: fields{"actor": actor, "others?": array(30, isActor)}},
		{nsid: "app.bsky.notification.getUnreadCount", handle: (*call).getUnreadCount, auth: needAccess},
		{nsid: "app.bsky.notification.listNotifications", handle: (*call).listNotifications, auth: needAccess,
			params: fields{"limit?": limit, "cursor?": str}},

		{nsid: "chat.bsky.convo.getConvo", handle: (*call).getConvo, auth: needChat,
			params: fields{"convoId": str}},
		{nsid: "chat.bsky.convo.getConvoForMembers", handle: (*call).getConvoForMembers, auth: needChat,
			params: fields{"members": array(10, isDID)}},
		{nsid: "chat.bsky.convo.getConvoMembers", handle: (*call).getConvoMembers, auth: needChat,
			params: fields{"convoId": str, "limit?": limit, "cursor?": str}},
		{nsid: "chat.bsky.convo.listConvos", handle: (*call).listConvos, auth: needChat,
			params: fields{"limit?": limit, "cursor?": str}},
		{nsid: "chat.bsky.convo.getMessages", handle: (*call).getMessages, auth: needChat,
			params: fields{"convoId": str, "limit?": limit, "cursor?": str}},
	}
}

func procedures() []route {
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
		{nsid: createAccountNSID, handle: (*call).createAccount,
			input: fields{"handle": isHandle, "email": anyString, "password": anyString}},
		{nsid: createSessionNSID, handle: (*call).createSession,
			input: fields{"identifier": anyString, "password": anyString}},
		{nsid: "com.atproto.server.refreshSession", handle: (*call).refreshSession, auth: needRefresh},
		{nsid: deleteSessionNSID, handle: (*call).deleteSession, auth: needRefresh},

		{nsid: "com.atproto.repo.createRecord", handle: (*call).createRecord, auth: needAccess, op: createOp, maxBody: maxWrite,
			input: fields{"repo": isActor, "collection": isNSID, "rkey?": isRecordKey, "record": isObject, "validate?": boolean, "swapCommit?": isCID}},
		{nsid: putRecordNSID, handle: (*call).changeRecord, auth: needAccess, op: updateOp, maxBody: maxWrite,
			input: fields{"repo": isActor, "collection": isNSID, "rkey": isRecordKey, "record": isObject, "validate?": boolean, "swapCommit?": isCID, "swapRecord?": nullable(isCID)}},
		{nsid: "com.atproto.repo.deleteRecord", handle: (*call).changeRecord, auth: needAccess, op: deleteOp,
			input: fields{"repo": isActor, "collection": isNSID, "rkey": isRecordKey, "swapCommit?": isCID, "swapRecord?": isCID}},
		{nsid: applyWritesNSID, handle: (*call).applyWrites, auth: needAccess, maxBody: maxWrite,
			input: fields{"repo": isActor, "writes": writes, "validate?": boolean, "swapCommit?": isCID}},
		{nsid: uploadBlobNSID, handle: (*call).uploadBlob, auth: needAccess, binary: true},

		{nsid: "app.bsky.notification.updateSeen", handle: (*call).updateSeen, auth: needAccess,
			input: fields{"seenAt": isDatetime}},
		{nsid: muteActorNSID, handle: (*call).setMuted, auth: needAccess, input: fields{"actor": isActor}},
		{nsid: "app.bsky.graph.unmuteActor", handle: (*call).setMuted, auth: needAccess, input: fields{"actor": isActor}},
		{nsid: createReportNSID, handle: (*call).createReport, auth: needAccess,
			input: fields{"reasonType": anyString, "reason?": text(2000, 20_000), "subject": reported}},

		{nsid: "chat.bsky.convo.sendMessage", handle: (*call).sendMessage, auth: needChat, input: send},
		{nsid: "chat.bsky.convo.sendMessageBatch", handle: (*call).sendMessageBatch, auth: needChat, maxBody: maxBlob,
			input: fields{"items": array(100, send.check)}},
		{nsid: "chat.bsky.convo.updateRead", handle: (*call).updateRead, auth: needChat,
			input: fields{"convoId": anyString, "messageId?": anyString}},
	}
}
