package home

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/password"
)

const (
	reviewersFile = "reviewers.json"
	linkLifetime  = 24 * time.Hour
)

// ErrNoLink is the error for a token that signs nobody in.
var ErrNoLink = errors.New("the link is wrong, was used, or has expired")

// A Reviewer is someone who may use the owner's page.
type Reviewer struct {
	Name string `json:"name"`
	// ID ties visits to the reviewer. It is new when a name that was removed is added
	// again, so that the old visits stay ended.
	ID    string    `json:"id,omitempty"`
	Added time.Time `json:"added"`
	// Links has the expiry of each unused link, by the hash of its token.
	Links map[string]time.Time `json:"links,omitempty"`
}

// Reviewers returns them as they now are, oldest first.
func (d Dir) Reviewers() ([]Reviewer, error) { return read[[]Reviewer](d, reviewersFile) }

// Invite adds a reviewer, unless one has that name in any letter case, and returns
// the token of a new link for them.
func (d Dir) Invite(ctx context.Context, name string) (token string, err error) {
	token = rand.Text()
	now := time.Now().UTC().Truncate(time.Second)
	return token, update(ctx, d, reviewersFile, func(all *[]Reviewer) error {
		i := indexOfName(*all, name)
		if i < 0 {
			i = len(*all)
			*all = append(*all, Reviewer{Name: name, ID: rand.Text(), Added: now})
		}
		links := map[string]time.Time{password.Hash(token): now.Add(linkLifetime)}
		maps.Copy(links, (*all)[i].Links)
		maps.DeleteFunc(links, func(_ string, expires time.Time) bool { return expires.Before(now) })
		(*all)[i].Links = links
		return nil
	})
}

// Invited returns whose link a token is, and does not use the link up.
func (d Dir) Invited(token string) (Reviewer, error) {
	all, err := d.Reviewers()
	if err != nil {
		return Reviewer{}, err
	}
	return invited(all, token)
}

// UseLink is Invited, and succeeds only once for each token.
func (d Dir) UseLink(ctx context.Context, token string) (r Reviewer, err error) {
	err = update(ctx, d, reviewersFile, func(all *[]Reviewer) (err error) {
		r, err = invited(*all, token)
		delete(r.Links, password.Hash(token))
		return err
	})
	return r, err
}

// RemoveReviewer ends a reviewer's links and visits.
func (d Dir) RemoveReviewer(ctx context.Context, name string) error {
	return update(ctx, d, reviewersFile, func(all *[]Reviewer) error {
		i := indexOfName(*all, name)
		if i < 0 {
			return Fault(fmt.Sprintf("no reviewer is named %q; bskyguard reviewers list shows who is", name))
		}
		*all = slices.Delete(*all, i, i+1)
		return nil
	})
}

func indexOfName(all []Reviewer, name string) int {
	return slices.IndexFunc(all, func(r Reviewer) bool { return strings.EqualFold(r.Name, name) })
}

func invited(all []Reviewer, token string) (Reviewer, error) {
	for _, r := range all {
		if time.Now().Before(r.Links[password.Hash(token)]) {
			return r, nil
		}
	}
	return Reviewer{}, ErrNoLink
}
