package operation

// Harmless returns the procedures that put nothing in front of another person.
func Harmless() []string {
	return []string{
		"com.atproto.server.createAccount",
		"com.atproto.server.createSession",
		"com.atproto.server.deleteSession",
		"com.atproto.server.refreshSession",

		"com.atproto.repo.uploadBlob",
		"app.bsky.video.abortUpload",
		"app.bsky.video.finishUpload",
		"app.bsky.video.startUpload",
		"app.bsky.video.uploadPart",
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
		"chat.bsky.group.updateJoinRequestsRead",
		"chat.bsky.notification.putPreferences",
	}
}
