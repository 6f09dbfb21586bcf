package page

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
)

const visitLifetime = 30 * 24 * time.Hour

// visits records which browsers are signed in, as a file for each. So a visit outlasts
// a restart, and signing out ends it even for a copy of the cookie. The file holds the
// reviewer's ID, or nothing if the visit began with the owner's password.
//
// A file is named by a hash of the cookie's random token and the owner's password.
// The directory therefore reveals neither, and a new password ends every visit.
type visits struct {
	dir, password, cookie string
}

func openVisits(dir, name, password string) (visits, error) {
	v := visits{filepath.Join(dir, "owner"), password, fmt.Sprintf("bskyguard-%.4x", sha256.Sum256([]byte(name)))}
	if err := os.MkdirAll(v.dir, 0o700); err != nil {
		return v, err
	}
	all, err := os.ReadDir(v.dir)
	for _, file := range all {
		if path := filepath.Join(v.dir, file.Name()); !isFresh(path) {
			_ = os.Remove(path) // It opens nothing, and can wait for the next start.
		}
	}
	return v, err
}

func (v visits) file(token string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(v.cookie + v.password))
	return filepath.Join(v.dir, fmt.Sprintf("%x", mac.Sum(nil)))
}

func (v visits) begin(token, reviewerID string) error {
	return home.Replace(v.file(token), []byte(reviewerID))
}

// find returns the reviewer's ID of a visit that has not ended.
func (v visits) find(token string) (reviewerID string, ok bool) {
	id, err := os.ReadFile(v.file(token))
	return string(id), err == nil && isFresh(v.file(token))
}

func (v visits) end(token string) error {
	if err := os.Remove(v.file(token)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func isFresh(path string) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()) < visitLifetime
}
