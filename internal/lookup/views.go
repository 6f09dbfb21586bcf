package lookup

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"
)

// perRequest is the most that getPosts and getProfiles take.
const perRequest = 25

// errNoViews means that the AppView cannot be asked as the account, so records
// must be read one by one.
var errNoViews = errors.New("the AppView does not answer this client")

// A postView is a post as the AppView shows it to the account.
type postView struct {
	URI    syntax.ATURI   `json:"uri"`
	CID    string         `json:"cid"`
	Record jsontext.Value `json:"record"`
	Author profileView    `json:"author"`
	Viewer *postViewer    `json:"viewer"`
}

// postViewer is what a post's gates leave the account free to do.
type postViewer struct {
	ReplyDisabled     bool `json:"replyDisabled"`
	EmbeddingDisabled bool `json:"embeddingDisabled"`
}

// A profileView is an account as the AppView or the chat service shows it.
type profileView struct {
	DID    syntax.DID  `json:"did"`
	Handle string      `json:"handle"`
	Labels []labelView `json:"labels"`
	Viewer blockState  `json:"viewer"`
}

type labelView struct {
	Source string `json:"src"`
	Value  string `json:"val"`
}

// blockState covers blocks by list too.
type blockState struct {
	BlockedBy bool   `json:"blockedBy"`
	Blocking  string `json:"blocking"`
}

// label goes only by what the account says of itself, and not by any labeler.
func (p profileView) label() label {
	if slices.Contains(p.Labels, labelView{p.DID.String(), botLabel}) {
		return bot
	}
	return notBot
}

type views struct {
	Posts    []postView    `json:"posts"`
	Profiles []profileView `json:"profiles"`
}

// askAppView asks method about up to perRequest names. The answer silently leaves
// out whatever is deleted or not indexed yet, and posts behind a block.
func askAppView[S ~string](ctx context.Context, f *Finder, method syntax.NSID, param string, names []S) (views, error) {
	if f.noViews.Load() {
		return views{}, errNoViews
	}
	params := url.Values{}
	for _, name := range names {
		params.Add(param, string(name))
	}
	out, err := get[views](ctx, f, Query{Method: method, Params: params, Private: &Service{Host: f.platform.Host}, AppView: true})
	d, denied := errors.AsType[*Denial](err)
	switch {
	case denied && d.challengesProof():
		return out, err // The write is answered with it, and comes again.
	case denied && (d.WantsRefresh() || d.Name == "InvalidToken"):
		// getRecord needs no token, so a batch can still be sealed. It is the
		// write that tells the caller to refresh, and then this is asked again.
		f.tokenRejected.Store(true)
	case denied && (d.unserved() || d.Status == 403), errors.Is(err, ErrUnsigned):
	default:
		return out, err
	}
	f.noViews.Store(true)
	return views{}, errNoViews
}

// unserved reports whether the server has no such method, or nowhere to pass it.
func (d *Denial) unserved() bool {
	return d.Status == 501 || d.Status == 404 || d.Name == "MethodNotImplemented" || d.Name == "XRPCNotSupported" ||
		strings.HasPrefix(d.Message, "No service configured")
}

// challengesProof reports whether an OAuth session would renew itself on seeing d.
func (d *Denial) challengesProof() bool {
	return d.Status == 401 && slices.ContainsFunc(d.Header["Www-Authenticate"], func(v string) bool { return strings.HasPrefix(v, "DPoP") })
}
