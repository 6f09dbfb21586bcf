package lookup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

const botLabel = "bot"

// A label is what an account's profile says of whether it is a bot.
type label int

const (
	unseen label = iota // the platform shows neither the profile nor that there is none
	notBot
	bot
)

func profileOf[ID syntax.DID | syntax.Handle](account ID) syntax.ATURI {
	return syntax.ATURI("at://" + account + "/" + operation.Profiles + "/self")
}

// LabelsItselfBot reports whether did's profile has the self-label "bot".
func (f *Finder) LabelsItselfBot(ctx context.Context, did syntax.DID) (bool, error) {
	f.fetchLabels(ctx, []syntax.DID{did})
	return Findings{finder: f}.LabelsItselfBot(did)
}

// LabelsItselfBot is the answer of [Finder.LabelsItselfBot].
func (f Findings) LabelsItselfBot(did syntax.DID) (bool, error) {
	l, err := f.finder.labels.get(did)
	if err == nil && l == unseen {
		err = fmt.Errorf("%w, so it may be a bot (if the account is gone, drop the item, or give AllowBot a reason)", batchctx.ErrNotYet)
	}
	return l == bot, f.about("the profile of "+did.String(), err)
}

// OwnLabel implements [batchctx.Facts]. It goes by the account's own PDS, which
// never lags and answers under any scope.
func (f Findings) OwnLabel() (bool, error) {
	profile, err := f.finder.hosted.get(profileOf(f.account))
	l := notBot
	if profile != nil {
		l, err = profile.label()
	}
	return l == bot, f.about("the account's own profile", err)
}

// fetchLabels finds the labels that no post's view has brought, and waits a moment
// for accounts that may be too new for the index.
func (f *Finder) fetchLabels(ctx context.Context, dids []syntax.DID) {
	f.readLabels(ctx, distinct(dids, f.labels.lacks))
	awaitIndex(ctx, f, dids, func(did syntax.DID) bool {
		l, err := f.labels.get(did)
		return err == nil && l == unseen
	}, f.readLabels)
}

func (f *Finder) readLabels(ctx context.Context, dids []syntax.DID) {
	// Where the index lacks an account's post, it may lack its label too.
	behind := map[syntax.DID]bool{}
	for t, s := range f.posts.successes {
		if s.record == nil || !s.indexed && t.hasView() && !f.noViews.Load() {
			behind[syntax.DID(t.URI.Authority())] = true
		}
	}
	f.eachProfile(ctx, dids, func(did syntax.DID, v *profileView, err error) {
		switch {
		case err != nil && !errors.Is(err, errNoViews):
			f.labels.set(did, unseen, err)
		case v != nil && (v.label() == bot || !behind[did]):
			f.labels.set(did, v.label(), nil)
		default:
			l, err := f.labelInRecord(ctx, did, behind[did], v == nil && err == nil)
			f.labels.set(did, l, err)
		}
	})
}

// eachProfile asks for the views of dids, notes their blocks, and calls fn with
// each view concurrently. The view is nil if the AppView did not show it.
func (f *Finder) eachProfile(ctx context.Context, dids []syntax.DID, fn func(syntax.DID, *profileView, error)) {
	each(slices.Collect(slices.Chunk(dids, perRequest)), func(dids []syntax.DID) {
		out, err := askAppView(ctx, f, "app.bsky.actor.getProfiles", "actors", dids)
		each(dids, func(did syntax.DID) {
			if i := slices.IndexFunc(out.Profiles, func(v profileView) bool { return v.DID == did }); i >= 0 {
				f.blocks.set(did, out.Profiles[i].Viewer, nil)
				fn(did, &out.Profiles[i], nil)
			} else {
				f.blocks.set(did, blockState{}, err)
				fn(did, nil, err)
			}
		})
	})
}

// labelInRecord reads the profile itself. That there is none means no label, unless
// the index is behind on the account or has omitted it, and its host does not agree.
func (f *Finder) labelInRecord(ctx context.Context, did syntax.DID, behind, omitted bool) (label, error) {
	uri := profileOf(did)
	r, err := f.record(ctx, uri)
	switch {
	case inactive(err):
		return notBot, nil // Nothing reaches it.
	case unknownRepo(err):
		return unseen, nil
	case err != nil:
		return unseen, err
	case r != nil:
		return r.label()
	case behind || omitted:
		if f.askHost(ctx, uri); f.hostHolds(uri) || omitted && !f.hostLacks(uri) {
			return unseen, nil
		}
	}
	return notBot, nil
}

// label reads r as a profile.
func (r *record) label() (label, error) {
	var profile struct {
		Labels struct {
			Values []labelView `json:"values"`
		} `json:"labels"`
	}
	if err := json.Unmarshal(r.Value, &profile); err != nil {
		return unseen, err
	}
	if slices.ContainsFunc(profile.Labels.Values, func(l labelView) bool { return l.Value == botLabel }) {
		return bot, nil
	}
	return notBot, nil
}

// Unresolved begins the DID that stands for a handle when there is no platform
// to resolve it.
const Unresolved = "did:unresolved:"

// Resolve returns the DID of handle, or "" if the platform knows of none.
func (f *Finder) Resolve(ctx context.Context, handle syntax.Handle) (syntax.DID, error) {
	handle = handle.Normalize()
	return reuse(f, &f.handles, &f.recent().handles, handle.String(), func() (syntax.DID, bool, error) {
		out, err := get[struct {
			DID syntax.DID `json:"did"`
		}](ctx, f, query{method: "com.atproto.identity.resolveHandle", params: url.Values{"handle": {handle.String()}}})
		switch {
		case errors.Is(err, errOffline):
			return syntax.DID(Unresolved + handle), false, nil
		case Denied(err, "HandleNotFound"):
			return "", false, nil
		case Denied(err, "InvalidRequest"):
			out.DID, err = f.resolveByProfile(ctx, handle)
		}
		if err != nil {
			return "", false, fmt.Errorf("resolving %s: %w", handle, err)
		}
		return out.DID, out.DID != "", nil
	})
}

// Resolved returns the account that has a handle. One that nobody has is an error,
// since a rule about it could not do what its author meant.
func (f Findings) Resolved(handle syntax.Handle) (syntax.DID, error) {
	did, err := f.finder.handles.get(handle.Normalize().String())
	if err == nil && did == "" {
		err = errors.New("nobody has that handle")
	}
	return did, f.about("@"+handle.String(), err)
}

// resolveByProfile is the second opinion on a handle that did not resolve. A PDS
// says the same when nobody has the handle as when it cannot reach the AppView,
// but it passes on the true answer to getRecord.
func (f *Finder) resolveByProfile(ctx context.Context, handle syntax.Handle) (syntax.DID, error) {
	r, err := f.record(ctx, profileOf(handle))
	switch d := denialOf(err); {
	case d.Status == 400 || d.unserved():
		return "", nil
	case err != nil:
		return "", err
	case r == nil || !r.URI.Authority().IsDID():
		return "", errors.New("the account exists, and the server could not give its DID")
	}
	return syntax.DID(r.URI.Authority()), nil
}

// A session is who the credentials belong to, and where that account lives.
type session struct {
	DID syntax.DID `json:"did"`
	Doc struct {
		Service []struct {
			ID       string `json:"id"`
			Endpoint string `json:"serviceEndpoint"`
		} `json:"service"`
	} `json:"didDoc"`
}

// session asks the server about the account's credentials.
func (f *Finder) session(ctx context.Context) (session, error) {
	token := f.platform.Token()
	return reuse(f, &f.sessions, &f.recent().sessions, fmt.Sprintf("%x", sha256.Sum256([]byte(token))), func() (session, bool, error) {
		s, err := get[session](ctx, f, query{method: "com.atproto.server.getSession", private: &Service{Host: f.platform.Host}})
		if err == nil && s.DID == "" {
			err = errors.New("getSession: the answer names no account")
		}
		// Without the token, nothing tells this session from the next.
		return s, token != "", err
	})
}

// Account returns the account that writes to repo, or that sends messages if
// repo is unset. Nothing here needs verifying: if it is not the account of the
// credentials, the server stores nothing.
func (f *Finder) Account(ctx context.Context, repo syntax.AtIdentifier) (syntax.DID, error) {
	if did, err := repo.AsDID(); err == nil {
		return did, nil
	}
	if did := subjectOf(f.platform.Token()); did != "" {
		return did, nil
	}
	if handle, err := repo.AsHandle(); err == nil {
		if did, err := f.Resolve(ctx, handle); did != "" || err != nil {
			return did, err
		}
	}
	s, err := f.session(ctx)
	if err != nil {
		return "", fmt.Errorf("finding which account is logged in: %w", err)
	}
	return s.DID, nil
}

// subjectOf returns the account that a token names, or "" if it is opaque.
func subjectOf(token string) syntax.DID {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return ""
	}
	var claims struct {
		Subject syntax.DID `json:"sub"`
		Issuer  string     `json:"iss"` // the account, in a token that it signed for a service
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return ""
	}
	issuer, _ := syntax.ParseDID(claims.Issuer)
	return cmp.Or(claims.Subject, issuer)
}
