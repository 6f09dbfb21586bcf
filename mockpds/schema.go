package mockpds

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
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
	for _, key := range slices.Sorted(maps.Keys(f)) {
		name, optional := strings.CutSuffix(key, "?")
		value, present := obj[name]
		if !present && !optional {
			return fmt.Errorf("%s: is required", name)
		}
		if !present {
			continue
		}
		if err := f[key](value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// union picks a rule by $type. It is open: a type that is not named passes.
func union(variants map[string]fields) rule {
	return func(v any) error {
		if err := (fields{"$type": anyString}).check(v); err != nil {
			return err
		}
		return variants[v.(map[string]any)["$type"].(string)].check(v)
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

func anyString(v any) error { return text(unlimited, unlimited)(v) }

func text(maxGraphemes, maxBytes int) rule {
	return func(v any) error {
		s, ok := v.(string)
		if !ok {
			return errors.New("must be a string")
		}
		if len(s) > maxBytes {
			return fmt.Errorf("is %d bytes, at most %d allowed", len(s), maxBytes)
		}
		if len(s) <= maxGraphemes {
			return nil
		}
		n := 0
		for clusters := graphemes.FromString(s); clusters.Next(); {
			n++
		}
		if n > maxGraphemes {
			return fmt.Errorf("is %d graphemes, at most %d allowed", n, maxGraphemes)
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

// blobRef is the rule for a blob whose type matches a pattern such as "image/*".
func blobRef(maxSize int64, accept ...string) rule {
	return fields{
		"$type": oneOf("blob"),
		"ref":   fields{"$link": isCID}.check,
		"size":  integer(0, maxSize),
		"mimeType": func(v any) error {
			mimeType, _ := v.(string)
			for _, pattern := range accept {
				if ok, _ := path.Match(pattern, mimeType); ok {
					return nil
				}
			}
			return fmt.Errorf("must be %s", strings.Join(accept, " or "))
		},
	}.check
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

// uriSyntax is as loose as the reference's check. indigo's refuses letters outside ASCII.
var uriSyntax = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*:(//)?[^/\s\v\pZ\x{FEFF}][^\s\v\pZ\x{FEFF}]*$`)

func isURI(v any) error {
	if s, _ := v.(string); !uriSyntax.MatchString(s) {
		return errors.New("must be a URI")
	}
	return nil
}

func isActor(v any) error     { return parsed(syntax.ParseAtIdentifier)(v) }
func isATURI(v any) error     { return parsed(syntax.ParseATURI)(v) }
func isCID(v any) error       { return parsed(cid.Decode)(v) }
func isDatetime(v any) error  { return parsed(syntax.ParseDatetimeTime)(v) }
func isDID(v any) error       { return parsed(syntax.ParseDID)(v) }
func isHandle(v any) error    { return parsed(syntax.ParseHandle)(v) }
func isLanguage(v any) error  { return parsed(syntax.ParseLanguage)(v) }
func isNSID(v any) error      { return parsed(syntax.ParseNSID)(v) }
func isRecordKey(v any) error { return parsed(syntax.ParseRecordKey)(v) }
func isTID(v any) error       { return parsed(syntax.ParseTID)(v) }
func isObject(v any) error    { return fields{}.check(v) }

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
