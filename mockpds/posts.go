package mockpds

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// getPosts leaves out a post that is behind a block, just as one that is deleted or not indexed.
func (c *call) getPosts() (any, error) {
	x, uris := c.appView(), c.query["uris"]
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

// postSummary is what a post's own view and the view of it in a quote have in common.
func (c *call) postSummary(r *record) object {
	x := c.appView()
	return object{
		"uri":         r.uri,
		"cid":         r.cid,
		"author":      c.basicProfile(r.author),
		"labels":      r.labelViews(),
		"indexedAt":   datetime(r.indexedAt),
		"replyCount":  len(x.replies(r)),
		"likeCount":   len(x.pointingAt(likeNSID, r.uri)),
		"repostCount": len(x.pointingAt(repostNSID, r.uri)),
		"quoteCount":  len(x.search(func(q *record) bool { return q.collection == postNSID && q.Embed.quoted() == r.uri })),
	}
}

func (c *call) postView(r *record) object {
	x, view := c.appView(), c.postSummary(r).with("$type", "app.bsky.feed.defs#postView")
	view["record"] = r.value
	if embed := c.embedView(r, r.Embed); embed != nil {
		view["embed"] = embed
	}
	if gate := x.threadgateView(r.uri); gate != nil && r.Reply == nil {
		view["threadgate"] = gate
	}
	if c.account != nil {
		view["viewer"] = x.postViewerState(c.account, r)
	}
	return view
}

func (x index) postViewerState(viewer *Account, r *record) object {
	state := object{"threadMuted": false, "embeddingDisabled": !x.mayQuote(viewer, r.uri)}
	// The AppView says nothing of replies in a thread that has no gate.
	if r.breaksThreadgate || x.gateRecord(threadgateNSID, r.root()) != nil {
		state["replyDisabled"] = r.breaksThreadgate || !x.mayReply(viewer, r.root())
	}
	return state.with("like", x.link(viewer, likeNSID, r.uri)).with("repost", x.link(viewer, repostNSID, r.uri))
}

func notFoundPost(uri string) object {
	return object{"$type": "app.bsky.feed.defs#notFoundPost", "uri": uri, "notFound": true}
}

func (c *call) blockedPost(r *record) object {
	author := object{"did": r.author.DID}
	if c.account != nil {
		author["viewer"] = c.appView().blockState(c.account, r.author)
	}
	return object{"$type": "app.bsky.feed.defs#blockedPost", "uri": r.uri, "blocked": true, "author": author}
}

func (c *call) getPostThread() (any, error) {
	x := c.appView()
	r := x.post(c.text("uri"))
	if r == nil {
		return nil, badRequest("NotFound", "Post not found: %s", c.text("uri"))
	}
	height, depth := c.number("parentHeight", 80), c.number("depth", 6)
	if r.breaksThreadgate {
		height, depth = 0, 0 // It can be opened, but stands alone.
	}
	out := object{"thread": c.threadView(r, height, depth)}
	if gate := x.threadgateView(r.root()); gate != nil {
		out["threadgate"] = gate
	}
	return out, nil
}

func (c *call) threadView(r *record, height, depth int) object {
	x := c.appView()
	if x.blocked(c.account, r.author) {
		return c.blockedPost(r)
	}
	view := object{"$type": "app.bsky.feed.defs#threadViewPost", "post": c.postView(r)}
	if r.Reply != nil && height > 0 {
		switch parent := x.record(r.Reply.Parent.URI); {
		case parent == nil || !r.answers(parent):
			view["parent"] = notFoundPost(r.Reply.Parent.URI)
		case x.blocked(r.author, parent.author):
			view["parent"] = c.blockedPost(parent)
		default:
			view["parent"] = c.threadView(parent, height-1, 0)
		}
	}
	if depth > 0 {
		// A block between the two authors hides a reply from everyone.
		shown := slices.DeleteFunc(x.replies(r), func(reply *record) bool { return x.blocked(reply.author, r.author) })
		view["replies"] = each(shown, func(reply *record) object { return c.threadView(reply, 0, depth-1) })
	}
	return view
}

func (x index) replies(parent *record) []*record {
	return x.search(func(r *record) bool { return r.answers(parent) && !r.breaksThreadgate })
}

// answers reports whether r is a reply to parent that names the right root.
// The PDS stores one with a wrong root, and the AppView hides it.
func (r *record) answers(parent *record) bool {
	return r.collection == postNSID && parent.collection == postNSID &&
		r.Reply != nil && r.Reply.Parent.URI == parent.uri && r.Reply.Root.URI == parent.root()
}

func (r *record) root() string {
	if r.Reply != nil {
		return r.Reply.Root.URI
	}
	return r.uri
}

func (c *call) getAuthorFeed() (any, error) {
	x, filter := c.appView(), c.text("filter")
	a := x.find(c.text("actor"))
	switch {
	case a == nil:
		return nil, invalid("Profile not found")
	case x.blocking(c.account, a) != "":
		return nil, badRequest("BlockedActor", "the viewer blocks %s", a.DID)
	case x.blocking(a, c.account) != "":
		return nil, badRequest("BlockedByActor", "%s blocks the viewer", a.DID)
	}
	items, cursor := page(c, x.search(func(r *record) bool { return r.author == a && x.inFeed(c.account, r, filter) }), descending, byOrder)
	return pageOutput("feed", each(items, func(r *record) object { return c.feedItem(r) }), cursor), nil
}

func (x index) inFeed(viewer *Account, r *record, filter string) bool {
	reposted := x.post(string(r.Subject))
	repost := r.collection == repostNSID && reposted != nil && !x.blocked(viewer, reposted.author)
	post := r.collection == postNSID
	switch filter {
	case "posts_no_replies":
		return repost || post && r.Reply == nil
	case "posts_and_author_threads":
		return repost || post && strings.HasPrefix(r.root(), r.author.uri(postNSID, ""))
	case "posts_with_media":
		return post && (r.Embed.mediaType() == "app.bsky.embed.images" || r.Embed.mediaType() == "app.bsky.embed.gallery")
	case "posts_with_video":
		return post && r.Embed.mediaType() == "app.bsky.embed.video"
	default:
		return repost || post
	}
}

func (c *call) feedItem(r *record) object {
	item := object{}
	if r.collection == repostNSID {
		item["reason"] = object{
			"$type":     "app.bsky.feed.defs#reasonRepost",
			"by":        c.basicProfile(r.author),
			"uri":       r.uri,
			"cid":       r.cid,
			"indexedAt": datetime(r.indexedAt),
		}
		r = c.appView().post(string(r.Subject))
	}
	item["post"] = c.postView(r)
	if r.Reply != nil && !r.breaksThreadgate {
		item["reply"] = object{"root": c.postAbove(r, r.Reply.Root.URI), "parent": c.postAbove(r, r.Reply.Parent.URI)}
	}
	return item
}

// postAbove returns the view of a reply's parent or root, or of why there is none.
func (c *call) postAbove(reply *record, uri string) object {
	x := c.appView()
	switch r := x.post(uri); {
	case r == nil:
		return notFoundPost(uri)
	case x.blocked(c.account, r.author) || x.blocked(reply.author, r.author):
		return c.blockedPost(r)
	default:
		return c.postView(r)
	}
}

// embed is any of the app.bsky.embed types.
type embed struct {
	Type   string `json:"$type"`
	Record struct {
		URI    string `json:"uri"`
		Record ref    `json:"record"` // beside media, the reference is one level deeper
	} `json:"record"`
	Media  *embed  `json:"media"`
	Images []image `json:"images"`
	Items  []image `json:"items"` // of a gallery

	Video blobLink `json:"video"`
	Alt   string   `json:"alt"` // of the video

	External struct {
		URI         string   `json:"uri"`
		Title       string   `json:"title"`
		Description string   `json:"description"`
		Thumb       blobLink `json:"thumb"`
	} `json:"external"`
}

type image struct {
	Alt         string          `json:"alt"`
	AspectRatio json.RawMessage `json:"aspectRatio"`
	Image       blobLink        `json:"image"`
}

type blobLink struct {
	Ref struct {
		Link string `json:"$link"`
	} `json:"ref"`
}

// quoted returns the URI of the embedded record, or "".
func (e *embed) quoted() string {
	if e == nil {
		return ""
	}
	return cmp.Or(e.Record.URI, e.Record.Record.URI)
}

func (e *embed) mediaType() string {
	if e == nil {
		return ""
	}
	return cmp.Or(e.Media.mediaType(), e.Type)
}

// embedView is the view of e within host. It returns nil for an embed that has no view here.
func (c *call) embedView(host *record, e *embed) object {
	if e == nil {
		return nil
	}
	view := object{"$type": e.Type + "#view"}
	switch e.Type {
	case "app.bsky.embed.external":
		card := object{"uri": e.External.URI, "title": e.External.Title, "description": e.External.Description}
		view["external"] = card.with("thumb", c.blobURL(host, e.External.Thumb))
	case "app.bsky.embed.images":
		view["images"] = each(e.Images, func(i image) object { return c.imageView(host, i, "thumb") })
	case "app.bsky.embed.gallery":
		view["items"] = each(e.Items, func(i image) object {
			return c.imageView(host, i, "thumbnail").with("$type", "app.bsky.embed.gallery#viewImage")
		})
	case "app.bsky.embed.video":
		view.with("cid", e.Video.Ref.Link).with("playlist", c.blobURL(host, e.Video)).with("alt", e.Alt)
	case "app.bsky.embed.record":
		view["record"] = c.quoteView(host, e.quoted())
	case "app.bsky.embed.recordWithMedia":
		media := c.embedView(host, e.Media)
		if media == nil {
			return nil
		}
		view["record"], view["media"] = object{"record": c.quoteView(host, e.quoted())}, media
	default:
		return nil
	}
	return view
}

// imageView takes the name of the field for the small picture, which differs between embeds.
func (c *call) imageView(host *record, i image, small string) object {
	url := c.blobURL(host, i.Image)
	view := object{"alt": i.Alt, small: url, "fullsize": url}
	if i.AspectRatio != nil {
		view["aspectRatio"] = i.AspectRatio
	}
	return view
}

// blobURL stands in for the AppView's image and video servers. It returns "" for no blob.
func (c *call) blobURL(host *record, b blobLink) string {
	if b.Ref.Link == "" {
		return ""
	}
	return fmt.Sprintf("%s/xrpc/com.atproto.sync.getBlob?did=%s&cid=%s", c.endpoint(), host.author.DID, b.Ref.Link)
}

func (c *call) quoteView(host *record, uri string) object {
	x := c.appView()
	r := x.post(uri)
	switch {
	case r == nil:
		return object{"$type": "app.bsky.embed.record#viewNotFound", "uri": uri, "notFound": true}
	case x.blocked(c.account, r.author) || x.blocked(host.author, r.author):
		return c.blockedPost(r).with("$type", "app.bsky.embed.record#viewBlocked")
	case host.breaksPostgate || slices.Contains(x.gate(postgateNSID, uri).Detached, host.uri):
		return object{"$type": "app.bsky.embed.record#viewDetached", "uri": uri, "detached": true}
	}
	view := c.postSummary(r).with("$type", "app.bsky.embed.record#viewRecord")
	view["value"] = r.value
	return view
}
