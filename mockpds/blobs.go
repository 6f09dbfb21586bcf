package mockpds

import (
	"bytes"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/ipfs/go-cid"
)

type blob struct {
	mimeType string
	data     []byte
}

func (s *Server) uploadBlob(c *call) (any, error) {
	mimeType, _, err := mime.ParseMediaType(c.header.Get("Content-Type"))
	if err != nil {
		return nil, invalid("a Content-Type is required")
	}
	data, err := c.inflate(maxBlob)
	if err != nil {
		return nil, err
	}
	// A format that shows in the bytes outranks the declared one.
	if seen := http.DetectContentType(data); !strings.HasPrefix(seen, "text/") && seen != "application/octet-stream" {
		mimeType = seen
	}
	if header, _, _ := bytes.Cut(data, []byte("IDAT")); mimeType == "image/png" && bytes.Contains(header, []byte("acTL")) {
		mimeType = "image/apng" // net/http does not tell an animation from a still.
	}
	id := hash(cid.Raw, data)
	if c.account.blobs[id] == nil {
		c.account.blobs[id] = &blob{mimeType, data}
	}
	return object{"blob": object{"$type": "blob", "ref": object{"$link": id}, "mimeType": mimeType, "size": len(data)}}, nil
}

// getBlob serves a blob only while a record refers to it.
func (s *Server) getBlob(c *call) (any, error) {
	a, id := s.find(c.query.Get("did")), c.query.Get("cid")
	if a == nil {
		return nil, badRequest("RepoNotFound", "Could not find repo: %s", c.query.Get("did"))
	}
	if !s.usesBlob(a, id) {
		return nil, invalid("Blob not found")
	}
	return a.blobs[id], nil
}

func (s *Server) usesBlob(a *Account, id string) bool {
	return slices.ContainsFunc(s.records, func(r *record) bool {
		return r.author == a && slices.ContainsFunc(r.blobs, func(b atdata.Blob) bool { return b.Ref.String() == id })
	})
}

func (a *Account) checkBlobs(r *record) error {
	for _, ref := range r.blobs {
		switch b := a.blobs[ref.Ref.String()]; {
		case ref.Size < 0:
			return invalid("blob %s is in the legacy format", ref.Ref)
		case b == nil:
			return badRequest("BlobNotFound", "blob %s was not uploaded", ref.Ref)
		case b.mimeType != ref.MimeType:
			return badRequest("InvalidMimeType", "blob %s is %s", ref.Ref, b.mimeType)
		case int64(len(b.data)) != ref.Size:
			return badRequest("InvalidSize", "blob %s is %d bytes", ref.Ref, len(b.data))
		}
	}
	return nil
}

// DropUnusedBlobs deletes every uploaded blob that no record names, as a PDS
// does after a while. A write that then names one answers 400 BlobNotFound.
func (s *Server) DropUnusedBlobs() {
	defer s.lock()()
	for _, a := range s.accounts {
		maps.DeleteFunc(a.blobs, func(id string, _ *blob) bool { return !s.usesBlob(a, id) })
	}
}

// releaseBlobs deletes the blobs that only the released records named.
func (s *Server) releaseBlobs(released []*record) {
	for _, r := range released {
		for _, b := range r.blobs {
			if id := b.Ref.String(); !s.usesBlob(r.author, id) {
				delete(r.author.blobs, id)
			}
		}
	}
}
