package mockpds

import (
	"cmp"
	"fmt"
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

	External struct {
		URI         string `json:"uri"`
		Title       string `json:"title"`
		Description string `json:"description"`
	} `json:"external"`
}

type image struct {
	Alt   string `json:"alt"`
	Image struct {
		Ref struct {
			Link string `json:"$link"`
		} `json:"ref"`
	} `json:"image"`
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

// embedView returns nil for an embed that has no view here.
func (s *Server) embedView(c *call, author *Account, e *embed) object {
	if e == nil {
		return nil
	}
	view := object{"$type": e.Type + "#view"}
	switch e.Type {
	case "app.bsky.embed.external":
		view["external"] = e.External
	case "app.bsky.embed.images":
		view["images"] = each(e.Images, func(i image) object {
			url := fmt.Sprintf("%s/xrpc/com.atproto.sync.getBlob?did=%s&cid=%s", s.endpoint(c), author.DID, i.Image.Ref.Link)
			return object{"alt": i.Alt, "thumb": url, "fullsize": url}
		})
	case "app.bsky.embed.record":
		view["record"] = s.quoteView(e.quoted())
	case "app.bsky.embed.recordWithMedia":
		media := s.embedView(c, author, e.Media)
		if media == nil {
			return nil
		}
		view["record"], view["media"] = object{"record": s.quoteView(e.quoted())}, media
	default:
		return nil
	}
	return view
}

func (s *Server) quoteView(uri string) object {
	r := s.indexedPost(uri)
	if r == nil {
		return object{"$type": "app.bsky.embed.record#viewNotFound", "uri": uri, "notFound": true}
	}
	return object{
		"$type":     "app.bsky.embed.record#viewRecord",
		"uri":       r.uri,
		"cid":       r.cid,
		"author":    s.basicProfile(r.author),
		"value":     r.value,
		"indexedAt": datetime(r.indexedAt),
	}
}
