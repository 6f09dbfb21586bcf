package mockpds

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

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
func (s *Server) embedView(c *call, host *record, e *embed) object {
	if e == nil {
		return nil
	}
	view := object{"$type": e.Type + "#view"}
	switch e.Type {
	case "app.bsky.embed.external":
		card := object{"uri": e.External.URI, "title": e.External.Title, "description": e.External.Description}
		view["external"] = card.with("thumb", s.blobURL(c, host, e.External.Thumb))
	case "app.bsky.embed.images":
		view["images"] = each(e.Images, func(i image) object { return s.imageView(c, host, i, "thumb") })
	case "app.bsky.embed.gallery":
		view["items"] = each(e.Items, func(i image) object {
			return s.imageView(c, host, i, "thumbnail").with("$type", "app.bsky.embed.gallery#viewImage")
		})
	case "app.bsky.embed.video":
		view.with("cid", e.Video.Ref.Link).with("playlist", s.blobURL(c, host, e.Video)).with("alt", e.Alt)
	case "app.bsky.embed.record":
		view["record"] = s.quoteView(c, host, e.quoted())
	case "app.bsky.embed.recordWithMedia":
		media := s.embedView(c, host, e.Media)
		if media == nil {
			return nil
		}
		view["record"], view["media"] = object{"record": s.quoteView(c, host, e.quoted())}, media
	default:
		return nil
	}
	return view
}

// imageView takes the name of the field for the small picture, which differs between embeds.
func (s *Server) imageView(c *call, host *record, i image, small string) object {
	url := s.blobURL(c, host, i.Image)
	view := object{"alt": i.Alt, small: url, "fullsize": url}
	if i.AspectRatio != nil {
		view["aspectRatio"] = i.AspectRatio
	}
	return view
}

// blobURL stands in for the AppView's image and video servers. It returns "" for no blob.
func (s *Server) blobURL(c *call, host *record, b blobLink) string {
	if b.Ref.Link == "" {
		return ""
	}
	return fmt.Sprintf("%s/xrpc/com.atproto.sync.getBlob?did=%s&cid=%s", s.endpoint(c), host.author.DID, b.Ref.Link)
}

func (s *Server) quoteView(c *call, host *record, uri string) object {
	x := s.appView()
	r := x.post(uri)
	switch {
	case r == nil:
		return object{"$type": "app.bsky.embed.record#viewNotFound", "uri": uri, "notFound": true}
	case x.blocked(c.account, r.author) || x.blocked(host.author, r.author):
		return s.blockedPost(c, r).with("$type", "app.bsky.embed.record#viewBlocked")
	case host.breaksPostgate || slices.Contains(x.gate(postgateNSID, uri).Detached, host.uri):
		return object{"$type": "app.bsky.embed.record#viewDetached", "uri": uri, "detached": true}
	}
	view := s.postSummary(c, r).with("$type", "app.bsky.embed.record#viewRecord")
	view["value"] = r.value
	return view
}
