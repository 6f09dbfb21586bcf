package testbed

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
)

// An Account is a new account on a PDS. Its methods use no guard.
type Account struct {
	Host     string
	Password string
	Auth     xrpc.AuthInfo
}

// SignUp creates an account whose handle begins with name.
func SignUp(ctx context.Context, host, name string) (*Account, error) {
	handle := name + "-" + strings.ToLower(rand.Text()[:8]) + handleDomain(host)
	a := &Account{Host: host, Password: rand.Text()}
	out, err := atproto.ServerCreateAccount(ctx, a.client(), &atproto.ServerCreateAccount_Input{
		Handle: handle, Email: new(handle + "@example.com"), Password: &a.Password,
	})
	if err != nil {
		return nil, err
	}
	a.Auth = xrpc.AuthInfo{AccessJwt: out.AccessJwt, RefreshJwt: out.RefreshJwt, Handle: out.Handle, Did: out.Did}
	return a, nil
}

// handleDomain gives each reference PDS a domain of its own, because a PDS asks
// the AppView only about handles outside the domains that it serves.
func handleDomain(host string) string {
	switch reference, _ := Reference(); host {
	case reference.Home:
		return ".home"
	case reference.Away:
		return ".away"
	default:
		return ".test"
	}
}

func (a *Account) client() *xrpc.Client {
	//bskyguard:unguarded it plays everyone but the agent, and is handed to a guard to play the agent
	return &xrpc.Client{Host: a.Host, Client: new(http.Client)}
}

// Client returns a new client that is logged in, and never retries.
func (a *Account) Client() *xrpc.Client {
	c := a.client()
	c.Auth = new(a.Auth)
	return c
}

// DID returns the account's DID.
func (a *Account) DID() syntax.DID { return syntax.DID(a.Auth.Did) }

// Post stores a post, which is a reply if reply is not nil.
func (a *Account) Post(ctx context.Context, text string, reply *bsky.FeedPost_ReplyRef) (*atproto.RepoStrongRef, error) {
	return a.Create(ctx, "app.bsky.feed.post", "", &bsky.FeedPost{Text: text, Reply: reply, CreatedAt: syntax.DatetimeNow().String()})
}

// Create stores a record, such as a block or a gate. An empty rkey lets the PDS choose.
func (a *Account) Create(ctx context.Context, collection, rkey string, record lexutil.CBOR) (*atproto.RepoStrongRef, error) {
	in := &atproto.RepoCreateRecord_Input{Repo: a.Auth.Did, Collection: collection, Record: &lexutil.LexiconTypeDecoder{Val: record}}
	if rkey != "" {
		in.Rkey = &rkey
	}
	out, err := atproto.RepoCreateRecord(ctx, a.Client(), in)
	if err != nil {
		return nil, err
	}
	return &atproto.RepoStrongRef{Uri: out.Uri, Cid: out.Cid}, nil
}

// A Record is one that a PDS stores.
type Record struct {
	URI   string          `json:"uri"`
	CID   string          `json:"cid"`
	Value json.RawMessage `json:"value"`
}

// Records returns all of the account's records in a collection, oldest first.
func (a *Account) Records(ctx context.Context, collection string) (all []Record, err error) {
	params := map[string]any{"repo": a.Auth.Did, "collection": collection, "limit": 100, "reverse": true}
	for {
		var page struct {
			Cursor  string   `json:"cursor"`
			Records []Record `json:"records"`
		}
		if err := a.client().Do(ctx, xrpc.Query, "", "com.atproto.repo.listRecords", params, nil, &page); err != nil {
			return nil, err
		}
		if all = append(all, page.Records...); len(page.Records) == 0 || page.Cursor == "" {
			return all, nil
		}
		params["cursor"] = page.Cursor
	}
}
