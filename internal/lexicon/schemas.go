package lexicon

import (
	"maps"
	"sync"

	"github.com/bskyguard/bskyguard/internal/markup"
)

// lexicons returns the lexicon of each known collection, and under "" that of a message.
var lexicons = sync.OnceValue(func() map[string]schema {
	anyString := text(unlimited, unlimited)
	did := formatted("did")
	atURI := formatted("at-uri")
	language := formatted("language")
	strongRef := object(fields{"uri": atURI, "cid": formatted("cid")})
	avatar := blob(1_000_000, "image/png", "image/jpeg")
	tag := text(markup.TagGraphemes, markup.TagBytes)
	postText := text(markup.PostGraphemes, markup.PostBytes)

	selfLabels := openUnion(fields{
		"com.atproto.label.defs#selfLabels": object(fields{"values": arrayUpTo(10, object(fields{"val": text(unlimited, 128)}))}),
	})
	facets := array(object(fields{
		"index": object(fields{"byteStart": atLeast(0), "byteEnd": atLeast(0)}),
		"features": array(openUnion(fields{
			"app.bsky.richtext.facet#mention": object(fields{"did": did}),
			"app.bsky.richtext.facet#link":    object(fields{"uri": formatted("uri")}),
			"app.bsky.richtext.facet#tag":     object(fields{"tag": tag}),
		})),
	}))

	aspectRatio := object(fields{"width": atLeast(1), "height": atLeast(1)})
	image := blob(2_000_000, "image/*")

	images := object(fields{"images": arrayUpTo(4, object(fields{"image": image, "alt": anyString, "aspectRatio?": aspectRatio}))})
	gallery := object(fields{"items": arrayUpTo(20, openUnion(fields{
		"app.bsky.embed.gallery#image": object(fields{"image": image, "alt": anyString, "aspectRatio": aspectRatio}),
	}))})
	video := object(fields{
		"video":         blob(300_000_000, "video/mp4"),
		"captions?":     arrayUpTo(20, object(fields{"lang": language, "file": blob(20_000, "text/vtt")})),
		"alt?":          anyString,
		"aspectRatio?":  aspectRatio,
		"presentation?": anyString,
	})
	card := object(fields{"external": object(fields{
		"uri":             formatted("uri"),
		"title":           anyString,
		"description":     anyString,
		"thumb?":          blob(1_000_000, "image/*"),
		"associatedRefs?": array(strongRef),
	})})
	quote := object(fields{"record": strongRef})
	media := fields{"app.bsky.embed.images": images, "app.bsky.embed.gallery": gallery, "app.bsky.embed.video": video, "app.bsky.embed.external": card}
	postEmbeds := fields{"app.bsky.embed.record": quote, "app.bsky.embed.recordWithMedia": object(fields{"record": quote, "media": openUnion(media)})}
	maps.Copy(postEmbeds, media)

	return map[string]schema{
		"": object(fields{
			"text":    text(markup.MessageGraphemes, markup.MessageBytes),
			"facets?": facets,
			"embed?": openUnion(fields{
				"app.bsky.embed.record":    quote,
				"chat.bsky.embed.joinLink": object(fields{"code": anyString}),
			}),
			"replyTo?": object(fields{"messageId": anyString}),
		}),
		"app.bsky.feed.post": object(fields{
			"text":    postText,
			"facets?": facets,
			"reply?":  object(fields{"root": strongRef, "parent": strongRef}),
			"embed?":  openUnion(postEmbeds),
			"langs?":  arrayUpTo(3, language),
			"labels?": selfLabels,
			"tags?":   arrayUpTo(8, tag),
		}),
		"app.bsky.feed.like":   object(fields{"subject": strongRef, "via?": strongRef}),
		"app.bsky.feed.repost": object(fields{"subject": strongRef, "via?": strongRef}),
		"app.bsky.feed.threadgate": object(fields{
			"post":           atURI,
			"allow?":         arrayUpTo(5, openUnion(fields{"app.bsky.feed.threadgate#listRule": object(fields{"list": atURI})})),
			"hiddenReplies?": arrayUpTo(300, atURI),
		}),
		"app.bsky.feed.postgate": object(fields{
			"post":                   atURI,
			"embeddingRules?":        arrayUpTo(5, openUnion(nil)),
			"detachedEmbeddingUris?": arrayUpTo(50, atURI),
		}),
		"app.bsky.feed.generator": object(fields{
			"did":                  did,
			"displayName":          text(24, 240),
			"description?":         postText,
			"descriptionFacets?":   facets,
			"avatar?":              avatar,
			"acceptsInteractions?": boolean,
			"labels?":              selfLabels,
			"contentMode?":         anyString,
		}),

		"app.bsky.graph.follow":    object(fields{"subject": did, "via?": strongRef}),
		"app.bsky.graph.block":     object(fields{"subject": did}),
		"app.bsky.graph.listblock": object(fields{"subject": atURI}),
		"app.bsky.graph.listitem":  object(fields{"subject": did, "list": atURI}),
		"app.bsky.graph.list": object(fields{
			"name":               textFrom(1, unlimited, 64),
			"purpose":            anyString,
			"description?":       postText,
			"descriptionFacets?": facets,
			"avatar?":            avatar,
			"labels?":            selfLabels,
		}),
		"app.bsky.graph.starterpack": object(fields{
			"name":               textFrom(1, 50, 500),
			"list":               atURI,
			"description?":       postText,
			"descriptionFacets?": facets,
			"feeds?":             arrayUpTo(3, object(fields{"uri": atURI})),
		}),
		"app.bsky.graph.verification": object(fields{"subject": did, "handle": formatted("handle"), "displayName": anyString}),

		"app.bsky.actor.profile": object(fields{
			"displayName?":          text(64, 640),
			"description?":          text(256, 2560),
			"pronouns?":             text(20, 200),
			"website?":              formatted("uri"),
			"avatar?":               avatar,
			"banner?":               avatar,
			"labels?":               selfLabels,
			"joinedViaStarterPack?": strongRef,
			"pinnedPost?":           strongRef,
		}),
		"app.bsky.actor.status": object(fields{
			"status":           anyString,
			"embed?":           openUnion(fields{"app.bsky.embed.external": card}),
			"durationMinutes?": atLeast(1),
		}),
	}
})
