package plan

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/picture"
)

// The limits on what is read from disk. The platform's own, lower, limit is for
// an image without its metadata, and the seal applies it.
const (
	maxImageMiB  = 32
	maxImagesMiB = 256
)

// imageFiles reads the images that one plan names. The zero value reads none.
type imageFiles struct {
	allowed bool
	dir     string
	total   int64
}

func (f *imageFiles) read(path string) ([]byte, error) {
	if !f.allowed {
		return nil, errors.New(`no file is read here; give the image in base64, as "data"`)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(f.dir, path)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxImageMiB<<20:
		return nil, fmt.Errorf("%s is %d bytes and the limit is %d; scale it down or compress it", path, info.Size(), picture.MaxBytes)
	}
	if f.total += info.Size(); f.total > maxImagesMiB<<20 {
		return nil, fmt.Errorf("the plan's images are over the limit of %d MiB in all; split it", maxImagesMiB)
	}
	return os.ReadFile(path)
}

// image returns the file and the alt text that an object, or a bare path, gives.
func (r *row) image(value jsontext.Value) (data []byte, alt string) {
	image := object{"path": value}
	if value.Kind() != '"' {
		image = r.object("an image", value, "path", "data", "alt")
	}
	path, encoded, alt := r.text(image, "path"), r.text(image, "data"), r.text(image, "alt")
	var err error
	switch {
	case (path == "") == (encoded == ""):
		err = fmt.Errorf(`give either a "path" or its base64 as "data", as in %s`, imagesExample)
	case encoded != "":
		data, err = base64.StdEncoding.DecodeString(encoded)
	case strings.Contains(path, "://"):
		err = errors.New("no URL is fetched; download it, and give the file's path")
	default:
		data, err = r.files.read(path)
	}
	if err != nil {
		r.fail("an image cannot be read: %w", err)
	}
	return data, alt
}
