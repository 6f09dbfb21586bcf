package lexicon

import (
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/lexicon"

	"github.com/bskyguard/bskyguard/internal/markup"
)

// The parts that several lexicons share.
var (
	anyString = lexicon.SchemaDef{Inner: lexicon.SchemaString{}}
	boolean   = lexicon.SchemaDef{Inner: lexicon.SchemaBoolean{}}
	did       = formatted("did")
	atURI     = formatted("at-uri")
	datetime  = formatted("datetime")
	language  = formatted("language")
	strongRef = object(fields{"uri": atURI, "cid": formatted("cid")})
	avatar    = blob(1_000_000, "image/png", "image/jpeg")
	tag       = text(markup.TagGraphemes, markup.TagBytes)
	postText  = text(markup.PostGraphemes, markup.PostBytes)

	selfLabels = openUnion(fields{
		"com.atproto.label.defs#selfLabels": object(fields{"values": arrayUpTo(10, object(fields{"val": sized(0, 128)}))}),
	})
	facets = array(object(fields{
		"index": object(fields{"byteStart": atLeast(0), "byteEnd": atLeast(0)}),
		"features": array(openUnion(fields{
			"app.bsky.richtext.facet#mention": object(fields{"did": did}),
			"app.bsky.richtext.facet#link":    object(fields{"uri": formatted("uri")}),
			"app.bsky.richtext.facet#tag":     object(fields{"tag": tag}),
		})),
	}))
)

// The embeds.
var (
	aspectRatio = object(fields{"width": atLeast(1), "height": atLeast(1)})
	image       = blob(2_000_000, "image/*")

	images  = object(fields{"images": arrayUpTo(4, object(fields{"image": image, "alt": anyString, "aspectRatio?": aspectRatio}))})
	gallery = object(fields{"items": arrayUpTo(20, openUnion(fields{
		"app.bsky.embed.gallery#image": object(fields{"image": image, "alt": anyString, "aspectRatio": aspectRatio}),
	}))})
	video = object(fields{
		"video":         blob(300_000_000, "video/mp4"),
		"captions?":     arrayUpTo(20, object(fields{"lang": language, "file": blob(20_000, "text/vtt")})),
		"alt?":          anyString,
		"aspectRatio?":  aspectRatio,
		"presentation?": anyString,
	})
	card = object(fields{"external": object(fields{
		"uri":             formatted("uri"),
		"title":           anyString,
		"description":     anyString,
		"thumb?":          blob(1_000_000, "image/*"),
		"associatedRefs?": array(strongRef),
	})})
	quote = object(fields{"record": strongRef})

	postEmbed = openUnion(fields{
		"app.bsky.embed.images":   images,
		"app.bsky.embed.gallery":  gallery,
		"app.bsky.embed.video":    video,
		"app.bsky.embed.external": card,
		"app.bsky.embed.record":   quote,
		"app.bsky.embed.recordWithMedia": object(fields{"record": quote, "media": openUnion(fields{
			"app.bsky.embed.images":   images,
			"app.bsky.embed.gallery":  gallery,
			"app.bsky.embed.video":    video,
			"app.bsky.embed.external": card,
		})}),
	})
)

var message = object(fields{
	"text":    text(markup.MessageGraphemes, markup.MessageBytes),
	"facets?": facets,
	"embed?": openUnion(fields{
		"app.bsky.embed.record":    quote,
		"chat.bsky.embed.joinLink": object(fields{"code": anyString}),
	}),
	"replyTo?": object(fields{"messageId": anyString}),
})

// records has the lexicon of each known collection.
var records = map[string]lexicon.SchemaRecord{
	"app.bsky.feed.post": record(keyTID, fields{
		"text":    postText,
		"facets?": facets,
		"reply?":  object(fields{"root": strongRef, "parent": strongRef}),
		"embed?":  postEmbed,
		"langs?":  arrayUpTo(3, language),
		"labels?": selfLabels,
		"tags?":   arrayUpTo(8, tag),
	}),
	"app.bsky.feed.like":   record(keyTID, fields{"subject": strongRef, "via?": strongRef}),
	"app.bsky.feed.repost": record(keyTID, fields{"subject": strongRef, "via?": strongRef}),
	"app.bsky.feed.threadgate": record(keyTID, fields{
		"post":           atURI,
		"allow?":         arrayUpTo(5, openUnion(fields{"app.bsky.feed.threadgate#listRule": object(fields{"list": atURI})})),
		"hiddenReplies?": arrayUpTo(300, atURI),
	}),
	"app.bsky.feed.postgate": record(keyTID, fields{
		"post":                   atURI,
		"embeddingRules?":        arrayUpTo(5, openUnion(nil)),
		"detachedEmbeddingUris?": arrayUpTo(50, atURI),
	}),
	"app.bsky.feed.generator": record(keyAny, fields{
		"did":                  did,
		"displayName":          text(24, 240),
		"description?":         postText,
		"descriptionFacets?":   facets,
		"avatar?":              avatar,
		"acceptsInteractions?": boolean,
		"labels?":              selfLabels,
		"contentMode?":         anyString,
	}),

	"app.bsky.graph.follow":    record(keyTID, fields{"subject": did, "via?": strongRef}),
	"app.bsky.graph.block":     record(keyTID, fields{"subject": did}),
	"app.bsky.graph.listblock": record(keyTID, fields{"subject": atURI}),
	"app.bsky.graph.listitem":  record(keyTID, fields{"subject": did, "list": atURI}),
	"app.bsky.graph.list": record(keyTID, fields{
		"name":               sized(1, 64),
		"purpose":            anyString,
		"description?":       postText,
		"descriptionFacets?": facets,
		"avatar?":            avatar,
		"labels?":            selfLabels,
	}),
	"app.bsky.graph.starterpack": record(keyTID, fields{
		"name":               {Inner: lexicon.SchemaString{MinLength: new(1), MaxGraphemes: new(50), MaxLength: new(500)}},
		"list":               atURI,
		"description?":       postText,
		"descriptionFacets?": facets,
		"feeds?":             arrayUpTo(3, object(fields{"uri": atURI})),
	}),
	"app.bsky.graph.verification": record(keyTID, fields{"subject": did, "handle": formatted("handle"), "displayName": anyString}),

	"app.bsky.actor.profile": record(keySelf, fields{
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
	"app.bsky.actor.status": record(keySelf, fields{
		"status":           anyString,
		"embed?":           openUnion(fields{"app.bsky.embed.external": card}),
		"durationMinutes?": atLeast(1),
	}),
}

// The kinds of record key.
const (
	keyTID  = "tid"
	keySelf = "literal:self"
	keyAny  = "any"
)

// fields are the members of an object, in which the name of an optional one ends
// in "?", or the members of a union by their $type.
type fields = map[string]lexicon.SchemaDef

// A union is open: a $type that it does not list is valid, whatever it holds.
// indigo's SchemaUnion only names its members, for a catalog to resolve.
type union fields

func openUnion(members fields) lexicon.SchemaDef { return lexicon.SchemaDef{Inner: union(members)} }

// record adds createdAt, which every collection here has. It is optional because
// the library fills it in when it sends a draft.
func record(key string, members fields) lexicon.SchemaRecord {
	members["createdAt?"] = datetime
	return lexicon.SchemaRecord{Key: key, Record: objectOf(members)}
}

func object(members fields) lexicon.SchemaDef { return lexicon.SchemaDef{Inner: objectOf(members)} }

func objectOf(members fields) lexicon.SchemaObject {
	schema := lexicon.SchemaObject{Properties: fields{}}
	for name, def := range members {
		name, optional := strings.CutSuffix(name, "?")
		schema.Properties[name] = def
		if !optional {
			schema.Required = append(schema.Required, name)
		}
	}
	slices.Sort(schema.Required)
	return schema
}

func array(item lexicon.SchemaDef) lexicon.SchemaDef {
	return lexicon.SchemaDef{Inner: lexicon.SchemaArray{Items: item}}
}

func arrayUpTo(limit int, item lexicon.SchemaDef) lexicon.SchemaDef {
	return lexicon.SchemaDef{Inner: lexicon.SchemaArray{Items: item, MaxLength: &limit}}
}

func text(graphemes, bytes int) lexicon.SchemaDef {
	return lexicon.SchemaDef{Inner: lexicon.SchemaString{MaxGraphemes: &graphemes, MaxLength: &bytes}}
}

func sized(minBytes, maxBytes int) lexicon.SchemaDef {
	return lexicon.SchemaDef{Inner: lexicon.SchemaString{MinLength: &minBytes, MaxLength: &maxBytes}}
}

func formatted(format string) lexicon.SchemaDef {
	return lexicon.SchemaDef{Inner: lexicon.SchemaString{Format: &format}}
}

func atLeast(minimum int) lexicon.SchemaDef {
	return lexicon.SchemaDef{Inner: lexicon.SchemaInteger{Minimum: &minimum}}
}

func blob(maxBytes int, accept ...string) lexicon.SchemaDef {
	return lexicon.SchemaDef{Inner: lexicon.SchemaBlob{MaxSize: &maxBytes, Accept: accept}}
}
