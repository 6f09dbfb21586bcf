package guardedxrpc

import (
	"cmp"
	"context"
	"net/http"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/xrpc"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A Client is a guarded *xrpc.Client, usable wherever indigo takes a LexClient.
// Set Auth, Host and Headers on it as before.
//
// Its methods return [ErrNotGuarded] unless its http.Client has the guard. It is as
// safe for concurrent use as the client inside it.
type Client struct{ *xrpc.Client }

// New guards c in place, as [Wrap] does, and returns it with the functions of
// this package as methods.
func New(c *xrpc.Client, opts ...Option) *Client {
	return &Client{Wrap(c, opts...)}
}

// Wrap guards c in place and returns it. It gives c a copy of its http.Client
// with the guard outermost, so a shared http.Client is never changed and a copy
// of c is guarded too. Wrapping again replaces the guard.
//
// Replacing c.Client afterwards removes the guard; bskyguard-vet reports that.
func Wrap(c *xrpc.Client, opts ...Option) *xrpc.Client {
	c = cmp.Or(c, new(xrpc.Client))
	if c.Client != nil {
		c.Client, _ = guardCopy(c.Client, opts)
		return c
	}
	t := NewTransport(nil, opts...)
	t.retryReads = true
	c.Client = &http.Client{Transport: t, Timeout: defaultTimeout}
	return c
}

// WrapAPI is [Wrap] for an atclient, with a password or an OAuth session.
func WrapAPI(c *atclient.APIClient, opts ...Option) *atclient.APIClient {
	c = cmp.Or(c, new(atclient.APIClient))
	guarded, t := guardCopy(cmp.Or(c.Client, http.DefaultClient), opts)
	c.Client, t.signer = guarded, c
	return c
}

// WrapAPIResult is [WrapAPI] for a constructor that returns a client and an
// error, such as [atclient.LoginWithPassword]:
//
//	api, err := guardedxrpc.WrapAPIResult(opts...)(atclient.LoginWithPassword(...))
//
// It takes two calls because Go passes a call's results on only as the whole
// of an argument list. The function that it returns hands back the error
// unchanged, guards any client that is not nil, and may be kept and used again.
func WrapAPIResult(opts ...Option) func(*atclient.APIClient, error) (*atclient.APIClient, error) {
	return func(c *atclient.APIClient, err error) (*atclient.APIClient, error) {
		if c != nil {
			WrapAPI(c, opts...)
		}
		return c, err
	}
}

func guardCopy(c *http.Client, opts []Option) (*http.Client, *Transport) {
	guarded, t := *c, NewTransport(c.Transport, opts...)
	guarded.Transport = t
	return &guarded, t
}

func guardOf(c *http.Client) *Transport {
	if c == nil {
		return nil
	}
	t, _ := c.Transport.(*Transport)
	return t
}

// inner returns nil unless the client inside c is guarded.
func (c *Client) inner() *xrpc.Client {
	if c == nil || c.Client == nil || guardOf(c.Client.Client) == nil {
		return nil
	}
	return c.Client
}

// Do is [xrpc.Client.Do].
func (c *Client) Do(ctx context.Context, kind, inputEncoding, method string, params map[string]any, body, out any) error {
	if c.inner() == nil {
		return ErrNotGuarded
	}
	return c.Client.Do(ctx, kind, inputEncoding, method, params, body, out)
}

// LexDo is [xrpc.Client.LexDo].
func (c *Client) LexDo(ctx context.Context, method, inputEncoding, endpoint string, params map[string]any, body, out any) error {
	return c.Do(ctx, method, inputEncoding, endpoint, params, body, out)
}

// Seal runs the guards over items and records them as a batch. See [Seal].
func (c *Client) Seal(ctx context.Context, items ...batchctx.Item) (*batchctx.Batch, error) {
	return Seal(ctx, c, items...)
}

// Send seals items and sends them. See [Send].
func (c *Client) Send(ctx context.Context, items ...batchctx.Item) (ledgerfile.Receipt, error) {
	return Send(ctx, c, items...)
}

// Repost is [Send] of one [batchctx.Repost].
func (c *Client) Repost(ctx context.Context, subject string) (ledgerfile.Receipt, error) {
	return Send(ctx, c, batchctx.Repost(subject))
}

// Resume sends what is left of a batch. See [Resume].
func (c *Client) Resume(ctx context.Context, batchID string) (ledgerfile.Receipt, error) {
	return Resume(ctx, c, batchID)
}

// ResumeAll sends everything that the owner has approved. See [ResumeAll].
func (c *Client) ResumeAll(ctx context.Context, only ...string) ([]ledgerfile.Receipt, error) {
	return ResumeAll(ctx, c, only...)
}

// Settle looks for the account's unknown items, and sends nothing. See [Settle].
func (c *Client) Settle(ctx context.Context) ([]ledgerfile.Receipt, error) {
	return Settle(ctx, c)
}

// Check runs the guards over items, and records nothing. See [Check].
func (c *Client) Check(ctx context.Context, items ...batchctx.Item) ([]batchctx.Result, error) {
	return Check(ctx, c, items...)
}

// KnownBot says whether an account is known to be a bot. See [KnownBot].
func (c *Client) KnownBot(ctx context.Context, account string) (batchctx.Verdict, error) {
	return KnownBot(ctx, c, account)
}
