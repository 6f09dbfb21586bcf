package mockpds

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/clipperhouse/uax29/v2/graphemes"
	"github.com/ipfs/go-cid"
)

// A rule checks one decoded JSON value against a piece of a lexicon. indigo's
// validator cannot serve: it counts graphemes differently from the reference.
type rule func(v any) error

// fields is the rule for an object. A name that ends in "?" is optional, and
// fields that are not named may hold anything.
type fields map[string]rule

const unlimited = math.MaxInt32

func (f fields) check(v any) error {
	obj, ok := v.(map[string]any)
	if !ok {
		return errors.New("must be an object")
	}
	for key, check := range f {
		name, optional := strings.CutSuffix(key, "?")
		value, present := obj[name]
		if !present && !optional {
			return fmt.Errorf("%s: is required", name)
		}
		if !present {
			continue
		}
		if err := check(value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// union picks a rule by $type. It is open: a type that is not named passes.
func union(variants map[string]fields) rule {
	return func(v any) error {
		obj, _ := v.(map[string]any)
		typ, ok := obj["$type"].(string)
		if !ok {
			return errors.New("must be an object with a $type")
		}
		return variants[typ].check(v)
	}
}

func array(maxItems int, item rule) rule {
	return func(v any) error {
		items, ok := v.([]any)
		if !ok {
			return errors.New("must be an array")
		}
		if len(items) > maxItems {
			return fmt.Errorf("has %d items, at most %d allowed", len(items), maxItems)
		}
		for i, v := range items {
			if err := item(v); err != nil {
				return fmt.Errorf("%d: %w", i, err)
			}
		}
		return nil
	}
}

func nullable(r rule) rule {
	return func(v any) error {
		if v == nil {
			return nil
		}
		return r(v)
	}
}

func boolean(v any) error {
	if _, ok := v.(bool); !ok {
		return errors.New("must be a boolean")
	}
	return nil
}

func integer(least, most int64) rule {
	return func(v any) error {
		if n, ok := v.(float64); !ok || n != math.Trunc(n) || n < float64(least) || n > float64(most) {
			return fmt.Errorf("must be an integer from %d to %d", least, most)
		}
		return nil
	}
}

// parsed is the rule for a string that parse accepts.
func parsed[T any](parse func(string) (T, error)) rule {
	return func(v any) error {
		s, ok := v.(string)
		if !ok {
			return errors.New("must be a string")
		}
		_, err := parse(s)
		return err
	}
}

func text(maxGraphemes, maxBytes int) rule {
	return parsed(func(s string) (n int, _ error) {
		if len(s) > maxBytes {
			return 0, fmt.Errorf("is %d bytes, at most %d allowed", len(s), maxBytes)
		}
		for clusters := graphemes.FromString(s); len(s) > maxGraphemes && clusters.Next(); {
			n++
		}
		if n > maxGraphemes {
			return 0, fmt.Errorf("is %d graphemes, at most %d allowed", n, maxGraphemes)
		}
		return n, nil
	})
}

// matching is the rule for a string that matches a regular expression.
func matching(what, pattern string) rule {
	compiled := regexp.MustCompile("^(?:" + pattern + ")$")
	return func(v any) error {
		if s, _ := v.(string); !compiled.MatchString(s) {
			return errors.New("must be " + what)
		}
		return nil
	}
}

func oneOf(values ...string) rule {
	return func(v any) error {
		if s, _ := v.(string); !slices.Contains(values, s) {
			return fmt.Errorf("must be one of %s", strings.Join(values, ", "))
		}
		return nil
	}
}

func blobRef(maxSize int64, mimeType rule) rule {
	return fields{"$type": oneOf("blob"), "ref": fields{"$link": isCID}.check, "size": integer(0, maxSize), "mimeType": mimeType}.check
}

// param is the rule for a query parameter that is given once.
func param(r rule) rule { return array(1, r) }

// intParam is the rule for a whole number in a query.
func intParam(least, most int64) rule {
	return param(func(v any) error {
		n, err := strconv.Atoi(v.(string))
		if err != nil {
			return err
		}
		return integer(least, most)(float64(n))
	})
}

var (
	anyString   = text(unlimited, unlimited)
	isActor     = parsed(syntax.ParseAtIdentifier)
	isATURI     = parsed(syntax.ParseATURI)
	isCID       = parsed(cid.Decode)
	isDatetime  = parsed(syntax.ParseDatetimeTime)
	isDID       = parsed(syntax.ParseDID)
	isHandle    = parsed(syntax.ParseHandle)
	isNSID      = parsed(syntax.ParseNSID)
	isRecordKey = parsed(syntax.ParseRecordKey)
	isTID       = parsed(syntax.ParseTID)
	isObject    = fields{}.check
	isImageType = matching("image/*", `image/[^/]*`)
	// isURI is as loose as the reference's check. indigo's refuses letters outside ASCII.
	isURI = matching("a URI", `[A-Za-z][A-Za-z0-9+.-]*:(//)?[^/\s\v\pZ\x{FEFF}][^\s\v\pZ\x{FEFF}]*`)
)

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

// lexicons holds the collections whose records are validated.
var lexicons = map[string]fields{
	postNSID: {
		"text":      text(300, 3000),
		"createdAt": isDatetime,
		"facets?":   facets,
		"reply?":    fields{"root": strongRef, "parent": strongRef}.check,
		"embed?":    postEmbed(),
		"langs?":    array(3, parsed(syntax.ParseLanguage)),
		"labels?":   selfLabels,
		"tags?":     array(8, text(64, 640)),
	},
	likeNSID:     {"subject": strongRef, "createdAt": isDatetime, "via?": strongRef},
	repostNSID:   {"subject": strongRef, "createdAt": isDatetime, "via?": strongRef},
	followNSID:   {"subject": isDID, "createdAt": isDatetime, "via?": strongRef},
	blockNSID:    {"subject": isDID, "createdAt": isDatetime},
	listItemNSID: {"subject": isDID, "list": isATURI, "createdAt": isDatetime},
	profileNSID: {
		"displayName?":          text(64, 640),
		"description?":          text(256, 2560),
		"pronouns?":             text(20, 200),
		"website?":              isURI,
		"avatar?":               blobRef(1_000_000, oneOf("image/png", "image/jpeg")),
		"banner?":               blobRef(1_000_000, oneOf("image/png", "image/jpeg")),
		"labels?":               selfLabels,
		"joinedViaStarterPack?": strongRef,
		"pinnedPost?":           strongRef,
		"createdAt?":            isDatetime,
	},
	threadgateNSID: {
		"post":           isATURI,
		"createdAt":      isDatetime,
		"allow?":         array(5, union(map[string]fields{listRule: {"list": isATURI}})),
		"hiddenReplies?": array(300, isATURI),
	},
	postgateNSID: {
		"post":                   isATURI,
		"createdAt":              isDatetime,
		"embeddingRules?":        array(5, union(nil)),
		"detachedEmbeddingUris?": array(50, isATURI),
	},
}

var (
	strongRef = fields{"$type?": oneOf("com.atproto.repo.strongRef"), "uri": isATURI, "cid": isCID}.check
	facets    = array(unlimited, fields{
		"index": fields{"byteStart": integer(0, unlimited), "byteEnd": integer(0, unlimited)}.check,
		"features": array(unlimited, union(map[string]fields{
			"app.bsky.richtext.facet#mention": {"did": isDID},
			"app.bsky.richtext.facet#link":    {"uri": isURI},
			"app.bsky.richtext.facet#tag":     {"tag": text(64, 640)},
		})),
	}.check)
	selfLabels = union(map[string]fields{
		"com.atproto.label.defs#selfLabels": {"values": array(10, fields{"val": text(128, 128)}.check)},
	})
	messageInput = fields{
		"text":    text(1000, 10_000),
		"facets?": facets,
		"embed?": union(map[string]fields{
			"app.bsky.embed.record":    {"record": strongRef},
			"chat.bsky.embed.joinLink": {"code": anyString},
		}),
		"replyTo?": fields{"messageId": anyString}.check,
	}.check
)

func postEmbed() rule {
	ratio, image := fields{"width": integer(1, unlimited), "height": integer(1, unlimited)}.check, blobRef(2_000_000, isImageType)
	media := map[string]fields{
		"app.bsky.embed.images": {"images": array(4, fields{"image": image, "alt": anyString, "aspectRatio?": ratio}.check)},
		"app.bsky.embed.gallery": {"items": array(20, union(map[string]fields{
			"app.bsky.embed.gallery#image": {"image": image, "alt": anyString, "aspectRatio": ratio},
		}))},
		"app.bsky.embed.video": {"video": blobRef(300_000_000, oneOf("video/mp4")), "alt?": anyString, "aspectRatio?": ratio},
		"app.bsky.embed.external": {
			"external": fields{"uri": isURI, "title": anyString, "description": anyString, "thumb?": blobRef(1_000_000, isImageType)}.check,
		},
	}
	embeds := maps.Clone(media)
	embeds["app.bsky.embed.record"] = fields{"record": strongRef}
	embeds["app.bsky.embed.recordWithMedia"] = fields{
		"record": fields{"$type?": oneOf("app.bsky.embed.record"), "record": strongRef}.check,
		"media":  union(media),
	}
	return union(embeds)
}
