package mockpds

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atdata"
)

// getPosts leaves out a post that is behind a block, just as one that is deleted or not indexed.
func (c *call) getPosts() (any, error) {
	x, uris := c.appView, c.Query["uris"]
	var posts []object
	for i, uri := range uris {
		if !strings.HasPrefix(uri, "at://did:") {
			return nil, &xrpcError{http.StatusBadGateway, "InternalServerError", "the AppView fails on a URI that holds a handle"}
		}
		if r := x.post(uri); r != nil && slices.Index(uris, uri) == i && !x.blocked(c.account, r.author) {
			posts = append(posts, c.postView(r))
		}
	}
	return object{"posts": posts}, nil
}

// recordView is what the views of a post, a quote and a notification have in common.
func (c *call) recordView(r *record) object {
	return object{"uri": r.uri, "cid": r.cid, "author": c.profile(r.author), "labels": r.labels(), "indexedAt": datetime(r.indexedAt)}
}

// postSummary is what a post's own view and the view of it in a quote have in common.
func (c *call) postSummary(r *record, typ string) object {
	x, view := c.appView, c.recordView(r).with("$type", typ)
	view["replyCount"] = len(x.replies(r))
	view["likeCount"] = len(x.list(likeNSID, nil, r.uri))
	view["repostCount"] = len(x.list(repostNSID, nil, r.uri))
	view["quoteCount"] = len(x.list(quoting, nil, r.uri))
	return view
}

func (c *call) postView(r *record) object {
	x, view := c.appView, c.postSummary(r, "app.bsky.feed.defs#postView").with("record", r.value)
	view.with("embed", c.embedView(r, r.child("embed"))).with("threadgate", x.threadgateView(r.uri))
	if c.account == nil {
		return view
	}
	state := object{"threadMuted": false, "embeddingDisabled": !x.mayQuote(c.account, r.uri)}
	state.with("like", x.link(c.account, likeNSID, r.uri)).with("repost", x.link(c.account, repostNSID, r.uri))
	// The AppView says nothing of replies in a thread that has no gate.
	if r.breaksThreadgate || x.gate(threadgateNSID, r.root()) != nil {
		state["replyDisabled"] = r.breaksThreadgate || !x.mayReply(c.account, r.root())
	}
	return view.with("viewer", state)
}

const (
	notFoundPost = "app.bsky.feed.defs#notFoundPost"
	blockedPost  = "app.bsky.feed.defs#blockedPost"
)

// related returns the post at uri that from's post names. If that is missing or
// behind a block, it returns the view that says so instead.
func (c *call) related(from *Account, uri, notFoundType, blockedType string) (*record, object) {
	x := c.appView
	switch r := x.post(uri); {
	case r == nil:
		return nil, object{"$type": notFoundType, "uri": uri, "notFound": true}
	case x.blocked(c.account, r.author) || x.blocked(from, r.author):
		author := object{"did": r.author.DID, "viewer": x.blockState(c.account, r.author)}
		return nil, object{"$type": blockedType, "uri": r.uri, "blocked": true, "author": author}
	default:
		return r, nil
	}
}

func (c *call) getPostThread() (any, error) {
	r := c.appView.post(c.text("uri"))
	if r == nil {
		return nil, badRequest("NotFound", "Post not found: %s", c.text("uri"))
	}
	height, depth := c.number("parentHeight", 80), c.number("depth", 6)
	if r.breaksThreadgate {
		height, depth = 0, 0 // It can be opened, but stands alone.
	}
	return object{"thread": c.threadView(nil, r.uri, height, depth)}.with("threadgate", c.appView.threadgateView(r.root())), nil
}

// threadView shows the post at uri, to which a post of from's has led.
func (c *call) threadView(from *Account, uri string, height, depth int) object {
	r, absent := c.related(from, uri, notFoundPost, blockedPost)
	if r == nil {
		return absent
	}
	x, view := c.appView, object{"$type": "app.bsky.feed.defs#threadViewPost", "post": c.postView(r)}
	switch {
	case r.parent() == "" || height == 0:
	case x.answered(r) == nil:
		view["parent"] = object{"$type": notFoundPost, "uri": r.parent(), "notFound": true}
	default:
		view["parent"] = c.threadView(r.author, r.parent(), height-1, 0)
	}
	if depth > 0 {
		view["replies"] = each(x.replies(r), func(reply *record) object {
			if x.blocked(reply.author, r.author) {
				return nil // A block between the two authors hides a reply from everyone.
			}
			return c.threadView(nil, reply.uri, 0, depth-1)
		})
	}
	return view
}

func (x index) replies(r *record) []*record { return x.list(replying, nil, r.uri+" "+r.root()) }

// answered returns the post that r replies to, if r names the right root, or nil.
// The PDS stores a reply with a wrong root, and the AppView hides it.
func (x index) answered(r *record) *record {
	if parent := x.post(r.parent()); parent != nil && parent.uri == r.parent() && parent.root() == r.root() {
		return parent
	}
	return nil
}

func (c *call) getAuthorFeed() (any, error) {
	x, a := c.appView, c.appView.find(c.text("actor"))
	switch {
	case a == nil:
		return nil, invalid("Profile not found")
	case x.blocking(c.account, a) != "":
		return nil, badRequest("BlockedActor", "the viewer blocks %s", a.DID)
	case x.blocking(a, c.account) != "":
		return nil, badRequest("BlockedByActor", "%s blocks the viewer", a.DID)
	}
	return page(c, "feed", x.list(inFeed, a, ""), descending, byOrder, c.feedItem), nil
}

// passes reports whether a filter of getAuthorFeed lets a post or a repost through.
func (r *record) passes(filter string) bool {
	media := cmp.Or(r.text("embed.media.$type"), r.text("embed.$type"))
	switch filter {
	case "posts_no_replies":
		return r.parent() == ""
	case "posts_and_author_threads":
		return strings.HasPrefix(r.root(), "at://"+r.author.DID.String()+"/")
	case "posts_with_media":
		return media == "app.bsky.embed.images" || media == "app.bsky.embed.gallery"
	case "posts_with_video":
		return media == "app.bsky.embed.video"
	default:
		return true
	}
}

// feedItem returns nil for a post or a repost that the feed leaves out.
func (c *call) feedItem(r *record) object {
	item, shown := object{}, r
	if r.collection == repostNSID {
		item["reason"] = object{
			"$type": "app.bsky.feed.defs#reasonRepost", "by": c.profile(r.author), "uri": r.uri, "cid": r.cid, "indexedAt": datetime(r.indexedAt),
		}
		shown, _ = c.related(nil, r.subject(), notFoundPost, blockedPost)
	}
	if shown == nil || !r.passes(c.text("filter")) {
		return nil
	}
	if shown.parent() != "" && !shown.breaksThreadgate {
		item["reply"] = object{"root": c.postAbove(shown, shown.root()), "parent": c.postAbove(shown, shown.parent())}
	}
	return item.with("post", c.postView(shown))
}

// postAbove returns the view of a reply's parent or root, or of why there is none.
func (c *call) postAbove(reply *record, uri string) object {
	r, absent := c.related(reply.author, uri, notFoundPost, blockedPost)
	if r == nil {
		return absent
	}
	return c.postView(r)
}

// embedView is the view of an embed within host. It returns nil for one that has no view here.
func (c *call) embedView(host *record, embed object) object {
	view := object{"$type": embed.text("$type") + "#view"}
	switch embed.text("$type") {
	case "app.bsky.embed.external":
		card := embed.child("external")
		view["external"] = object{"uri": card.text("uri"), "title": card.text("title"), "description": card.text("description")}.
			with("thumb", c.blobURL(host, card["thumb"]))
	case "app.bsky.embed.images":
		view["images"] = each(embed.children("images"), func(image object) object { return c.imageView(host, image, "thumb") })
	case "app.bsky.embed.gallery":
		view["items"] = each(embed.children("items"), func(image object) object {
			return c.imageView(host, image, "thumbnail").with("$type", "app.bsky.embed.gallery#viewImage")
		})
	case "app.bsky.embed.video":
		view["cid"] = field[atdata.Blob](embed, "video").Ref.String()
		view.with("playlist", c.blobURL(host, embed["video"])).with("alt", embed["alt"])
	case "app.bsky.embed.record":
		view["record"] = c.quoteView(host, embed.text("record.uri"))
	case "app.bsky.embed.recordWithMedia":
		media := c.embedView(host, embed.child("media"))
		if media == nil {
			return nil
		}
		view["record"], view["media"] = object{"record": c.quoteView(host, embed.text("record.record.uri"))}, media
	default:
		return nil
	}
	return view
}

// imageView takes the name of the field for the small picture, which differs between embeds.
func (c *call) imageView(host *record, image object, small string) object {
	url := c.blobURL(host, image["image"])
	return object{"alt": image.text("alt"), small: url, "fullsize": url}.with("aspectRatio", image["aspectRatio"])
}

// blobURL stands in for the AppView's image and video servers. It returns "" if value is no blob.
func (c *call) blobURL(host *record, value any) string {
	b, ok := value.(atdata.Blob)
	if !ok {
		return ""
	}
	return fmt.Sprintf("%s/xrpc/com.atproto.sync.getBlob?did=%s&cid=%s", c.endpoint(), host.author.DID, b.Ref.String())
}

func (c *call) quoteView(host *record, uri string) object {
	r, absent := c.related(host.author, uri, "app.bsky.embed.record#viewNotFound", "app.bsky.embed.record#viewBlocked")
	if r == nil {
		return absent
	}
	if gate := c.appView.gate(postgateNSID, uri); host.breaksPostgate || gate != nil && gate.lists("detachedEmbeddingUris", host.uri) {
		return object{"$type": "app.bsky.embed.record#viewDetached", "uri": uri, "detached": true}
	}
	return c.postSummary(r, "app.bsky.embed.record#viewRecord").with("value", r.value)
}
