package page

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/picture"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	fetchTimeout = 10 * time.Second
	// maxFetched is twice what a post's image may be.
	maxFetched = 2 * picture.MaxBytes
	// measuresKept is how many files need not be read again for each screen.
	measuresKept = 1000
	// tallest is the most that an image's height may be of its width, and widest the reverse.
	tallest, widest = 5, 4
)

// shownTypes can hold no script. Others chose the bytes, and they are served from
// the page's own origin.
var shownTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp", "video/mp4", "video/webm"}

// A measure is what the bytes of a draft's file say of it.
type measure struct {
	kind          string // its media type, or "" if the ledger does not keep it
	width, height int    // zero if it is not a picture
}

// measureFiles goes by the bytes of d's files, since its record may lie or be silent.
func (p *page) measureFiles(d *draft) {
	d.hidden = map[preview.File]bool{}
	for _, f := range d.Files() {
		m, isVideo := p.measure(f.CID), f == d.Video
		if m.width > 0 {
			f.Width, f.Height = m.width, m.height
		}
		if d.Standing == ledgerfile.Sent { // The ledger has let go of it, and only pictures are fetched.
			d.hidden[*f] = isVideo
		} else {
			d.hidden[*f] = !slices.Contains(shownTypes, m.kind) || strings.HasPrefix(m.kind, "video/") != isVideo
		}
	}
}

func (p *page) measure(cid string) measure {
	m, known := p.measures.Get(cid)
	if known {
		return m
	}
	data, err := p.Ledger.Blob(p.ctx, cid)
	if err != nil {
		return m
	}
	m.kind = http.DetectContentType(data)
	if prepared, err := picture.Prepare(data, maxFetched); err == nil {
		m.width, m.height = prepared.Width, prepared.Height
	}
	p.measures.Add(cid, m)
	return m
}

// A figure is a file as a template shows it.
type figure struct {
	Alt           string
	Address       string // "" if it cannot be shown
	Width, Height int    // of the room that is kept for it, so that its arrival moves nothing
}

// Tall reports whether it needs a row of its own.
func (f figure) Tall() bool { return 2*f.Height > 3*f.Width }

func newFigure(f preview.File) figure {
	const width = 600
	address := with(&url.URL{Path: fmt.Sprintf("/file/%s/%s", f.Owner, f.CID)}, "post", f.Post.String())
	ratio := 0.75
	if f.Width > 0 && f.Height > 0 {
		ratio = min(max(float64(f.Height)/float64(f.Width), 1.0/widest), tallest)
	}
	return figure{Alt: f.Alt, Address: address.String(), Width: width, Height: int(width * ratio)}
}

// Figure returns one of the draft's own files.
func (d *draft) Figure(f preview.File) figure {
	shown := newFigure(f)
	if d.hidden[f] {
		shown.Address = ""
	}
	return shown
}

// file serves a draft's file from the ledger, or someone's published image. The
// server fetches that, so that the browser tells no other host what the owner reads.
func (p *page) file() error {
	ctx, cancel := context.WithTimeout(p.ctx, fetchTimeout)
	defer cancel()
	did, cid := p.r.PathValue("did"), p.r.PathValue("cid")
	if _, err := syntax.ParseCID(cid); err != nil {
		return errNotFound
	}
	data, err := p.Ledger.Blob(ctx, cid)
	if err != nil {
		data, err = p.fetchBlob(ctx, did, cid)
	}
	if post := p.r.FormValue("post"); err != nil && post != "" {
		data, err = p.fetchThumbnail(ctx, post, cid)
	}
	kind := http.DetectContentType(data)
	if err != nil || !slices.Contains(shownTypes, kind) {
		return p.redirect("/static/absent.svg")
	}
	p.w.Header().Set("Content-Type", kind)
	p.w.Header().Set("Cache-Control", "private, max-age=3600")
	http.ServeContent(p.w, p.r, "", time.Time{}, bytes.NewReader(data))
	return nil
}

// fetchBlob asks the account's own server, which has only its own accounts' files.
func (p *page) fetchBlob(ctx context.Context, did, cid string) ([]byte, error) {
	request := atclient.NewAPIRequest(http.MethodGet, "com.atproto.sync.getBlob", nil)
	request.QueryParams = url.Values{"did": {did}, "cid": {cid}}
	return readFile(p.accountOf(syntax.DID(did)).Client.Do(ctx, request))
}

// An embedView is the AppView's description of a post's media.
type embedView struct {
	Images, Items []struct{ Thumb, Thumbnail string }
	External      struct{ Thumb string }
	Media         *embedView
}

func (v embedView) thumbnails() []string {
	if v.Media != nil {
		return v.Media.thumbnails()
	}
	all := []string{v.External.Thumb}
	for _, image := range slices.Concat(v.Images, v.Items) {
		all = append(all, image.Thumb, image.Thumbnail)
	}
	return all
}

// fetchThumbnail goes only where the account's own AppView says, and sends no
// credentials. A post's author cannot choose that address.
func (p *page) fetchThumbnail(ctx context.Context, post, cid string) ([]byte, error) {
	var out struct{ Posts []struct{ Embed embedView } }
	if err := p.Account.Client.Get(ctx, "app.bsky.feed.getPosts", map[string]any{"uris": post}, &out); err != nil {
		return nil, err
	}
	for _, view := range out.Posts {
		for _, address := range view.Embed.thumbnails() {
			if !strings.Contains(address, cid) {
				continue
			}
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
			if err != nil {
				return nil, err
			}
			client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
			return readFile(client.Do(request))
		}
	}
	return nil, errors.New("the post has no such image")
}

func readFile(answer *http.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return nil, errors.New(answer.Status)
	}
	return io.ReadAll(http.MaxBytesReader(nil, answer.Body, maxFetched))
}
