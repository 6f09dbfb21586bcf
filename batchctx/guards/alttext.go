package guards

import (
	"fmt"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// AltText is a lint for a post with an image or a video that has no alt text, which
// is all that a screen reader can tell of it.
type AltText struct{ _ struct{} }

// Name returns "alt text".
func (AltText) Name() string { return "alt text" }

const noAltText = " no description (alt text) for people who cannot see."

// Check implements [batchctx.Guard].
func (AltText) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		var bare []int
		for i, image := range w.Images {
			if strings.TrimSpace(image.Alt) == "" {
				bare = append(bare, i+1)
			}
		}
		switch {
		case w.Video.CID != "" && strings.TrimSpace(w.Video.Alt) == "":
			r.RefuseWith(*finding(fmt.Sprintf("%s has no alt text for its video; say what it shows", w), "The video has", noAltText), w)
		case len(bare) == 1:
			r.RefuseWith(*finding(fmt.Sprintf("%s has no alt text for image %d; say what it shows", w, bare[0]), "Image ", bare[0], " has", noAltText), w)
		case len(bare) > 1:
			r.RefuseWith(*finding(fmt.Sprintf("%s has no alt text for images %s; say what they show", w, plain.List(bare)),
				"Images ", plain.List(bare), " have", noAltText), w)
		case operation.HasText(w.Kind):
			r.Pass(w)
		}
	}
	return r
}
