package mockpds

const (
	postNSID    = "app.bsky.feed.post"
	likeNSID    = "app.bsky.feed.like"
	repostNSID  = "app.bsky.feed.repost"
	followNSID  = "app.bsky.graph.follow"
	blockNSID   = "app.bsky.graph.block"
	profileNSID = "app.bsky.actor.profile"

	threadgateNSID = "app.bsky.feed.threadgate"
	postgateNSID   = "app.bsky.feed.postgate"
	listItemNSID   = "app.bsky.graph.listitem"
	listBlockNSID  = "app.bsky.graph.listblock"
)

// lexicon returns the rules for a collection's keys and records, or nil for a
// collection that is not known here.
func lexicon(collection string) (key rule, record fields) {
	switch collection {
	case postNSID:
		return isTID, fields{
			"text":      text(300, 3000),
			"createdAt": isDatetime,
			"facets?":   facets,
			"reply?":    fields{"root": strongRef, "parent": strongRef}.check,
			"embed?":    postEmbed,
			"langs?":    array(3, isLanguage),
			"labels?":   selfLabels,
			"tags?":     array(8, text(64, 640)),
		}
	case likeNSID, repostNSID:
		return isTID, fields{"subject": strongRef, "createdAt": isDatetime, "via?": strongRef}
	case followNSID:
		return isTID, fields{"subject": isDID, "createdAt": isDatetime, "via?": strongRef}
	case blockNSID:
		return isTID, fields{"subject": isDID, "createdAt": isDatetime}
	case profileNSID:
		picture := blobRef(1_000_000, "image/png", "image/jpeg")
		return oneOf("self"), fields{
			"displayName?":          text(64, 640),
			"description?":          text(256, 2560),
			"pronouns?":             text(20, 200),
			"website?":              isURI,
			"avatar?":               picture,
			"banner?":               picture,
			"labels?":               selfLabels,
			"joinedViaStarterPack?": strongRef,
			"pinnedPost?":           strongRef,
			"createdAt?":            isDatetime,
		}
	case threadgateNSID:
		return isTID, fields{
			"post":           isATURI,
			"createdAt":      isDatetime,
			"allow?":         array(5, union(map[string]fields{listRule: {"list": isATURI}})),
			"hiddenReplies?": array(300, isATURI),
		}
	case postgateNSID:
		return isTID, fields{
			"post":                   isATURI,
			"createdAt":              isDatetime,
			"embeddingRules?":        array(5, union(nil)),
			"detachedEmbeddingUris?": array(50, isATURI),
		}
	case listItemNSID:
		return isTID, fields{"subject": isDID, "list": isATURI, "createdAt": isDatetime}
	}
	return nil, nil
}

func strongRef(v any) error {
	return fields{"$type?": oneOf("com.atproto.repo.strongRef"), "uri": isATURI, "cid": isCID}.check(v)
}

func facets(v any) error {
	offset := integer(0, unlimited)
	return array(unlimited, fields{
		"index": fields{"byteStart": offset, "byteEnd": offset}.check,
		"features": array(unlimited, union(map[string]fields{
			"app.bsky.richtext.facet#mention": {"did": isDID},
			"app.bsky.richtext.facet#link":    {"uri": isURI},
			"app.bsky.richtext.facet#tag":     {"tag": text(64, 640)},
		})),
	}.check)(v)
}

func selfLabels(v any) error {
	return union(map[string]fields{
		"com.atproto.label.defs#selfLabels": {"values": array(10, fields{"val": text(128, 128)}.check)},
	})(v)
}

func postEmbed(v any) error {
	embeds := mediaEmbeds()
	embeds["app.bsky.embed.record"] = fields{"record": strongRef}
	embeds["app.bsky.embed.recordWithMedia"] = fields{
		"record": fields{"$type?": oneOf("app.bsky.embed.record"), "record": strongRef}.check,
		"media":  union(mediaEmbeds()),
	}
	return union(embeds)(v)
}

func mediaEmbeds() map[string]fields {
	ratio := fields{"width": integer(1, unlimited), "height": integer(1, unlimited)}.check
	return map[string]fields{
		"app.bsky.embed.images": {
			"images": array(4, fields{"image": blobRef(2_000_000, "image/*"), "alt": anyString, "aspectRatio?": ratio}.check),
		},
		"app.bsky.embed.gallery": {
			"items": array(20, union(map[string]fields{
				"app.bsky.embed.gallery#image": {"image": blobRef(2_000_000, "image/*"), "alt": anyString, "aspectRatio": ratio},
			})),
		},
		"app.bsky.embed.video": {"video": blobRef(300_000_000, "video/mp4"), "alt?": anyString, "aspectRatio?": ratio},
		"app.bsky.embed.external": {
			"external": fields{"uri": isURI, "title": anyString, "description": anyString, "thumb?": blobRef(1_000_000, "image/*")}.check,
		},
	}
}

func messageInput(v any) error {
	return fields{
		"text":    text(1000, 10_000),
		"facets?": facets,
		"embed?": union(map[string]fields{
			"app.bsky.embed.record":    {"record": strongRef},
			"chat.bsky.embed.joinLink": {"code": anyString},
		}),
		"replyTo?": fields{"messageId": anyString}.check,
	}.check(v)
}
